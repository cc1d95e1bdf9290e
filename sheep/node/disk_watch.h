#pragma once

#include <optional>

#include "sheepfold/async/scheduler.h"
#include "sheepfold/io/file.h"
#include "sheepfold/io/key_value.h"

namespace sheepfold {

/// Knows how long a disk has been keeping anything waiting, whichever operation it is.
class DiskWatch {
public:
    template <typename T>
    Task<T> time(Task<T> operation) {
        Operation entry;
        operations_.push_back(entry);
        co_return co_await operation;
    }

    [[nodiscard]] std::optional<Instant> busy_since() {
        return operations_.empty() ? std::nullopt : std::optional(operations_.front().began);
    }

private:
    struct Operation : ListLink {
        Instant began = now();
    };

    IntrusiveList<Operation> operations_;
};

class WatchedFile final : public File {
public:
    WatchedFile(File& file, DiskWatch& watch) : file_(file), watch_(watch) {}

    Task<Result<>> read(std::uint64_t offset, MutableBytes into) override {
        return watch_.time(file_.read(offset, into));
    }
    Task<Result<>> write(std::uint64_t offset, std::span<const Bytes> pieces,
                         Durability durability) override {
        return watch_.time(file_.write(offset, pieces, durability));
    }
    Task<Result<>> sync() override { return watch_.time(file_.sync()); }
    Task<Result<>> grow(std::uint64_t size) override { return watch_.time(file_.grow(size)); }
    [[nodiscard]] std::uint64_t size() const override { return file_.size(); }
    [[nodiscard]] std::uint64_t size_limit() const override { return file_.size_limit(); }

private:
    File& file_;
    DiskWatch& watch_;
};

class WatchedTable final : public KeyValue {
public:
    WatchedTable(KeyValue& table, DiskWatch& watch) : table_(table), watch_(watch) {}

    Task<Result<std::vector<std::optional<std::string>>>> get(std::vector<std::string> keys) override {
        return watch_.time(table_.get(std::move(keys)));
    }
    Task<Result<std::vector<Row>>> scan(std::string prefix, std::string after, std::size_t limit) override {
        return watch_.time(table_.scan(std::move(prefix), std::move(after), limit));
    }
    Task<Result<>> write(Batch batch) override { return watch_.time(table_.write(std::move(batch))); }

private:
    KeyValue& table_;
    DiskWatch& watch_;
};

}  // namespace sheepfold

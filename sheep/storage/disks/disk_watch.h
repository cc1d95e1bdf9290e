#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "sheepfold/async/scheduler.h"
#include "sheepfold/io/file.h"
#include "sheepfold/io/key_value.h"

namespace sheepfold::disks {

/// Knows how long a disk has been keeping anything waiting, whichever operation it is.
class DiskWatch {
public:
    template <typename T>
    Task<T> time_read(Task<T> operation) {
        return reads_.time(std::move(operation));
    }
    template <typename T>
    Task<T> time_write(Task<T> operation) {
        return writes_.time(std::move(operation));
    }

    [[nodiscard]] std::optional<Instant> busy_since() {
        const Instant oldest = std::min(reads_.oldest(), writes_.oldest());
        return oldest == Instant::max() ? std::nullopt : std::optional(oldest);
    }

    /// Whether reads, or writes, have been under way ever since the last call, and none has ended.
    bool has_stood_still() {
        const bool reads = reads_.has_stood_still();
        return writes_.has_stood_still() || reads;
    }

private:
    /// Reads and writes have one each, since a disk may go on with the one while the other hangs.
    class Lane {
    public:
        template <typename T>
        Task<T> time(Task<T> operation) {
            Operation entry;
            operations_.push_back(entry);
            T outcome = co_await operation;
            still_ = false;
            co_return outcome;
        }

        Instant oldest() { return operations_.empty() ? Instant::max() : operations_.front().began; }
        bool has_stood_still() { return std::exchange(still_, !operations_.empty()); }

    private:
        struct Operation : ListLink {
            Instant began = now();
        };

        IntrusiveList<Operation> operations_;
        bool still_ = false;
    };

    Lane reads_;
    Lane writes_;
};

class WatchedFile final : public File {
public:
    WatchedFile(File& file, DiskWatch& watch) : file_(file), watch_(watch) {}

    Task<Result<>> read(std::uint64_t offset, MutableBytes into) override {
        return watch_.time_read(file_.read(offset, into));
    }
    Task<Result<>> write(std::uint64_t offset, std::span<const Bytes> pieces,
                         Durability durability) override {
        return watch_.time_write(file_.write(offset, pieces, durability));
    }
    Task<Result<>> sync() override { return watch_.time_write(file_.sync()); }
    Task<Result<>> grow(std::uint64_t size) override { return watch_.time_write(file_.grow(size)); }
    Task<Result<>> release(std::uint64_t offset, std::uint64_t length) override {
        return watch_.time_write(file_.release(offset, length));
    }
    Task<Result<>> reserve(std::uint64_t offset, std::uint64_t length, Durability durability) override {
        return watch_.time_write(file_.reserve(offset, length, durability));
    }
    [[nodiscard]] bool has_holes() const override { return file_.has_holes(); }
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
        return watch_.time_read(table_.get(std::move(keys)));
    }
    Task<Result<std::vector<Row>>> scan(std::string prefix, std::string after, std::size_t limit) override {
        return watch_.time_read(table_.scan(std::move(prefix), std::move(after), limit));
    }
    Task<Result<>> write(Batch batch) override { return watch_.time_write(table_.write(std::move(batch))); }

private:
    KeyValue& table_;
    DiskWatch& watch_;
};

}  // namespace sheepfold::disks

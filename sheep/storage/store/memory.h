#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "sheepfold/base/limits.h"
#include "sheepfold/io/file.h"
#include "sheepfold/io/key_value.h"

/// What a store rests on in a cluster that is held in memory.
namespace sheepfold::store {

/// Takes memory only for the parts that have been written.
class MemoryFile final : public File {
public:
    Task<Result<>> read(std::uint64_t offset, MutableBytes into) override;
    Task<Result<>> write(std::uint64_t offset, std::span<const Bytes> pieces, Durability durability) override;
    Task<Result<>> sync() override;
    Task<Result<>> grow(std::uint64_t size) override;
    Task<Result<>> release(std::uint64_t offset, std::uint64_t length) override;
    Task<Result<>> reserve(std::uint64_t offset, std::uint64_t length, Durability durability) override;
    [[nodiscard]] bool has_holes() const override { return false; }
    [[nodiscard]] std::uint64_t size() const override { return size_; }

private:
    using Chunk = std::array<std::byte, 64 * kKiB>;

    std::uint64_t size_ = 0;
    std::map<std::uint64_t, std::unique_ptr<Chunk>> chunks_;
};

class MemoryTable final : public KeyValue {
public:
    Task<Result<std::vector<std::optional<std::string>>>> get(std::vector<std::string> keys) override;
    Task<Result<std::vector<Row>>> scan(std::string prefix, std::string after, std::size_t limit) override;
    Task<Result<>> write(Batch batch) override;

private:
    std::map<std::string, std::string> rows_;
};

}  // namespace sheepfold::store

#pragma once

#include <optional>
#include <string>

#include "sheepfold/base/buffer.h"
#include "sheepfold/io/key.h"

namespace sheepfold::repository {

/// Compresses a record, and encrypts it or gives it a checksum. Either ties it to its place, so that it
/// cannot pass for another.
class Seal {
public:
    struct Place {
        std::string file;
        std::uint64_t offset = 0;
    };

    explicit Seal(std::optional<Key> key) : key_(std::move(key)) {}

    [[nodiscard]] Buffer close(const Place& place, Bytes plain) const;
    /// Code::corrupt unless it is whole, and has at most that many bytes.
    [[nodiscard]] Result<Buffer> open(const Place& place, std::string record, std::size_t most) const;
    /// The most that a record of that many bytes takes.
    static std::size_t bound(std::size_t plain);

private:
    std::optional<Key> key_;
};

}  // namespace sheepfold::repository

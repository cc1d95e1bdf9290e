#pragma once

#include <algorithm>
#include <concepts>
#include <string>
#include <string_view>

namespace sheepfold::nvme {

/// NVMe's structures have little-endian fields at fixed offsets. What lies past the end reads as zero.
template <std::unsigned_integral T>
T field(std::string_view bytes, std::size_t offset) {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < sizeof(T) && offset + i < bytes.size(); ++i)
        value |= std::uint64_t{static_cast<unsigned char>(bytes[offset + i])} << (8 * i);
    return static_cast<T>(value);
}

/// A structure that is being filled in. It starts out as zeros.
class Structure {
public:
    explicit Structure(std::size_t size) : bytes_(size, '\0') {}

    /// A field of `width` bytes.
    Structure& set(std::size_t offset, std::size_t width, std::uint64_t value) {
        for (std::size_t i = 0; i < width; ++i) bytes_.at(offset + i) = static_cast<char>(value >> (8 * i));
        return *this;
    }

    Structure& set_bytes(std::size_t offset, std::string_view bytes) {
        bytes_.replace(offset, bytes.size(), bytes);
        return *this;
    }

    /// Text fields other than NQNs are padded with spaces.
    Structure& set_text(std::size_t offset, std::size_t width, std::string text) {
        text.resize(width, ' ');
        return set_bytes(offset, text);
    }

    [[nodiscard]] std::string_view view() const { return bytes_; }
    [[nodiscard]] std::string take() { return std::move(bytes_); }

private:
    std::string bytes_;
};

}  // namespace sheepfold::nvme

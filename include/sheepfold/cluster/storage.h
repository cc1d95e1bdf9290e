#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sheepfold/base/error.h"

/// How the operator wants data to be kept, beside its number of copies.
namespace sheepfold {

/// Any `data` of its fragments give the others. All zero stands for plain copies.
struct ErasureCode {
    std::uint8_t data = 0;
    std::uint8_t parity = 0;

    static Result<ErasureCode> of(std::uint64_t data, std::uint64_t parity);

    explicit operator bool() const { return data != 0; }
    [[nodiscard]] unsigned fragments() const { return unsigned{data} + parity; }
    auto operator<=>(const ErasureCode&) const = default;
};

/// As "4:2"; empty for none.
std::string to_string(ErasureCode code);
Result<ErasureCode> parse_code(std::string_view text);

/// In lower case. The word "any" gives the empty class, which stands for all disks.
Result<std::string> parse_disk_class(std::string_view text);
/// Whether `parse_disk_class` could have given it.
bool is_disk_class(std::string_view name);

/// What an order leaves out stays as it is, or as its origin has it.
struct StorageWish {
    /// As they were sent, and not yet checked.
    unsigned data = 0;
    unsigned parity = 0;
    std::optional<std::string> disk_class;
    /// For what a coded VDI keeps as copies.
    std::optional<std::string> write_class;

    [[nodiscard]] bool has_code() const { return data != 0 || parity != 0; }
    [[nodiscard]] bool empty() const { return !has_code() && !disk_class && !write_class; }

    /// The catalog's messages and collie's have the same fields for it.
    template <typename Proto>
    static StorageWish from(const Proto& in) {
        StorageWish wish{.data = in.data(), .parity = in.parity()};
        if (in.has_disk_class()) wish.disk_class = in.disk_class();
        if (in.has_write_class()) wish.write_class = in.write_class();
        return wish;
    }
    template <typename Proto>
    void put(Proto& out) const {
        out.set_data(data);
        out.set_parity(parity);
        if (disk_class) out.set_disk_class(*disk_class);
        if (write_class) out.set_write_class(*write_class);
    }
};

/// Empty for none.
template <typename Proto>
std::string code_text(const Proto& storage) {
    return to_string(ErasureCode::of(storage.data(), storage.parity()).value_or(ErasureCode()));
}

/// As "3", "4:2" or "4:2 on hdd".
template <typename Proto>
std::string describe_copies(unsigned copies, const Proto& storage) {
    const std::string code = code_text(storage);
    return (code.empty() ? std::to_string(copies) : code) +
           (storage.disk_class().empty() ? "" : " on " + storage.disk_class());
}

}  // namespace sheepfold

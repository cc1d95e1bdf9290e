#include "sheepfold/cluster/storage.h"

#include <algorithm>

#include "sheepfold/base/limits.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"

namespace sheepfold {
namespace {

constexpr std::string_view kAnyClass = "any";

}  // namespace

Result<ErasureCode> ErasureCode::of(std::uint64_t data, std::uint64_t parity) {
    if (data < 2 || data > kMaxDataFragments || parity < 1 || parity > kMaxParityFragments) {
        return fail(Code::invalid, "a code is DATA:PARITY, with DATA from 2 to {} and PARITY from 1 to {}",
                    kMaxDataFragments, kMaxParityFragments);
    }
    return ErasureCode{.data = static_cast<std::uint8_t>(data), .parity = static_cast<std::uint8_t>(parity)};
}

std::string to_string(ErasureCode code) {
    return code ? fmt::format("{}:{}", code.data, code.parity) : std::string();
}

Result<ErasureCode> parse_code(std::string_view text) {
    // Others write 4+2.
    const std::size_t colon = text.find_first_of(":+");
    const auto number = [](std::string_view part) {
        return parse_number(trimmed(part), 0, UINT8_MAX).value_or(0);
    };
    return ErasureCode::of(number(text.substr(0, colon)),
                           colon == std::string_view::npos ? 0 : number(text.substr(colon + 1)));
}

bool is_disk_class(std::string_view name) {
    return name.size() <= kMaxClassBytes && name != kAnyClass &&
           name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string_view::npos;
}

Result<std::string> parse_disk_class(std::string_view text) {
    std::string name = keyword(text);
    if (name == kAnyClass) return std::string();
    if (!name.empty() && is_disk_class(name)) return name;
    return fail(Code::invalid,
                "a class has 1 to {} letters, digits, dots, dashes or underscores, such as ssd",
                kMaxClassBytes);
}

}  // namespace sheepfold

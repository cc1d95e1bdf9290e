#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <utility>

namespace sheepfold {

/// What the caller can do about a failure. The numbers are part of the wire protocol.
enum class Code : std::uint8_t {
    failed = 1,       ///< None of the others: give up.
    unavailable = 2,  ///< A node is out of reach or the cluster does not serve; the outcome is unknown.
    exists = 3,
    full = 4,
    missing = 5,
    invalid = 6,  ///< The request itself is wrong.
    retry = 7,    ///< Nothing was done; the same request may succeed shortly.
    corrupt = 8,  ///< Bytes do not match their checksum or format.
    closed = 9,   ///< The connection or session has ended.
    denied = 10,  ///< A lock or the rights of the caller forbid it.
};

struct Error {
    Code code = Code::failed;
    std::string message;
};

template <typename T = void>
using Result = std::expected<T, Error>;

template <typename... Args>
std::unexpected<Error> fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
    return std::unexpected(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

/// "`action`: the system's words for `number`".
std::unexpected<Error> fail_errno(int number, std::string_view action);

/// Hands the error of a failed result on to a caller that returns another type.
template <typename T>
std::unexpected<Error> pass_on(const Result<T>& result) {
    return std::unexpected(result.error());
}

}  // namespace sheepfold

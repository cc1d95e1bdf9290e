#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sheepfold/base/buffer.h"
#include "sheepfold/base/error.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/wire/method.h"

/// The protocol on a sheep's port, for peers and collie alike; see docs/formats.md.
namespace sheepfold::wire {

inline constexpr std::uint32_t kProtocolVersion = 1;
inline constexpr std::size_t kHelloBytes = 28;
inline constexpr std::size_t kHeaderBytes = 24;
/// The largest heads hold the catalog and the epoch log.
inline constexpr std::uint64_t kMaxHeadBytes = 128 * kMiB;
/// How the refusal of an unknown method begins. It never changes, since collie knows an older sheep by it.
inline constexpr std::string_view kUnknownRequest = "this sheep knows no request";

/// Each side opens with this. The caller names the node that it wants, or none; the sheep names itself.
std::string encode_hello(NodeId node);
/// Refuses another protocol, and another version by its number.
Result<NodeId> decode_hello(std::string_view bytes);

/// A request or a reply: structured fields in `head`, disk contents in `data`.
struct Message {
    std::string head;
    Buffer data;
    /// The checksums in the head were made from this very memory. It is not sent, so no peer can claim it.
    bool is_vouched_for = false;
};

using Reply = Result<Message>;

struct Header {
    Method method{};
    /// In a reply, a Code if the call failed; the head is then the error's text.
    std::uint8_t status = 0;
    /// Pairs a reply with its request. A request with zero gets no reply.
    std::uint64_t call = 0;
    std::uint32_t head_bytes = 0;
    std::uint32_t data_bytes = 0;
    /// Of the fields above and the head. Blocks of data have checksums of their own.
    std::uint32_t checksum = 0;
};

/// The header and the head; the data follows them.
std::string encode_frame(Method method, std::uint8_t status, std::uint64_t call, const Message& message);
/// Refuses sizes past the limits.
Result<Header> decode_header(std::string_view bytes);
Result<> verify_head(const Header& header, std::string_view head);
/// The message, or the error that it stands for.
Reply to_reply(const Header& header, Message message);

template <typename Proto>
// NOLINTNEXTLINE(performance-unnecessary-value-param): it misses the move into an initialiser.
Message to_message(const Proto& head, Buffer data = {}) {
    return {.head = head.SerializeAsString(), .data = std::move(data)};
}

template <typename Proto>
Result<Proto> parse(const std::string& head) {
    Proto parsed;
    if (!parsed.ParseFromString(head)) return fail(Code::corrupt, "malformed {}", parsed.GetTypeName());
    return parsed;
}

template <typename Proto>
Result<Proto> parse_reply(const Reply& reply) {
    if (!reply) return pass_on(reply);
    return parse<Proto>(reply->head);
}

}  // namespace sheepfold::wire

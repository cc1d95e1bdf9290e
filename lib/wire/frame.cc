#include "sheepfold/wire/frame.h"

#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/invariant.h"

namespace sheepfold::wire {
namespace {

constexpr std::string_view kMagic = "SHEEPFLD";

std::uint32_t checksum_of(const Header& header, std::string_view head) {
    const std::uint64_t kind = std::uint64_t{static_cast<std::uint16_t>(header.method)} << 8U | header.status;
    const std::uint64_t seed = mix(mix(header.call) ^ (kind << 32U | header.data_bytes));
    return static_cast<std::uint32_t>(hash_bytes(head, seed));
}

}  // namespace

std::string encode_hello(NodeId node) {
    return Encoder().raw(kMagic).put(kProtocolVersion, node).take();
}

Result<NodeId> decode_hello(std::string_view bytes) {
    Decoder in(bytes);
    if (in.raw(kMagic.size()) != kMagic)
        return fail(Code::failed, "it does not speak the Sheepfold protocol");
    if (const auto version = in.get<std::uint32_t>(); version != kProtocolVersion) {
        return fail(Code::failed, "it speaks wire protocol version {}, and this program only version {}",
                    version, kProtocolVersion);
    }
    return in.get<NodeId>();
}

std::string encode_frame(Method method, std::uint8_t status, std::uint64_t call, const Message& message) {
    INVARIANT(message.head.size() <= kMaxHeadBytes && message.data.size() <= kMaxRequestBytes);
    const Header header{.method = method,
                        .status = status,
                        .call = call,
                        .head_bytes = static_cast<std::uint32_t>(message.head.size()),
                        .data_bytes = static_cast<std::uint32_t>(message.data.size())};
    Encoder out;
    out.reserve(kHeaderBytes + message.head.size());
    out.put(static_cast<std::uint16_t>(method), status, std::uint8_t{0}, call, header.head_bytes,
            header.data_bytes, checksum_of(header, message.head));
    return out.raw(message.head).take();
}

Result<Header> decode_header(std::string_view bytes) {
    Decoder in(bytes);
    Header header{.method = static_cast<Method>(in.get<std::uint16_t>())};
    std::uint8_t reserved = 0;
    in.into(header.status, reserved, header.call, header.head_bytes, header.data_bytes, header.checksum);
    if (!in.complete() || reserved != 0) return fail(Code::corrupt, "malformed message header");
    if (header.head_bytes > kMaxHeadBytes || header.data_bytes > kMaxRequestBytes) {
        return fail(Code::corrupt, "a message of {} + {} bytes is past the limit of {} + {}",
                    header.head_bytes, header.data_bytes, kMaxHeadBytes, kMaxRequestBytes);
    }
    return header;
}

Result<> verify_head(const Header& header, std::string_view head) {
    if (header.checksum != checksum_of(header, head)) return fail(Code::corrupt, "a message was damaged");
    return {};
}

Reply to_reply(const Header& header, Message message) {
    if (header.status == 0) return message;
    const bool known = header.status <= static_cast<std::uint8_t>(Code::denied);
    return fail(known ? static_cast<Code>(header.status) : Code::failed, "{}", message.head);
}

}  // namespace sheepfold::wire

#include "net/framing.h"

#include <array>

#include "sheepfold/base/codec.h"

namespace sheepfold::net {
namespace {

using wire::Method;

std::uint64_t max_request_head_bytes(Method method, bool from_peer) {
    if (method == Method::vdi_read || method == Method::vdi_write || method == Method::vdi_zero) return kKiB;
    const wire::Service service = wire::service_of(method);
    const bool lists = service == wire::Service::membership || service == wire::Service::peering;
    // The rest have a few names and an attribute, or a list of layers or checksums.
    return from_peer && lists ? wire::kMaxHeadBytes : kMiB;
}

std::uint64_t max_request_data_bytes(Method method) {
    if (method == Method::vdi_write) return kMaxRequestBytes;
    // The ballast by which a link is probed.
    if (method == Method::control) return kMiB;
    return method == Method::write || method == Method::put_fragment ? kObjectBytes : 0;
}

}  // namespace

Result<> check_request_size(const wire::Header& header, bool from_peer) {
    const std::uint64_t head = max_request_head_bytes(header.method, from_peer);
    const std::uint64_t data = max_request_data_bytes(header.method);
    if (header.head_bytes <= head && header.data_bytes <= data) return {};
    return fail(Code::invalid,
                "request {:#x} may have {} bytes of fields and {} of data, and this one has {} and {}",
                static_cast<unsigned>(header.method), head, data, header.head_bytes, header.data_bytes);
}

Task<Result<NodeId>> read_hello(Channel& channel) {
    std::array<std::byte, wire::kHelloBytes> bytes{};
    if (auto read = co_await channel.read(bytes); !read) co_return pass_on(read);
    co_return wire::decode_hello(as_text(bytes));
}

Task<Result<wire::Header>> read_header(Channel& channel) {
    std::array<std::byte, wire::kHeaderBytes> bytes{};
    if (auto read = co_await channel.read(bytes); !read) co_return pass_on(read);
    co_return wire::decode_header(as_text(bytes));
}

Task<Result<wire::Message>> read_body(Channel& channel, wire::Header header) {
    wire::Message message;
    // The head grows as it arrives, so that a header alone cannot claim much memory.
    while (message.head.size() < header.head_bytes) {
        const std::size_t have = message.head.size();
        message.head.resize(std::min<std::size_t>(header.head_bytes, have + kMiB));
        auto read = co_await channel.read(as_writable_bytes(message.head).subspan(have));
        if (!read) co_return pass_on(read);
    }
    if (auto intact = wire::verify_head(header, message.head); !intact) co_return pass_on(intact);
    if (header.data_bytes > 0) {
        message.data = Buffer(header.data_bytes);
        if (auto read = co_await channel.read(message.data.bytes()); !read) co_return pass_on(read);
    }
    co_return message;
}

void send_frame(Channel& channel, wire::Method method, std::uint8_t status, std::uint64_t call,
                const wire::Message& message) {
    channel.send(wire::encode_frame(method, status, call, message));
    channel.send(message.data);
}

}  // namespace sheepfold::net

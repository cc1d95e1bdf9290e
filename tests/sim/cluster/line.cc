#include "sim/cluster/line.h"

#include "sheepfold/base/codec.h"

namespace sheepfold::sim {

Line::Line(std::unique_ptr<Stream> stream) : channel_(std::make_shared<Channel>(std::move(stream))) {
    channel_->send(wire::encode_hello(NodeId()));
}

Task<wire::Reply> Line::call(wire::Method method, std::string head, Buffer data) {
    const wire::Message request{.head = std::move(head), .data = std::move(data)};
    channel_->send(wire::encode_frame(method, 0, ++calls_, request));
    if (!request.data.empty()) channel_->send(request.data);

    const std::size_t greeting = calls_ == 1 ? wire::kHelloBytes : 0;
    std::string opening(greeting + wire::kHeaderBytes, '\0');
    if (auto read = co_await channel_->read(as_writable_bytes(opening)); !read) co_return pass_on(read);
    const auto header = wire::decode_header(std::string_view(opening).substr(greeting));
    if (!header) co_return pass_on(header);
    wire::Message reply{.head = std::string(header->head_bytes, '\0')};
    if (auto read = co_await channel_->read(as_writable_bytes(reply.head)); !read) co_return pass_on(read);
    co_return wire::to_reply(*header, std::move(reply));
}

}  // namespace sheepfold::sim

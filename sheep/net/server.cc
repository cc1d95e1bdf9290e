#include "net/server.h"

#include "net/framing.h"

namespace sheepfold::net {
namespace {

/// Three for each peer, and plenty for collie.
constexpr std::size_t kMaxConnections = 1024;
constexpr Duration kHelloTime = 10s;
constexpr std::uint64_t kBytesInFlight = 64 * kMiB;
/// What a request counts for besides its bytes, which bounds their number.
constexpr std::uint64_t kRequestOverhead = 16 * kKiB;
constexpr std::uint64_t kMaxBacklog = 4 * kMiB;

}  // namespace

struct Server::Connection {
    struct Admission {
        Gate::Pass pass;
        Semaphore::Permit request;
        Semaphore::Permit reply;
    };

    Task<> answer(wire::Header header, wire::Message request, [[maybe_unused]] Admission admission) const {
        wire::Reply reply = co_await handler->handle(header.method, std::move(request));
        if (reply && reply->head.size() > wire::kMaxHeadBytes) {
            reply = fail(Code::failed, "the answer is past the limit of {} bytes", wire::kMaxHeadBytes);
        }
        if (header.call == 0) co_return;
        if (reply) {
            send_frame(channel, header.method, 0, header.call, *reply);
        } else {
            send_frame(channel, header.method, static_cast<std::uint8_t>(reply.error().code), header.call,
                       {.head = reply.error().message});
        }
        if (channel.backlog() > kMaxBacklog) co_await channel.flushed();
    }

    Channel& channel;
    std::unique_ptr<Handler> handler;
    Semaphore request_bytes{kBytesInFlight};
    Semaphore reply_bytes{kBytesInFlight};
    Gate requests;
};

Server::Server(NodeId self, HandlerFactory make_handler)
    : self_(self), make_handler_(std::move(make_handler)), door_("a caller", kMaxConnections, kHelloTime) {}

Task<> Server::serve(Listener& listener) {
    return door_.serve(listener,
                       [this](std::unique_ptr<Stream> stream) { return converse(std::move(stream)); });
}

Task<> Server::converse(std::unique_ptr<Stream> stream) {
    Stream& socket = *stream;
    const auto channel = std::make_shared<Channel>(std::move(stream));
    Connection connection{.channel = *channel, .handler = make_handler_()};
    Result<> outcome = co_await door_.admit(socket, greet(*channel));
    if (outcome) outcome = co_await take_requests(connection);
    if (const Code code = outcome.error().code; code == Code::failed || code == Code::corrupt) {
        door_.log_refusal(outcome.error().message);
    }
    channel->close();
    connection.handler->hang_up();
    co_await connection.requests.drained();
}

Task<Result<>> Server::greet(Channel& channel) const {
    channel.send(wire::encode_hello(self_));
    const auto wanted = co_await read_hello(channel);
    co_await channel.flushed();
    if (!wanted) co_return pass_on(wanted);
    if (*wanted && *wanted != self_) co_return fail(Code::closed, "the caller wants another node");
    co_return {};
}

/// Ends only with an error.
Task<Result<>> Server::take_requests(Connection& connection) {
    while (true) {
        const auto header = co_await read_header(connection.channel);
        if (!header) co_return pass_on(header);
        Connection::Admission admission{.pass = Gate::Pass(connection.requests)};
        admission.request = co_await connection.request_bytes.acquire(kRequestOverhead + header->head_bytes +
                                                                      header->data_bytes);
        auto request = co_await read_body(connection.channel, *header);
        if (!request) co_return pass_on(request);
        if (const std::uint64_t bytes = connection.handler->reply_bytes(header->method, *request);
            bytes > 0) {
            admission.reply = co_await connection.reply_bytes.acquire(bytes);
        }
        spawn(connection.answer(*header, std::move(*request), std::move(admission)));
    }
}

}  // namespace sheepfold::net

#include "net/server.h"

#include "net/framing.h"

namespace sheepfold::net {
namespace {

using wire::Method;

constexpr Duration kHelloTime = 10s;
constexpr Account::Bounds kInFlight{.bytes = 128 * kMiB, .requests = 4096};
/// What a request counts for besides its bytes. It covers a short reply.
constexpr std::uint64_t kRequestOverhead = 16 * kKiB;
constexpr std::uint64_t kMaxPeerBacklog = 4 * kMiB;

/// The size of the reply is known beforehand.
bool moves_data(Method method) {
    return method == Method::vdi_read || method == Method::vdi_write || method == Method::vdi_zero;
}

/// The reply can be long, and asking changes nothing.
bool only_lists(Method method) {
    return method == Method::cluster_info || method == Method::vdi_list || method == Method::vdi_map ||
           method == Method::cluster_log || method == Method::vdi_activity || method == Method::mirror_status;
}

void send_reply(Channel& channel, const wire::Header& header, const wire::Reply& reply) {
    if (header.call == 0) return;
    if (reply) return send_frame(channel, header.method, 0, header.call, *reply);
    const wire::Message words{.head = reply.error().message};
    send_frame(channel, header.method, static_cast<std::uint8_t>(reply.error().code), header.call, words);
}

/// The body is skipped, since a caller that is still sending it would not get to read the reason.
Task<> turn_down(Channel& channel, wire::Header header, Error reason) {
    send_reply(channel, header, std::unexpected(std::move(reason)));
    (void)co_await channel.skip(std::uint64_t{header.head_bytes} + header.data_bytes);
    co_await channel.flushed();
}

/// The requests of one connection.
class Exchange {
public:
    /// A peer has no `budget`.
    Exchange(Channel& channel, Handler& handler, Budget* budget)
        : channel_(channel),
          handler_(handler),
          is_peer_(budget == nullptr),
          account_(channel, kInFlight, budget) {
        // What a peer said before it left still counts.
        if (is_peer_) account_.ignore_end();
    }

    /// Yields why the connection ended, once its requests have.
    Task<Error> run(Result<wire::Header> header) {
        Result<> outcome;
        while ((outcome = co_await take_request(header))) header = co_await read_header(channel_);
        channel_.close();
        handler_.hang_up();
        co_await requests_.drained();
        co_return outcome.error();
    }

private:
    Task<Result<>> take_request(const Result<wire::Header>& header) {
        if (!header) co_return pass_on(header);
        if (auto fits = check_request_size(*header, is_peer_); !fits) {
            co_await turn_down(channel_, *header, fits.error());
            co_return fits;
        }
        // A client gets one reply of unknown length at a time, or all would be made before any is counted.
        std::optional<Account::Share> turn;
        if (!is_peer_ && !moves_data(header->method)) {
            turn = co_await turns_.take(0);
            if (!turn) co_return gone();
        }
        const std::uint64_t bytes = kRequestOverhead + header->head_bytes + header->data_bytes;
        auto share = co_await account_.take(bytes, header->data_bytes > 0 ? Use::writing : Use::reading);
        if (!share || (!is_peer_ && channel_.ended())) co_return gone();
        auto request = co_await read_body(channel_, *header);
        if (!request) co_return pass_on(request);
        if (const std::uint64_t reply_bytes = handler_.reply_bytes(header->method, *request);
            reply_bytes > 0) {
            share.reset();
            share = co_await account_.take(bytes + reply_bytes);
            if (!share) co_return gone();
        }
        spawn(answer(*header, std::move(*request), std::move(*share), std::move(turn)));
        co_return {};
    }

    static std::unexpected<Error> gone() { return fail(Code::closed, "the connection was closed"); }

    Task<> answer(wire::Header header, wire::Message request, Account::Share share,
                  [[maybe_unused]] std::optional<Account::Share> turn) {
        const Gate::Pass pass(requests_);
        const bool repeatable = !is_peer_ && only_lists(header.method);
        auto handling = repeatable ? list(header.method, std::move(request), share)
                                   : handler_.handle(header.method, std::move(request));
        wire::Reply reply = co_await handling;
        const std::uint64_t head_bytes = reply ? reply->head.size() : 0;
        if (head_bytes > wire::kMaxHeadBytes) {
            reply = fail(Code::failed, "the answer is past the limit of {} bytes", wire::kMaxHeadBytes);
        } else if (head_bytes > share.bytes()) {
            share = account_.overdraw(head_bytes);
        }
        send_reply(channel_, header, reply);
        reply = wire::Message();
        if (!is_peer_ || channel_.backlog() > kMaxPeerBacklog) co_await channel_.flushed();
    }

    /// A listing for which there is no room is dropped, and made again once there is.
    Task<wire::Reply> list(Method method, wire::Message request, Account::Share& share) {
        wire::Reply reply = co_await handler_.handle(method, request);
        if (!reply || reply->head.size() <= share.bytes()) co_return reply;
        const std::uint64_t bytes = request.head.size() + reply->head.size();
        {
            const Account::Share given_back = std::move(share);
        }
        auto larger = account_.try_take(bytes);
        const bool at_once = larger.has_value();
        if (!at_once) {
            std::string().swap(reply->head);
            larger = co_await account_.take(bytes);
        }
        if (!larger) co_return gone();
        share = std::move(*larger);
        if (at_once) co_return reply;
        co_return co_await handler_.handle(method, std::move(request));
    }

    Channel& channel_;
    Handler& handler_;
    bool is_peer_;
    Account account_;
    Account turns_{channel_, {.requests = 1}, nullptr};
    Gate requests_;
};

}  // namespace

Server::Server(NodeId self, std::vector<Station> stations, Budget& budget, std::size_t seats)
    : self_(self),
      stations_(std::move(stations)),
      budget_(budget),
      accept_policy_("a caller", seats, kHelloTime) {}

Task<> Server::serve(Listener& listener) {
    return accept_policy_.serve(
        listener, [this](std::unique_ptr<Stream> stream) { return converse(std::move(stream)); });
}

Task<> Server::converse(std::unique_ptr<Stream> stream) {
    Stream& socket = *stream;
    const auto channel = std::make_shared<Channel>(std::move(stream));
    const auto caller = co_await accept_policy_.admit(socket, greet(*channel, socket));
    Error ending;
    if (caller) {
        const Origin origin{.client = socket.client(), .host = socket.remote_host()};
        ending = co_await exchange(*channel, caller->is_peer, origin);
    } else {
        ending = caller.error();
        channel->close();
    }
    if (ending.code != Code::closed) accept_policy_.log_refusal(ending.message);
}

Task<Error> Server::exchange(Channel& channel, bool is_peer, const Origin& origin) {
    const auto first = co_await read_header(channel);
    const wire::Service service = first ? wire::service_of(first->method) : wire::Service::admin;
    const bool moves = is_peer && service != wire::Service::membership && service != wire::Service::admin;
    const Station& station = stations_[moves ? 1 + moved_++ % (stations_.size() - 1) : 0];
    co_return co_await run_on(*station.thread, [&]() -> Task<Error> {
        const std::unique_ptr<Handler> handler = station.make_handler(origin);
        Exchange requests(channel, *handler, is_peer ? nullptr : &budget_);
        Error ending = co_await requests.run(first);
        co_await channel.at_rest();
        co_return ending;
    });
}

Task<Result<Server::Caller>> Server::greet(Channel& channel, const Stream& stream) {
    channel.send(wire::encode_hello(self_));
    const auto wanted = co_await read_hello(channel);
    co_await channel.flushed();
    if (!wanted) co_return pass_on(wanted);
    if (*wanted && *wanted != self_) co_return fail(Code::closed, "the caller wants another node");
    const bool is_peer = *wanted == self_;
    if (is_peer && !stream.client().empty())
        co_return fail(Code::denied, "the client {} poses as a sheep", stream.client());
    auto seat = is_peer ? accept_policy_.seat_peer() : accept_policy_.seat_client();
    if (seat) co_return Caller{.seat = std::move(*seat), .is_peer = is_peer};
    // A hello has no way to say no, so the first request gets the reason.
    const auto header = co_await read_header(channel);
    if (header) co_await turn_down(channel, *header, seat.error());
    co_return pass_on(seat);
}

}  // namespace sheepfold::net

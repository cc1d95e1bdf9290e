#include "sheepfold/wire/client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>

#include "sheepfold/base/codec.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/units.h"

namespace sheepfold::wire {
namespace {

/// False if the deadline came first.
bool await_event(const Descriptor& socket, short event, Deadline deadline) {
    pollfd watch{.fd = socket.get(), .events = event};
    while (true) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Deadline::clock::now());
        if (::poll(&watch, 1, static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX))) > 0) {
            return true;
        }
        if (Deadline::clock::now() >= deadline) return false;
    }
}

/// The error is an errno.
std::expected<Descriptor, int> open_socket(const Address& address, Deadline deadline) {
    sockaddr_storage peer{};
    const socklen_t peer_size = address.to_sockaddr(peer);
    Descriptor socket(::socket(peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket) return std::unexpected(errno);
    const int on = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&peer), peer_size) != 0 && errno != EINPROGRESS) {
        return std::unexpected(errno);
    }
    if (!await_event(socket, POLLOUT, deadline)) return std::unexpected(ETIMEDOUT);
    int error = 0;
    socklen_t error_size = sizeof error;
    ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &error_size);
    if (error != 0) return std::unexpected(error);
    return socket;
}

}  // namespace

Result<Client> Client::connect(const Address& address, Deadline deadline,
                               const std::optional<NamedKey>& key) {
    auto socket = open_socket(address, deadline);
    if (!socket) {
        return fail(Code::unavailable, "cannot reach a sheep at {}: {}", to_string(address),
                    std::generic_category().message(socket.error()));
    }
    Client client(std::move(*socket), address);
    if (const auto secured = key ? client.start_tls(*key, deadline) : Result<>(); !secured)
        return pass_on(secured);
    if (const auto greeted = client.greet(deadline); !greeted) return pass_on(greeted);
    return client;
}

Client::~Client() {
    if (!tls_) return;
    tls_->say_goodbye();
    (void)send_raw(tls_->take_output(), Deadline());
}

Result<> Client::start_tls(const NamedKey& key, Deadline deadline) {
    tls_ = std::make_unique<TlsSession>(key);
    while (true) {
        const auto done = tls_->shake_hands();
        auto sent = send_raw(tls_->take_output(), deadline);
        if (!done && key.name != kClusterKeyName) {
            return unusable({Code::invalid, fmt::format("--key-file: the cluster has no client {} with this "
                                                        "key; other NAME:KEY lines are for NBD clients",
                                                        quoted_text(key.name))});
        }
        if (!done) return unusable({done.error().code, done.error().message + "; check --key-file and -p"});
        if (!sent || *done) return sent;
        if (auto got = fill_tls_inbox(deadline); !got) return got;
    }
}

Result<> Client::greet(Deadline deadline) {
    if (auto sent = write_all(as_bytes(encode_hello(NodeId())), deadline); !sent) return sent;
    std::string hello(kHelloBytes, '\0');
    auto got = read_all(as_writable_bytes(hello), deadline);
    if (opens_tls(as_bytes(hello).front())) {
        return unusable({Code::failed, "it needs the cluster's key; name its file with --key-file"});
    }
    // Another service, such as the sheep's NBD port, may say less than a hello and hang up.
    if (!got && (hello.front() == '\0' || hello.front() == encode_hello(NodeId()).front())) return got;
    if (const auto node = decode_hello(hello); !node)
        return unusable({node.error().code, node.error().message + "; check -a and -p"});
    return {};
}

Result<CallId> Client::send(Method method, const Message& request, Deadline deadline) {
    last_call_ = last_call_.next();
    auto sent = write_all(as_bytes(encode_frame(method, 0, last_call_.value, request)), deadline);
    if (sent) sent = write_all(request.data.bytes(), deadline);
    if (!sent) return pass_on(sent);
    in_flight_.emplace(last_call_, std::nullopt);
    return last_call_;
}

Reply Client::receive(CallId call, Deadline deadline) {
    const auto entry = in_flight_.find(call);
    INVARIANT(entry != in_flight_.end());
    std::optional<Reply>& arrived = entry->second;
    while (!arrived) {
        if (const auto got = receive_frame(deadline); !got) return pass_on(got);
    }
    Reply reply = std::move(*arrived);
    in_flight_.erase(entry);
    return reply;
}

Reply Client::call(Method method, const Message& request, Deadline deadline) {
    const auto sent = send(method, request, deadline);
    if (!sent) return pass_on(sent);
    return receive(*sent, deadline);
}

Result<> Client::receive_frame(Deadline deadline) {
    std::string fixed(kHeaderBytes, '\0');
    if (auto got = read_all(as_writable_bytes(fixed), deadline); !got) return got;
    const auto header = decode_header(fixed);
    if (!header) return unusable(header.error());

    Message message{.head = std::string(header->head_bytes, '\0'), .data = Buffer(header->data_bytes)};
    if (auto got = read_all(as_writable_bytes(message.head), deadline); !got) return got;
    if (const auto intact = verify_head(*header, message.head); !intact) return unusable(intact.error());
    if (auto got = read_all(message.data.bytes(), deadline); !got) return got;

    const auto entry = in_flight_.find(CallId(header->call));
    if (entry == in_flight_.end() || entry->second) {
        return unusable({Code::corrupt, "it answered a call that was not made"});
    }
    entry->second.emplace(to_reply(*header, std::move(message)));
    return {};
}

Result<> Client::write_all(Bytes bytes, Deadline deadline) {
    if (!tls_) return send_raw(bytes, deadline);
    while (!bytes.empty()) {
        if (const auto rest = tls_->encrypt({&bytes, 1}); !rest) return unusable(rest.error());
        if (auto sent = send_raw(tls_->take_output(), deadline); !sent) return sent;
    }
    return {};
}

Result<> Client::read_all(MutableBytes into, Deadline deadline) {
    while (!into.empty()) {
        const auto count = tls_ ? tls_->decrypt(into) : receive_raw(into, deadline);
        if (!count) return tls_ ? unusable(count.error()) : pass_on(count);
        into = into.subspan(*count);
        if (auto got = *count == 0 ? fill_tls_inbox(deadline) : Result<>(); !got) return got;
    }
    return {};
}

Result<> Client::fill_tls_inbox(Deadline deadline) {
    const auto count = receive_raw(tls_->inbox(), deadline);
    if (!count) return pass_on(count);
    tls_->received(*count);
    return {};
}

Result<> Client::send_raw(Bytes bytes, Deadline deadline) {
    while (!bytes.empty()) {
        const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (count >= 0) {
            bytes = bytes.subspan(count);
        } else if (auto ready = await_retry(POLLOUT, deadline); !ready) {
            return ready;
        }
    }
    return {};
}

Result<std::size_t> Client::receive_raw(MutableBytes into, Deadline deadline) {
    while (true) {
        const ssize_t count = ::recv(socket_.get(), into.data(), into.size(), 0);
        if (count == 0) return fail(Code::closed, "{} closed the connection", to_string(address_));
        if (count > 0) return count;
        if (auto ready = await_retry(POLLIN, deadline); !ready) return pass_on(ready);
    }
}

Result<> Client::await_retry(short event, Deadline deadline) {
    if (const int error = errno; error != EAGAIN && error != EINTR) {
        return fail(Code::closed, "lost the connection to {}: {}", to_string(address_),
                    std::generic_category().message(error));
    }
    if (await_event(socket_, event, deadline)) return {};
    return fail(Code::unavailable, "timed out waiting for {} to answer", to_string(address_));
}

std::unexpected<Error> Client::unusable(const Error& cause) const {
    return fail(cause.code, "cannot talk to {}: {}", to_string(address_), cause.message);
}

bool refuses_connections(const Address& address, Deadline deadline) {
    const auto socket = open_socket(address, deadline);
    return !socket && socket.error() == ECONNREFUSED;
}

}  // namespace sheepfold::wire

#include "sheepfold/io/uring_network.h"

#include <liburing.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "gather.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold {
namespace {

/// The ring of a killed process holds on to its ports for a moment.
constexpr Duration kBindPatience = 1s;
constexpr int kConnectMilliseconds = 2000;

void set_option(const Descriptor& socket, int level, int option, int value) {
    setsockopt(socket.get(), level, option, &value, sizeof value);
}

std::unexpected<Error> connection_lost(int number) {
    return fail(Code::closed, "{}",
                number == 0 ? "the connection was closed" : std::generic_category().message(number));
}

/// It may move to another thread while no call is under way.
class UringStream final : public Stream {
public:
    explicit UringStream(Descriptor socket) : socket_(std::move(socket)) {
        // Unix sockets refuse these, and do not need them.
        set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(socket_, IPPROTO_TCP, TCP_KEEPIDLE, 60);
    }

    Task<Result<std::size_t>> read_some(MutableBytes into) override {
        while (true) {
            EventLoop::Operation receive(EventLoop::current());
            io_uring_prep_recv(receive.entry(), socket_.get(), into.data(), into.size(), 0);
            co_await receive.finished();
            if (receive.result() > 0) co_return receive.result();
            if (!receive.interrupted()) co_return connection_lost(-receive.result());
        }
    }

    Task<Result<>> write_all(std::span<const Bytes> pieces) override {
        for (Gather rest(pieces); !rest.done();) {
            msghdr message{};
            message.msg_iov = rest.vectors();
            message.msg_iovlen = rest.count();
            EventLoop::Operation send(EventLoop::current());
            io_uring_prep_sendmsg(send.entry(), socket_.get(), &message, MSG_NOSIGNAL);
            co_await send.finished();
            if (send.interrupted()) continue;
            if (send.result() <= 0) co_return connection_lost(-send.result());
            rest.advance(static_cast<std::size_t>(send.result()));
        }
        co_return {};
    }

    Task<bool> await_end() override {
        co_await EventLoop::current().until_event(socket_.get(), POLLRDHUP);
        co_return true;
    }

    void shut_down_after(Bytes last) override {
        ::send(socket_.get(), last.data(), last.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        shut_down();
    }

    // Closing the descriptor would not end a pending receive.
    void shut_down() override { ::shutdown(socket_.get(), SHUT_RDWR); }

    [[nodiscard]] std::string remote_host() const override {
        sockaddr_storage peer{};
        socklen_t size = sizeof peer;
        auto* address = reinterpret_cast<sockaddr*>(&peer);
        std::array<char, NI_MAXHOST> host{};
        if (getpeername(socket_.get(), address, &size) == 0 && peer.ss_family != AF_UNIX)
            getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
        return host.data();
    }

private:
    Descriptor socket_;
};

class UringListener final : public Listener {
public:
    UringListener(EventLoop& loop, Descriptor socket, std::filesystem::path socket_file)
        : loop_(loop), socket_(std::move(socket)), socket_file_(std::move(socket_file)) {}

    Task<Result<std::unique_ptr<Stream>>> accept() override {
        // Accepting through the ring would never return on a Unix socket that was shut down.
        while (!stopped_) {
            Descriptor client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
            if (client) co_return std::make_unique<UringStream>(std::move(client));
            if (errno == EINTR || errno == ECONNABORTED) continue;
            if (errno != EAGAIN) co_return fail_errno(errno, "cannot accept a connection");
            co_await loop_.until_readable(socket_.get());
        }
        co_return fail(Code::closed, "no longer listening");
    }

    void shut_down() override {
        if (std::exchange(stopped_, true)) return;
        if (!socket_file_.empty()) ::unlink(socket_file_.c_str());
        ::shutdown(socket_.get(), SHUT_RDWR);
    }

private:
    EventLoop& loop_;
    Descriptor socket_;
    std::filesystem::path socket_file_;
    bool stopped_ = false;
};

Descriptor try_to_listen(const sockaddr* address, unsigned length, int& error) {
    Descriptor socket(::socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (socket) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (socket && bind(socket.get(), address, length) == 0 && ::listen(socket.get(), SOMAXCONN) == 0) {
        return socket;
    }
    error = errno;
    return {};
}

void remove_if_abandoned(const std::filesystem::path& path, const sockaddr* address, unsigned length) {
    std::error_code ignored;
    const Descriptor probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (is_socket(path, ignored) && ::connect(probe.get(), address, length) != 0 && errno == ECONNREFUSED) {
        remove(path, ignored);
    }
}

Task<Result<Descriptor>> listen_on(const sockaddr* address, unsigned length, std::string name,
                                   std::filesystem::path socket_file) {
    const Instant deadline = now() + kBindPatience;
    while (true) {
        if (!socket_file.empty()) remove_if_abandoned(socket_file, address, length);
        int error = 0;
        if (Descriptor socket = try_to_listen(address, length, error)) co_return socket;
        if (error != EADDRINUSE || now() >= deadline) co_return fail_errno(error, "cannot listen on " + name);
        co_await sleep_for(10ms);
    }
}

}  // namespace

Task<Result<Descriptor>> listening_socket(Address address) {
    sockaddr_storage raw{};
    const unsigned length = address.to_sockaddr(raw);
    co_return co_await listen_on(reinterpret_cast<sockaddr*>(&raw), length, to_string(address),
                                 std::filesystem::path());
}

Task<Result<std::unique_ptr<Listener>>> UringNetwork::listen(Address address) {
    auto socket = co_await listening_socket(address);
    if (!socket) co_return pass_on(socket);
    co_return std::make_unique<UringListener>(loop_, std::move(*socket), std::filesystem::path());
}

Task<Result<std::unique_ptr<Listener>>> UringNetwork::listen_unix(std::filesystem::path path) {
    sockaddr_un raw{};
    raw.sun_family = AF_UNIX;
    const std::string name = quoted_text(path.native());
    if (path.native().size() >= sizeof raw.sun_path) {
        co_return fail(Code::invalid, "cannot listen on {}: the path of a socket may have at most {} bytes",
                       name, sizeof raw.sun_path - 1);
    }
    path.native().copy(raw.sun_path, path.native().size());
    auto socket = co_await listen_on(reinterpret_cast<sockaddr*>(&raw), sizeof raw, name, path);
    if (!socket) co_return pass_on(socket);
    co_return std::make_unique<UringListener>(loop_, std::move(*socket), path);
}

Task<Result<std::unique_ptr<Stream>>> UringNetwork::connect(Address address) {
    if (address.is_link_local() && scope_ == 0) {
        co_return fail(Code::closed, "that address is link-local, and this sheep's is not");
    }
    sockaddr_storage raw{};
    const unsigned length = address.with_scope(scope_).to_sockaddr(raw);
    Descriptor socket(::socket(raw.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!socket) co_return fail_errno(errno, "cannot make a socket");
    // The port that the kernel picks here must not keep a sheep from listening on it later.
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, kConnectMilliseconds);

    EventLoop::Operation dial(EventLoop::current());
    io_uring_prep_connect(dial.entry(), socket.get(), reinterpret_cast<sockaddr*>(&raw), length);
    co_await dial.finished();
    if (dial.result() < 0) co_return connection_lost(-dial.result());
    set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
    co_return std::make_unique<UringStream>(std::move(socket));
}

}  // namespace sheepfold

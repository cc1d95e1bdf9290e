#include "mapping/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>

#include "mapping/device.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/units.h"
#include "sheepfold/wire/nbd.h"

namespace sheepfold::collie::mapping {
namespace {

/// Another sheep on this host may be frozen.
constexpr Duration kDiscoveryPatience = 3s;
constexpr std::size_t kGreetingBytes = 18;
constexpr std::size_t kOptionReplyHeaderBytes = 20;
constexpr int kKeepAliveSeconds = 5;
constexpr int kSilentHostMilliseconds = 60'000;

/// The kernel would wait forever for a host that has lost its power.
void watch_for_silence(const Descriptor& socket) {
    const auto set = [&](int level, int option, int value) {
        ::setsockopt(socket.get(), level, option, &value, sizeof value);
    };
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveSeconds);
    set(IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveSeconds);
    set(IPPROTO_TCP, TCP_USER_TIMEOUT, kSilentHostMilliseconds);
    set(IPPROTO_TCP, TCP_NODELAY, 1);
}

class ClientHandshake {
public:
    struct Sheep {
        std::string cluster;
        std::uint16_t port = 0;
    };

    ClientHandshake(const Endpoint& endpoint, wire::Deadline deadline)
        : endpoint_(endpoint), deadline_(deadline) {}

    /// The token has no effect before `enter`.
    Result<Sheep> introduce(std::uint64_t token) {
        if (const auto greeted = greet(); !greeted) return pass_on(greeted);
        if (const auto sent = send_option(nbd::option::kDevice, encode_fields(token)); !sent)
            return pass_on(sent);
        const auto reply = receive_reply();
        if (!reply) return pass_on(reply);
        Decoder in(reply->payload);
        Sheep sheep{.cluster = to_string(in.get<Uuid>()), .port = in.get<std::uint16_t>()};
        if (reply->type != nbd::option_reply::kAck || !in.ok()) return trouble(Code::corrupt, "a bad answer");
        return sheep;
    }

    Result<Connection> enter(const std::string& name) {
        const std::string request =
            encode_fields(static_cast<std::uint32_t>(name.size())) + name + encode_fields(std::uint16_t{0});
        if (const auto sent = send_option(nbd::option::kGo, request); !sent) return pass_on(sent);
        Connection connection;
        while (true) {
            const auto reply = receive_reply();
            if (!reply) return pass_on(reply);
            if (reply->type == nbd::option_reply::kAck) break;
            Decoder in(reply->payload);
            if (in.get<std::uint16_t>() == nbd::info::kExport) in.into(connection.size, connection.flags);
        }
        connection.size -= connection.size % kDeviceSectorBytes;
        if (connection.size == 0) return trouble(Code::failed, "the VDI is smaller than a sector");
        connection.socket = std::move(socket_);
        return connection;
    }

    [[nodiscard]] std::unexpected<Error> trouble(Code code, std::string_view what) const {
        return fail(code, "NBD at {}: {}", quoted_text(endpoint_text(endpoint_)), what);
    }

private:
    struct OptionReply {
        std::uint32_t type = 0;
        std::string payload;
    };

    Result<> connect() {
        sockaddr_storage peer{};
        socklen_t size = sizeof(sockaddr_un);
        if (const auto* path = std::get_if<std::string>(&endpoint_)) {
            auto& local = reinterpret_cast<sockaddr_un&>(peer);
            local.sun_family = AF_UNIX;
            path->copy(local.sun_path, sizeof local.sun_path - 1);
        } else {
            size = std::get<Address>(endpoint_).to_sockaddr(peer);
        }
        socket_ = Descriptor(::socket(peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
        if (!socket_) return system_trouble();
        if (peer.ss_family != AF_UNIX) watch_for_silence(socket_);
        // The outcome of a TCP connection shows in the first receive.
        if (::connect(socket_.get(), reinterpret_cast<sockaddr*>(&peer), size) != 0 && errno != EINPROGRESS)
            return system_trouble();
        return {};
    }

    Result<> greet() {
        if (auto connected = connect(); !connected) return connected;
        const auto greeting = receive(kGreetingBytes);
        if (!greeting) return pass_on(greeting);
        if (!greeting->starts_with(encode_fields(nbd::kGreetingMagic, nbd::kOptionMagic)))
            return trouble(Code::failed, "something else answers there");
        return send(encode_fields(std::uint32_t{nbd::handshake_flag::kFixedNewstyle}));
    }

    Result<> send_option(std::uint32_t option, const std::string& payload) {
        return send(encode_fields(nbd::kOptionMagic, option, static_cast<std::uint32_t>(payload.size())) +
                    payload);
    }

    /// A refusal is an error.
    Result<OptionReply> receive_reply() {
        const auto header = receive(kOptionReplyHeaderBytes);
        if (!header) return pass_on(header);
        std::uint64_t magic = 0;
        std::uint32_t option = 0;
        std::uint32_t type = 0;
        std::uint32_t length = 0;
        Decoder(*header).into(magic, option, type, length);
        if (magic != nbd::kOptionReplyMagic || length > nbd::kMaxStringBytes)
            return trouble(Code::corrupt, "a bad answer");
        auto payload = receive(length);
        if (!payload) return pass_on(payload);
        if (type == nbd::option_reply::kTlsRequired) {
            return trouble(
                Code::failed,
                "it needs TLS, which the kernel does not speak; give a sheep on this host a socket "
                "with --nbd unix:PATH, and name it here likewise");
        }
        if (type == nbd::option_reply::kUnsupported)
            return trouble(Code::failed,
                           "the sheep is too old for this command; start it with the new version");
        if ((type & nbd::option_reply::kError) != 0) return trouble(Code::unavailable, quoted_text(*payload));
        return OptionReply{.type = type, .payload = std::move(*payload)};
    }

    /// A handshake is far smaller than a socket's buffer.
    Result<> send(const std::string& bytes) {
        if (::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes))
            return system_trouble();
        return {};
    }

    Result<std::string> receive(std::size_t size) {
        std::string bytes(size, '\0');
        for (std::size_t filled = 0; filled < size;) {
            const auto left =
                std::clamp<std::int64_t>((deadline_ - wire::Deadline::clock::now()) / 1ms, 0, INT_MAX);
            pollfd watch{.fd = socket_.get(), .events = POLLIN};
            if (left == 0 || ::poll(&watch, 1, static_cast<int>(left)) == 0)
                return trouble(Code::unavailable, "timed out");
            const ssize_t count = ::recv(socket_.get(), &bytes[filled], size - filled, 0);
            if (count == 0) return trouble(Code::closed, "the connection was closed");
            if (count < 0 && errno != EAGAIN) return system_trouble();
            filled += std::max<ssize_t>(count, 0);
        }
        return bytes;
    }

    [[nodiscard]] std::unexpected<Error> system_trouble() const {
        return trouble(Code::unavailable, std::generic_category().message(errno));
    }

    const Endpoint& endpoint_;
    wire::Deadline deadline_;
    Descriptor socket_;
};

}  // namespace

Result<Connection> dial(const Target& target, wire::Deadline deadline) {
    ClientHandshake handshake(target.endpoint, deadline);
    const auto sheep = handshake.introduce(target.token);
    if (!sheep) return pass_on(sheep);
    // There, the id would be that of another VDI.
    if (sheep->cluster != target.cluster)
        return handshake.trouble(Code::failed, "that sheep is not of the VDI's cluster, " + target.cluster);
    return handshake.enter(fmt::format("@{}", target.vdi));
}

Result<Endpoint> discover_endpoint(const Address& sheep, const std::string& cluster) {
    for (const Endpoint& socket : local_sockets(sheep)) {
        const auto found = ClientHandshake(socket, wire::deadline_in(kDiscoveryPatience)).introduce(0);
        // A lock is held by a node, so another sheep of the cluster will not do.
        if (found && found->cluster == cluster && found->port == sheep.port) return socket;
    }
    return default_endpoint(sheep);
}

}  // namespace sheepfold::collie::mapping

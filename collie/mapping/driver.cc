#include "mapping/driver.h"

#include <linux/genetlink.h>
#include <linux/nbd-netlink.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <optional>

namespace sheepfold::collie::mapping {
namespace {

constexpr std::size_t kLargestNetlinkReply = 8192;
/// Requests wait for a new connection as they wait for the cluster: in effect, without a limit.
constexpr std::uint64_t kReconnectPatienceSeconds = 10ULL * 365 * 24 * 3600;

template <typename T>
std::string native_bytes(const T& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Zeros for what `bytes` lacks.
template <typename T>
T native_value(std::string_view bytes) {
    T value{};
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
}

std::string_view past(std::string_view bytes, std::size_t count) {
    return bytes.substr(std::min(count, bytes.size()));
}

std::string attribute(std::uint16_t type, const std::string& value) {
    const nlattr header{.nla_len = static_cast<std::uint16_t>(sizeof header + value.size()),
                        .nla_type = type};
    std::string bytes = native_bytes(header) + value;
    bytes.resize(NLMSG_ALIGN(bytes.size()));
    return bytes;
}

std::string wide_attribute(std::uint16_t type, std::uint64_t value) {
    return attribute(type, native_bytes(value));
}

std::string socket_attribute(int socket) {
    const std::string item =
        attribute(NBD_SOCK_ITEM | NLA_F_NESTED, attribute(NBD_SOCK_FD, native_bytes(socket)));
    return attribute(NBD_ATTR_SOCKETS | NLA_F_NESTED, item);
}

std::string index_attribute(Device device) {
    return attribute(NBD_ATTR_INDEX, native_bytes(device.index));
}

std::string backend_attribute(const std::string& backend) {
    return attribute(NBD_ATTR_BACKEND_IDENTIFIER, backend + '\0');
}

template <typename T>
std::optional<T> find_attribute(std::string_view attributes, std::uint16_t type) {
    while (true) {
        const auto header = native_value<nlattr>(attributes);
        if (header.nla_len < sizeof header) return std::nullopt;
        if (header.nla_type == type) return native_value<T>(past(attributes, sizeof header));
        attributes = past(attributes, NLMSG_ALIGN(header.nla_len));
    }
}

/// Yields the attributes of the answer, if there is one before the acknowledgement. The error is an errno.
std::expected<std::string, int> ask_kernel(const Descriptor& socket, std::uint16_t family,
                                           std::uint8_t command, const std::string& attributes) {
    const std::string body = native_bytes(genlmsghdr{.cmd = command, .version = 1}) + attributes;
    const std::string request =
        native_bytes(nlmsghdr{.nlmsg_len = static_cast<std::uint32_t>(sizeof(nlmsghdr) + body.size()),
                              .nlmsg_type = family,
                              .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK}) +
        body;
    if (::send(socket.get(), request.data(), request.size(), 0) < 0) return std::unexpected(errno);
    for (std::string answer;;) {
        std::string reply(kLargestNetlinkReply, '\0');
        const ssize_t count = ::recv(socket.get(), reply.data(), reply.size(), 0);
        if (count < 0) return std::unexpected(errno);
        reply.resize(count);
        const std::string_view payload = past(reply, sizeof(nlmsghdr));
        if (native_value<nlmsghdr>(reply).nlmsg_type == NLMSG_ERROR) {
            if (const int error = native_value<int>(payload); error != 0) return std::unexpected(-error);
            return answer;
        }
        answer = past(payload, sizeof(genlmsghdr));
    }
}

}  // namespace

Result<Driver> Driver::open() {
    Descriptor socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_GENERIC));
    if (!socket) return fail_errno(errno, "cannot open a netlink socket");
    const auto answer =
        ask_kernel(socket, GENL_ID_CTRL, CTRL_CMD_GETFAMILY,
                   attribute(CTRL_ATTR_FAMILY_NAME, std::string(NBD_GENL_FAMILY_NAME) + '\0'));
    if (!answer && answer.error() != ENOENT) return fail_errno(answer.error(), "cannot find the nbd driver");
    const auto family = find_attribute<std::uint16_t>(answer.value_or(""), CTRL_ATTR_FAMILY_ID);
    if (!family) return fail(Code::failed, "this kernel has no nbd driver; try 'modprobe nbd'");
    return Driver(std::move(socket), *family);
}

Result<Device> Driver::connect(const std::string& backend, int socket, std::uint64_t size,
                               std::uint16_t flags) {
    // With a timeout of 0 the kernel never gives up a live connection, so a stall needs no mapper.
    const auto answer = ask_kernel(
        socket_, family_, NBD_CMD_CONNECT,
        backend_attribute(backend) + socket_attribute(socket) + wide_attribute(NBD_ATTR_SIZE_BYTES, size) +
            wide_attribute(NBD_ATTR_BLOCK_SIZE_BYTES, kDeviceSectorBytes) +
            wide_attribute(NBD_ATTR_SERVER_FLAGS, flags) + wide_attribute(NBD_ATTR_TIMEOUT, 0) +
            wide_attribute(NBD_ATTR_DEAD_CONN_TIMEOUT, kReconnectPatienceSeconds));
    if (!answer) return fail_errno(answer.error(), "the kernel refuses to set up an nbd device");
    const auto index = find_attribute<std::uint32_t>(*answer, NBD_ATTR_INDEX);
    if (!index) return fail(Code::failed, "the kernel did not say which nbd device it has set up");
    return Device{*index};
}

Result<> Driver::offer(Device device, const std::string& backend, int socket) {
    const auto answer =
        ask_kernel(socket_, family_, NBD_CMD_RECONFIGURE,
                   index_attribute(device) + backend_attribute(backend) + socket_attribute(socket));
    if (answer) return {};
    if (answer.error() == EINVAL) return fail(Code::missing, "{} has been disconnected", device.path());
    return fail_errno(answer.error(), "cannot reconnect " + device.path());
}

Result<> Driver::resize(Device device, const std::string& backend, std::uint64_t size) {
    const auto answer = ask_kernel(
        socket_, family_, NBD_CMD_RECONFIGURE,
        index_attribute(device) + backend_attribute(backend) + wide_attribute(NBD_ATTR_SIZE_BYTES, size));
    if (!answer) return fail_errno(answer.error(), "cannot resize " + device.path());
    return {};
}

Result<> Driver::disconnect(Device device) {
    const auto answer = ask_kernel(socket_, family_, NBD_CMD_DISCONNECT, index_attribute(device));
    if (!answer) return fail_errno(answer.error(), "cannot disconnect " + device.path());
    return {};
}

}  // namespace sheepfold::collie::mapping

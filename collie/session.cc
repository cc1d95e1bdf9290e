#include "session.h"

#include <pwd.h>
#include <unistd.h>

#include <thread>

#include "admin.pb.h"
#include "output/console.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

constexpr std::uint64_t kDefaultTimeoutSeconds = 30;
constexpr std::uint64_t kMaxTimeoutSeconds = 365ULL * 24 * 3600;
constexpr Duration kStopPollInterval = 20ms;

/// HOST, HOST:PORT or [HOST]:PORT. Several colons without brackets are those of an IPv6 address.
Result<Address> address_of(std::string_view text, std::string_view option,
                           std::optional<std::uint64_t> port) {
    std::string host(trimmed(text));
    if (const std::size_t colon = host.rfind(':');
        colon != std::string::npos && colon > 0 && (host.find(':') == colon || host[colon - 1] == ']')) {
        const auto own = parse_number(host.substr(colon + 1), 1, UINT16_MAX);
        if (!own) return fail(Code::invalid, "{}: the port {}", option, own.error().message);
        if (port && *own != *port)
            return fail(Code::invalid, "{} names port {}, and --port {}", option, *own, *port);
        port = *own;
        host.resize(colon);
    }
    const auto address = Address::resolve(host, static_cast<std::uint16_t>(port.value_or(kDefaultPort)));
    if (!address) return fail(Code::unavailable, "{}: {}", option, address.error().message);
    return address;
}

std::string user_name() {
    if (const std::string_view behind_sudo = environment("SUDO_USER"); !behind_sudo.empty())
        return std::string(behind_sudo);
    const passwd* user = getpwuid(geteuid());  // NOLINT(concurrency-mt-unsafe): there is one thread.
    return user == nullptr ? std::to_string(geteuid()) : user->pw_name;
}

std::optional<std::string> key_file_of(const Arguments& arguments) {
    if (arguments.has(kKeyFile)) return arguments.text(kKeyFile);
    const std::string_view preset = environment("SHEEPFOLD_KEY_FILE");
    if (preset.empty()) return std::nullopt;
    return std::string(preset);
}

}  // namespace

Result<Session> Session::create(const Arguments& arguments) {
    const auto seconds = arguments.time(kTimeout, 1, kMaxTimeoutSeconds, kDefaultTimeoutSeconds);
    if (!seconds) return pass_on(seconds);
    const auto port = arguments.number(kPort, 1, UINT16_MAX);
    if (!port) return pass_on(port);
    const auto address = address_of(arguments.text(kAddress, "127.0.0.1"), "--address",
                                    *port == 0 ? std::nullopt : std::optional(*port));
    if (!address) return pass_on(address);
    return Session(*address, std::chrono::seconds(*seconds), key_file_of(arguments));
}

Result<Session> Session::at(const std::string& address, std::string_view option,
                            std::optional<std::string> key_file) const {
    const auto resolved = address_of(address, option, std::nullopt);
    if (!resolved) return pass_on(resolved);
    return Session(*resolved, timeout_, std::move(key_file));
}

Session Session::another() const {
    Session session(address_, timeout_, key_file_);
    session.key_ = key_;
    return session;
}

Result<wire::Client*> Session::client(wire::Deadline deadline) {
    if (client_) return &*client_;
    if (key_file_ && !key_) {
        auto key = read_own_key(*key_file_);
        if (!key) return fail(Code::invalid, "--key-file: {}", key.error().message);
        key_ = std::move(*key);
    }
    auto connected = wire::Client::connect(address_, deadline, key_);
    if (!connected && !is_transient(connected.error().code)) return pass_on(connected);
    if (!connected) {
        return fail(connected.error().code,
                    "{}; check that a sheep runs there, or choose another with -a and -p",
                    connected.error().message);
    }
    return &client_.emplace(std::move(*connected));
}

void Session::use_key(const Key& key) {
    key_ = NamedKey{.name = std::string(kClusterKeyName), .key = key};
    client_.reset();
}

/// For the cluster's log.
Result<> Session::introduce(wire::Deadline deadline) {
    admin::pb::Introduction self;
    self.set_user(user_name());
    const auto reply = client_->call(wire::Method::introduce, wire::to_message(self), deadline);
    if (reply || reply.error().message.starts_with(wire::kUnknownRequest)) return {};
    client_.reset();
    return pass_on(reply);
}

wire::Reply Session::call(wire::Method method, const wire::Message& request, wire::Deadline deadline) {
    const bool is_new = !client_;
    const auto connection = client(deadline);
    if (!connection) return pass_on(connection);
    if (const auto known = is_new ? introduce(deadline) : Result<>(); !known) return pass_on(known);
    auto reply = (*connection)->call(method, request, deadline);
    if (!reply && is_transient(reply.error().code)) client_.reset();
    if (reply || !reply.error().message.starts_with(wire::kUnknownRequest)) return reply;
    too_old_ = true;
    return fail(Code::failed, "the sheep at {} is too old for this command; start it with the new version",
                to_string(address_));
}

Result<Report> Session::await_stop(const std::vector<std::string>& addresses) const {
    const wire::Deadline limit = deadline();
    for (const std::string& text : addresses) {
        const auto address = parse_address(text);
        if (!address) return fail(Code::corrupt, "the sheep sent a bad address: {}", address.error().message);
        while (!wire::refuses_connections(address->with_scope(address_.scope), limit)) {
            if (wire::Deadline::clock::now() >= limit) {
                return fail(Code::unavailable, "{} was told to stop, and was not seen to; look at its log",
                            text);
            }
            std::this_thread::sleep_for(kStopPollInterval);
        }
    }
    return Report{.json = Json().set("stopped", Json::array_of(addresses))};
}

Result<Address> parse_address(std::string_view text) {
    const std::size_t colon = text.rfind(':');
    if (colon == std::string_view::npos) return fail(Code::invalid, "{} lacks a port", quoted_text(text));
    const auto port = parse_number(text.substr(colon + 1), 1, UINT16_MAX);
    if (!port) return pass_on(port);
    return Address::resolve(text.substr(0, colon), static_cast<std::uint16_t>(*port));
}

}  // namespace sheepfold::collie

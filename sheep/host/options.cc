#include "host/options.h"

#include <sys/un.h>

#include <algorithm>
#include <array>

#include "host/arguments.h"
#include "node/node.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/path.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/storage.h"

namespace sheepfold::host {
namespace {

/// Turns the default port into the one that is registered for NBD.
constexpr unsigned kNbdPortOffset = 10809 - kDefaultPort;
constexpr std::uint64_t kMinCacheBytes = 64 * kKiB;
constexpr std::uint64_t kMaxCacheBytes = 4 * kTiB;
constexpr std::size_t kMaxSocketPathBytes = sizeof(sockaddr_un::sun_path) - 1;

template <typename T>
std::unexpected<Error> blame(std::string_view option, const Result<T>& result) {
    return fail(Code::invalid, "{}: {}", option, result.error().message);
}

Result<std::filesystem::path> parse_path(std::string_view text) {
    if (text.empty()) return fail(Code::invalid, "the path is empty");
    std::error_code error;
    std::filesystem::path path = std::filesystem::absolute(text, error);
    if (error) return fail_errno(error.value(), "cannot locate " + quoted_text(text));
    return path.has_filename() ? path : path.parent_path();
}

Result<std::uint16_t> parse_port(std::string_view text) {
    const auto port = parse_number(text, 1, UINT16_MAX);
    if (!port) return pass_on(port);
    return static_cast<std::uint16_t>(*port);
}

Result<log::Level> parse_level(std::string_view text) {
    using enum log::Level;
    constexpr std::array kSyslogLevels{error, error, error, error, warning, info, info, debug};
    if (const auto number = parse_number(text, 0, kSyslogLevels.size() - 1)) return kSyslogLevels.at(*number);
    const std::string word = keyword(text);
    if (word == "debug") return debug;
    if (word == "info") return info;
    if (word == "warning" || word == "warn") return warning;
    if (word == "error" || word == "err") return error;
    return fail(Code::invalid, "{} is not debug, info, warning, error or a syslog level from 0 to 7",
                quoted_text(text));
}

Result<Endpoint> parse_socket_path(std::string_view text) {
    const auto path = parse_path(text);
    if (!path) return pass_on(path);
    if (path->native().size() > kMaxSocketPathBytes) {
        return fail(Code::invalid, "the path of a socket may have at most {} bytes, and {} has more",
                    kMaxSocketPathBytes, quoted_text(path->native()));
    }
    return *path;
}

Result<Address> resolve_own(std::string_view host, std::uint16_t port) {
    auto address = Address::resolve(trimmed(host), port);
    if (!address || !address->is_link_local() || address->scope != 0) return address;
    return fail(Code::invalid, "{} is link-local, so it needs its interface, as in fe80::1%eth0",
                quoted_text(host));
}

/// Reads [ADDRESS:]PORT. `forms` lists what the option takes.
Result<Address> parse_tcp_address(std::string_view text, Address bind, std::string_view forms) {
    const std::size_t colon = text.rfind(':');
    const auto port = parse_port(colon == std::string_view::npos ? text : text.substr(colon + 1));
    if (!port) return fail(Code::invalid, "{}; write {}", port.error().message, forms);
    const std::string_view host = colon == std::string_view::npos ? "" : trimmed(text.substr(0, colon));
    if (host.empty()) return bind.with_port(*port);
    if (host.contains(':') && !host.starts_with('[')) {
        return fail(Code::invalid, "{} is unclear; write an IPv6 address in brackets, as in [::1]:10809",
                    quoted_text(text));
    }
    return resolve_own(host, *port);
}

Result<Endpoint> parse_endpoint(std::string_view text, Address bind) {
    const std::size_t colon = text.find(':');
    if (colon != std::string_view::npos && keyword(text.substr(0, colon)) == "unix") {
        return parse_socket_path(text.substr(colon + 1));
    }
    const auto address = parse_tcp_address(text, bind, "[ADDRESS:]PORT, unix:PATH or off");
    if (!address) return pass_on(address);
    return *address;
}

Result<std::vector<Endpoint>> parse_endpoints(const std::vector<std::string>& texts, Address bind) {
    std::vector<Endpoint> endpoints;
    if (texts.empty()) {
        const unsigned port = bind.port + kNbdPortOffset;
        if (port > UINT16_MAX) {
            return fail(Code::invalid, "the default, port {} + {}, is above 65535; give a port, or 'off'",
                        bind.port, kNbdPortOffset);
        }
        endpoints.emplace_back(bind.with_port(static_cast<std::uint16_t>(port)));
    }
    for (const std::string& text : texts) {
        if (keyword(text) == "off") {
            if (texts.size() == 1) break;
            return fail(Code::invalid, "'off' does not go with another --nbd");
        }
        const auto endpoint = parse_endpoint(text, bind);
        if (!endpoint) return pass_on(endpoint);
        if (*endpoint == Endpoint(bind) || std::ranges::count(endpoints, *endpoint) > 0) {
            return fail(Code::invalid, "{} is already taken by --port or another --nbd", quoted_text(text));
        }
        endpoints.push_back(*endpoint);
    }
    return endpoints;
}

/// One zone a host: its IPv4 address as a number, or a hash of its IPv6 address.
Zone zone_of_host(Address address) {
    if (address.is_loopback()) address = Address::loopback(0);
    const Bytes ip = std::as_bytes(std::span(address.ip));
    if (address.is_ipv4()) return Decoder(ip.last(sizeof(std::uint32_t))).get<Zone>();
    return Zone(static_cast<std::uint32_t>(hash_bytes(as_text(ip))));
}

/// It begins with a letter, so that a mistyped number makes no zone of its own.
bool is_zone_name(std::string_view name) {
    return check_client_name(name) && std::isalpha(static_cast<unsigned char>(name.front())) != 0;
}

Result<> read_addresses(const Arguments& given, Options& options) {
    const auto port = given.port ? parse_port(*given.port) : kDefaultPort;
    if (!port) return blame("--port", port);
    options.bind = options.advertised = Address::loopback(*port);
    if (given.advertised) {
        const auto address = resolve_own(*given.advertised, *port);
        if (!address) return blame("--myaddr", address);
        options.bind = options.advertised = *address;
    }
    if (given.bind) {
        const auto address = resolve_own(*given.bind, *port);
        if (!address) return blame("--bindaddr", address);
        options.bind = *address;
        if (!given.advertised) options.advertised = *address;
    }
    options.scope = std::exchange(options.advertised.scope, 0);
    if (options.advertised.is_wildcard()) {
        return fail(Code::invalid,
                    "peers cannot connect to {}: give this host's own address with -y (--myaddr)",
                    to_string(options.advertised));
    }
    auto endpoints = parse_endpoints(given.nbd, options.bind);
    if (!endpoints) return blame("--nbd", endpoints);
    options.nbd = std::move(*endpoints);
    if (given.http && keyword(*given.http) != "off") {
        // It asks for no key, so it does not follow --bindaddr off loopback.
        const auto address = parse_tcp_address(*given.http, Address::loopback(0), "[ADDRESS:]PORT or off");
        if (!address) return blame("--http", address);
        if (*address == options.bind || std::ranges::count(options.nbd, Endpoint(*address)) > 0)
            return fail(Code::invalid, "--http: {} is already taken by --port or --nbd",
                        quoted_text(*given.http));
        options.http = *address;
    }
    if (given.nvme && keyword(*given.nvme) != "off") {
        const auto address = parse_tcp_address(*given.nvme, options.bind, "[ADDRESS:]PORT or off");
        if (!address) return blame("--nvme", address);
        if (*address == options.bind || *address == options.http ||
            std::ranges::count(options.nbd, Endpoint(*address)) > 0)
            return fail(Code::invalid, "--nvme: {} is already taken by --port, --nbd or --http",
                        quoted_text(*given.nvme));
        options.nvme = *address;
    }
    return {};
}

Result<> read_keys(const Arguments& given, Options& options) {
    if (given.key_file) {
        auto key = read_cluster_key(*given.key_file);
        if (!key) return blame("--key-file", key);
        options.key = std::move(*key);
    }
    if (!given.nbd_psk) return {};
    auto keys = read_client_keys(*given.nbd_psk);
    if (!keys) return blame("--nbd-psk", keys);
    for (const auto& [name, key] : *keys) {
        if (key != options.key) continue;
        return fail(Code::invalid,
                    "--nbd-psk: {} has the cluster's key, and could administer the cluster with it. "
                    "'collie cluster keygen --client NAME FILE' makes a client's key",
                    quoted_text(name));
    }
    options.nbd_keys = std::make_shared<KeyRing>(std::move(*keys));
    return {};
}

std::unexpected<Error> refuse_exposure(const Address& address, std::string_view remedy) {
    return fail(Code::invalid,
                "{} is not a loopback address, and whoever can reach it could read or change every VDI. "
                "Pass {}, or --insecure if you trust that network",
                to_string(address), remedy);
}

Result<> check_exposure(const Arguments& given, Options& options) {
    if (options.key && !options.nbd_keys) {
        const auto is_tcp = [](const Endpoint& where) { return std::holds_alternative<Address>(where); };
        for (const Endpoint& where : options.nbd) {
            if (is_tcp(where)) options.nbd_for_clients.push_back(std::get<Address>(where));
        }
        if (std::erase_if(options.nbd, is_tcp) > 0) {
            options.warnings.emplace_back(
                "NBD over TCP is off, since --key-file has no --nbd-psk, until the cluster has a client; see "
                "'collie client add', or pass --nbd unix:PATH or --nbd off");
        }
    }
    if (given.insecure) return {};
    if (!options.key && !options.bind.is_loopback()) {
        return refuse_exposure(options.bind, "--key-file ('collie cluster keygen FILE' makes one)");
    }
    if (!options.key && options.nvme && !options.nvme->is_loopback())
        return refuse_exposure(*options.nvme, "--key-file");
    if (!options.key && options.http && !options.http->is_loopback()) {
        return fail(Code::invalid, "--http: {} is not a loopback address; pass --key-file or --insecure",
                    to_string(*options.http));
    }
    for (const Endpoint& endpoint : options.nbd) {
        const auto* address = std::get_if<Address>(&endpoint);
        if (!options.nbd_keys && address != nullptr && !address->is_loopback()) {
            return refuse_exposure(*address, "--nbd-psk");
        }
    }
    return {};
}

Result<> read_placement(const Arguments& given, Options& options) {
    options.zone = zone_of_host(options.advertised);
    if (const std::string name = keyword(given.zone.value_or("")); is_zone_name(name)) {
        options.zone = Zone(static_cast<std::uint32_t>(hash_bytes(name)));
        options.zone_name = name;
    } else if (given.zone) {
        const auto zone = parse_number(*given.zone, 0, UINT32_MAX);
        if (!zone) return fail(Code::invalid, "--zone: {}, nor a name such as rack-1", zone.error().message);
        options.zone = Zone(static_cast<std::uint32_t>(*zone));
    }
    if (given.disk_space) {
        const auto size = parse_size(*given.disk_space, kMinStoreBytes, kMaxStoreBytes);
        if (!size) return blame("--disk-space", size);
        options.disk_space = *size;
    }
    if (given.cluster) {
        const auto choice = group::parse_choice(*given.cluster);
        if (!choice) return blame("--cluster", choice);
        options.cluster = *choice;
    }
    options.gateway = given.gateway;
    return {};
}

Result<> take_disk_option(std::string_view name, std::string_view value, disks::NamedDisk& disk) {
    if (keyword(name) == "size" && !disk.size) {
        const auto size = parse_size(value, kMinStoreBytes, kMaxStoreBytes);
        if (!size) return pass_on(size);
        disk.size = *size;
    } else if (keyword(name) == "class" && !disk.disk_class) {
        const auto disk_class = parse_disk_class(value);
        if (!disk_class) return pass_on(disk_class);
        disk.disk_class = *disk_class;
    } else {
        return fail(Code::invalid, "a disk has no {}option {}; write PATH[,size=SIZE][,class=NAME]",
                    keyword(name) == "size" || keyword(name) == "class" ? "second " : "", quoted_text(name));
    }
    return {};
}

/// A path may have commas too, so only last parts with "=" are taken for options.
Result<disks::NamedDisk> parse_disk(std::string_view text) {
    disks::NamedDisk disk;
    for (std::size_t comma = text.rfind(',');
         comma != std::string_view::npos && text.substr(comma).contains('=') &&
         !text.substr(comma).contains('/');
         comma = text.rfind(',')) {
        const std::size_t equals = text.find('=', comma);
        if (auto taken =
                take_disk_option(text.substr(comma + 1, equals - comma - 1), text.substr(equals + 1), disk);
            !taken)
            return pass_on(taken);
        text = text.substr(0, comma);
    }
    const auto path = parse_path(text);
    if (!path) return pass_on(path);
    disk.path = normal_path(*path);
    return disk;
}

Result<> read_disks(const Arguments& given, Options& options) {
    if (given.gateway && !given.disks.empty()) return fail(Code::invalid, "--disk: a gateway has no disks");
    if (given.disks.size() > kMaxDisks)
        return fail(Code::invalid, "--disk: a node has at most {} disks", kMaxDisks);
    for (const std::string& text : given.disks) {
        auto disk = parse_disk(text);
        if (!disk) return blame("--disk", disk);
        options.disks.push_back(std::move(*disk));
    }
    const auto threads = given.threads ? parse_number(*given.threads, 1, kMaxThreads) : 0;
    if (!threads) return blame("--threads", threads);
    options.threads = static_cast<unsigned>(*threads);
    if (!given.cache) return {};
    const auto cache = parse_size(*given.cache, kMinCacheBytes, kMaxCacheBytes);
    if (!cache) return blame("--cache", cache);
    options.cache = *cache;
    return {};
}

Result<> read_process_options(const Arguments& given, Options& options) {
    if (given.log_level) {
        const auto level = parse_level(*given.log_level);
        if (!level) return blame("--loglevel", level);
        options.log_level = *level;
    }
    if (given.pid_file) {
        const auto path = parse_path(*given.pid_file);
        if (!path) return blame("--pidfile", path);
        options.pid_file = *path;
    }
    options.foreground = given.foreground;
    if (!given.directory && given.check_config) return {};
    if (!given.directory) return fail(Code::invalid, "name the store's directory: sheep [OPTION]... DIR");
    const auto directory = parse_path(*given.directory);
    if (!directory) return blame("DIR", directory);
    options.directory = *directory;
    return {};
}

Result<Invocation> understand(const std::vector<std::string>& arguments) {
    const auto given = sort_arguments(arguments);
    if (!given) return pass_on(given);
    if (const auto& text = given->printout) return Printout{*text};
    Options options;
    for (const auto step :
         {read_addresses, read_keys, check_exposure, read_placement, read_disks, read_process_options}) {
        if (const auto done = step(*given, options); !done) {
            return fail(done.error().code, "{}", given->origins.locate(done.error().message));
        }
    }
    if (!given->check_config) return options;
    if (std::error_code unknown;
        exists(options.directory, unknown) && !is_directory(options.directory, unknown))
        return fail(Code::invalid, "DIR: {} is not a directory", quoted_text(options.directory.native()));
    std::string text;
    for (const std::string& warning : options.warnings) text += fmt::format("warning: {}\n", warning);
    return Printout{text + "The options are valid.\n"};
}

}  // namespace

Result<Invocation> parse_command_line(const std::vector<std::string>& arguments) {
    auto as_typed = understand(arguments);
    if (as_typed) return as_typed;
    auto joined = understand(with_units_joined(arguments));
    return joined ? joined : as_typed;
}

}  // namespace sheepfold::host

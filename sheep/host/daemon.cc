#include "host/daemon.h"

#include <sched.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "api/context.h"
#include "frontend/nbd/server.h"
#include "frontend/nvme/server.h"
#include "host/disk_folders.h"
#include "host/log_file.h"
#include "host/node_fabric.h"
#include "host/node_keys.h"
#include "host/pid_file.h"
#include "host/process.h"
#include "host/spare_space.h"
#include "host/store.h"
#include "monitor/monitor.h"
#include "node/node.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/tls_network.h"
#include "sheepfold/io/uring_network.h"
#include "storage/disks/intake.h"

namespace sheepfold::host {
namespace {

constexpr Duration kBindPause = 1s;

std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), HOST_NAME_MAX);
    return name.data();
}

std::string real_path_of(const std::filesystem::path& path) {
    std::error_code error;
    const std::filesystem::path real = std::filesystem::weakly_canonical(path, error);
    return error ? path : real;
}

unsigned count_cores() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

class Daemon {
public:
    Daemon(EventLoop& loop, Options options, Seats seats, Descriptor stop_signals,
           std::optional<Background> background)
        : loop_(loop),
          options_(std::move(options)),
          seats_(seats),
          stop_signals_(std::move(stop_signals)),
          background_(std::move(background)),
          network_(loop, options_.scope),
          keys_(options_.key, options_.nbd_keys),
          directory_(options_.directory, options_.pid_file),
          real_directory_(real_path_of(options_.directory)),
          folders_(real_directory_) {
        if (options_.key) tls_network_.emplace(network_, keys_.port());
    }

    [[noreturn]] void run() {
        Result<> outcome;
        loop_.run(live(outcome));
        exit(outcome);
    }

private:
    struct NbdListener {
        std::unique_ptr<Listener> listener;
        nbd::StartTls start_tls;
    };

    Network& peer_network() { return tls_network_ ? static_cast<Network&>(*tls_network_) : network_; }

    Task<> live(Result<>& outcome) {
        spawn(leave_on_signal());
        outcome = co_await start();
        if (outcome) outcome = co_await node_->stopped();
    }

    /// All that can be refused without changing anything comes first, and a directory in use before its port.
    Task<Result<>> start() {
        if (auto usable = directory_.examine(); !usable) co_return usable;
        if (options_.pid_file) {
            if (auto usable = check_pid_file(*options_.pid_file, directory_); !usable) co_return usable;
        }
        // The node does the same for a directory that has an identity.
        if (!directory_.complete()) {
            const auto disks =
                co_await disks::examine_all(folders_, options_.disks, NodeId(), real_directory_);
            if (!disks) co_return pass_on(disks);
        }
        if (auto bound = co_await bind_ports(); !bound) {
            // The port may have gone to a sheep that started on this directory at the same moment.
            const auto usable = directory_.examine();
            co_return usable ? bound : usable;
        }

        // Only now, since the user's own mask says who may use an NBD socket.
        umask(S_IRWXG | S_IRWXO);
        if (auto settled = settle_in_directory(); !settled) co_return settled;
        auto store = co_await open_store(loop_, directory_);
        if (!store) co_return pass_on(store);
        epochs_ = std::move(*store);
        if (auto bound = co_await bind_nbd(true); !bound) co_return bound;
        if (auto built = build_node(); !built) co_return built;
        if (auto started = co_await node_->start(); !started) co_return started;
        begin_serving();
        co_return {};
    }

    Task<Result<>> bind_ports() {
        auto listener = co_await peer_network().listen(options_.bind);
        if (!listener) co_return pass_on(listener);
        peer_listener_ = std::move(*listener);
        if (const std::optional<Address> address = options_.http) {
            auto http = co_await monitor::HttpServer::listen(loop_, *address, seats_.http);
            if (!http) co_return fail(http.error().code, "{} (see --http)", http.error().message);
            http_ = std::move(*http);
        }
        if (const std::optional<Address> address = options_.nvme) {
            auto nvme = co_await network_.listen(*address);
            if (!nvme) co_return fail(nvme.error().code, "{} (see --nvme)", nvme.error().message);
            nvme_listener_ = std::move(*nvme);
        }
        co_return co_await bind_nbd(false);
    }

    /// A socket within the store's directory has to wait for it.
    Task<Result<>> bind_nbd(bool within_directory) {
        for (const Endpoint& endpoint : options_.nbd) {
            const auto* path = std::get_if<std::filesystem::path>(&endpoint);
            if ((path != nullptr && directory_.holds(*path)) != within_directory) continue;
            auto binding =
                path != nullptr ? network_.listen_unix(*path) : network_.listen(std::get<Address>(endpoint));
            auto listener = co_await binding;
            if (!listener)
                co_return fail(listener.error().code, "{} (for NBD; see --nbd)", listener.error().message);
            nbd_listeners_.push_back({.listener = std::move(*listener)});
            if (path == nullptr && options_.nbd_keys) nbd_listeners_.back().start_tls = nbd_tls();
        }
        co_return {};
    }

    nbd::StartTls nbd_tls() {
        return [this](std::unique_ptr<Stream> plain) { return accept_tls(std::move(plain), keys_.nbd()); };
    }

    Task<> serve_named_clients(Address address) {
        auto listener = co_await network_.listen(address);
        if (!listener) log::error("{} (for NBD; see --nbd); trying on", listener.error().message);
        while (!listener) {
            co_await sleep_for(kBindPause);
            listener = co_await network_.listen(address);
        }
        log::info("serving NBD on {}, since the cluster has clients", to_string(address));
        Listener& port = **listener;
        nbd_listeners_.push_back({.listener = std::move(*listener)});
        spawn(nbd_server_->serve(port, nbd_tls()));
    }

    Result<> settle_in_directory() {
        if (auto claimed = directory_.claim(); !claimed) return claimed;
        auto opened = open_log_file(directory_.path() / entry::kLog, options_.log_level, !background_);
        if (!opened) return opened;
        stderr_shows_log_ = !background_;
        log::info("sheep " SHEEPFOLD_VERSION " starts in {} with pid {}",
                  quoted_text(directory_.path().native()), getpid());
        if (seats_.collie < net::kMaxSeats) {
            log::warning(
                "the limit on open files leaves room for {} NBD clients and {} connections of collie",
                seats_.nbd, seats_.collie);
        }
        for (const std::string& warning : options_.warnings) {
            log::warning("{}", warning);
            if (background_) complain("warning: " + warning);
        }

        pid_files_.push_back(directory_.path() / entry::kPid);
        if (options_.pid_file) pid_files_.push_back(*options_.pid_file);
        for (const auto& path : pid_files_) {
            if (auto written = write_pid_file(path); !written) return written;
        }
        return {};
    }

    [[nodiscard]] std::optional<Address> nvme_portal() const {
        return options_.nvme.transform([this](const Address& bound) {
            return bound.is_wildcard() ? options_.advertised.with_port(bound.port) : bound.with_scope(0);
        });
    }

    Result<> build_node() {
        const auto available = directory_.file_system_bytes();
        if (!available) return pass_on(available);
        const std::uint64_t capacity =
            options_.disk_space.value_or(std::clamp(*available, kMinStoreBytes, kMaxStoreBytes));
        if (capacity > *available && !options_.gateway && options_.disks.empty()) {
            log::warning("the store may take {}, but its file system has only {}", format_size(capacity),
                         format_size(*available));
        }
        keep_spare_space(directory_.path(), capacity);
        group_ = group::make_group(loop_, options_.cluster, options_.key);
        keys_.sign_for(*group_);
        node_ = make_node({.network = peer_network(),
                           .listener = *peer_listener_,
                           .random = random_,
                           .group = *group_,
                           .epochs = *epochs_,
                           .folders = folders_,
                           .start_thread = [this] { return start_data_thread(); },
                           .keys = options_.key ? &keys_ : nullptr},
                          {.address = options_.advertised,
                           .zone = options_.zone,
                           .zone_name = options_.zone_name,
                           .host_name = host_name(),
                           .nvme_portal = nvme_portal(),
                           .directory = real_directory_,
                           .capacity = capacity,
                           .memory_capacity = options_.disk_space.value_or(NodeConfig().memory_capacity),
                           .disks = options_.disks,
                           .threads = options_.threads,
                           .cores = count_cores(),
                           .gateway = options_.gateway,
                           .collie_seats = seats_.collie,
                           .version = SHEEPFOLD_VERSION,
                           .cache_bytes = options_.cache});
        return {};
    }

    Result<Thread*> start_data_thread() {
        const auto loop = EventLoop::start_thread(fmt::format("sheep-data-{}", threads_started_++));
        if (!loop) return pass_on(loop);
        return *loop;
    }

    void begin_serving() {
        nbd_server_ = std::make_unique<nbd::Server>(node_->volumes(), node_->budget(), seats_.nbd);
        nbd_server_->identify_with([this] {
            return nbd::Identity{.cluster = node_->management().membership.state().self.cluster,
                                 .port = options_.bind.port};
        });
        for (const auto& [listener, start_tls] : nbd_listeners_)
            spawn(nbd_server_->serve(*listener, start_tls));
        log::info("listening on {} as {}, in zone {}, {}", to_string(options_.bind),
                  to_string(options_.advertised), options_.zone.value,
                  options_.key ? "with TLS" : "without a key");
        for (const Endpoint& endpoint : options_.nbd) {
            const auto* path = std::get_if<std::filesystem::path>(&endpoint);
            log::info("serving NBD on {}",
                      path != nullptr ? quoted_text(path->native()) : to_string(std::get<Address>(endpoint)));
        }
        keys_.on_first_client([this] {
            for (const Address& address : options_.nbd_for_clients) spawn(serve_named_clients(address));
        });
        if (const std::optional<Address> portal = nvme_portal()) {
            fabric_ = std::make_unique<NodeFabric>(node_->management(), *portal);
            nvme_server_ = std::make_unique<nvme::Server>(node_->volumes(), *fabric_, random_, seats_.nvme);
            spawn(nvme_server_->serve(*nvme_listener_));
            log::info("serving NVMe over TCP on {}", to_string(*portal));
        }
        if (options_.http) {
            monitor::publish(*http_, node_->management(), [this] { return nbd_server_->traffic(); });
            log::info("serving the status page and /metrics at http://{}/", to_string(*options_.http));
        }
        sd_notify(0, "READY=1");
        if (background_) {
            send_stderr_to_log_file();
            background_->detach();
        }
        stderr_shows_log_ = true;
        serving_ = true;
    }

    Task<> leave_on_signal() {
        co_await loop_.until_readable(stop_signals_.get());
        // A node that has not started has nothing to leave, and its store survives an end at any point.
        if (!serving_) exit(fail(Code::failed, "stopped by a signal while starting"));
        log::info("leaving the cluster on a signal");
        sd_notify(0, "STOPPING=1");
        node_->leave();
    }

    /// Runs no destructor, since the kernel and other threads may still use the memory of suspended tasks.
    [[noreturn]] void exit(const Result<>& outcome) {
        if (peer_listener_) peer_listener_->shut_down();
        for (const NbdListener& nbd : nbd_listeners_) nbd.listener->shut_down();
        if (nvme_listener_) nvme_listener_->shut_down();
        if (outcome) {
            log::info("stopped");
        } else {
            log::error("{}", outcome.error().message);
            if (!stderr_shows_log_) complain(outcome.error().message);
        }
        for (const auto& path : pid_files_) ::unlink(path.c_str());
        std::_Exit(outcome ? EXIT_SUCCESS : EXIT_FAILURE);
    }

    EventLoop& loop_;
    Options options_;
    Seats seats_;
    Descriptor stop_signals_;
    std::optional<Background> background_;
    UringNetwork network_;
    NodeKeys keys_;
    std::optional<TlsNetwork> tls_network_;
    SystemRandom random_;
    StoreDirectory directory_;
    std::string real_directory_;
    DiskFolders folders_;
    std::vector<std::filesystem::path> pid_files_;
    std::unique_ptr<Listener> peer_listener_;
    std::vector<NbdListener> nbd_listeners_;
    std::unique_ptr<Listener> nvme_listener_;
    std::unique_ptr<monitor::HttpServer> http_;
    std::unique_ptr<KeyValue> epochs_;
    unsigned threads_started_ = 0;
    std::unique_ptr<group::Group> group_;
    std::unique_ptr<Node> node_;
    std::unique_ptr<nbd::Server> nbd_server_;
    std::unique_ptr<NodeFabric> fabric_;
    std::unique_ptr<nvme::Server> nvme_server_;
    /// Stderr shows the log or is the log, so a message to both would appear twice.
    bool stderr_shows_log_ = false;
    bool serving_ = false;
};

}  // namespace

void run(EventLoop& loop, Options options, Seats seats, Descriptor stop_signals,
         std::optional<Background> background) {
    Daemon(loop, std::move(options), seats, std::move(stop_signals), std::move(background)).run();
}

}  // namespace sheepfold::host

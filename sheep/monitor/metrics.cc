#include "monitor/metrics.h"

#include <algorithm>

namespace sheepfold::monitor {
namespace {

/// Of one node.
constexpr std::size_t kMaxVdiSeries = 100;

class Exposition {
public:
    /// Begins a metric, to which the next samples belong.
    void family(std::string_view name, std::string_view type, std::string_view help) {
        name_ = fmt::format("sheepfold_{}", name);
        text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
    }

    /// `rest` follows the name: a suffix, labels, or both.
    template <typename Number>
    void sample(std::string_view rest, Number value) {
        text_ += fmt::format("{}{} {}\n", name_, rest, value);
    }

    void gauge(std::string_view name, std::string_view help, std::uint64_t value) {
        family(name, "gauge", help);
        sample("", value);
    }

    void counter(std::string_view name, std::string_view help, std::uint64_t value) {
        family(name, "counter", help);
        sample("", value);
    }

    std::string take() { return std::move(text_); }

private:
    std::string name_;
    std::string text_;
};

double seconds(Duration time) {
    return std::chrono::duration<double>(time).count();
}

void add_cluster(Exposition& out, const pb::ClusterInfo& cluster) {
    out.family("cluster_status", "gauge", "1 for the status that this node sees, 0 for the others.");
    for (const std::string_view status : kStatuses) {
        out.sample(fmt::format(R"({{status="{}"}})", status), status == status_of(cluster) ? 1 : 0);
    }
    out.gauge("epoch", "The newest epoch in this node's log.",
              cluster.epochs().empty() ? 0 : cluster.epochs(0).epoch());
    out.gauge("cluster_level", "The level of the cluster; 0 before format.", cluster.level());
    out.family("nodes", "gauge", "Nodes that this node knows of, by state.");
    for (const std::string_view state : kNodeStates) {
        out.sample(fmt::format(R"({{state="{}"}})", state),
                   std::ranges::count(cluster.nodes(), state, state_of));
    }
    out.gauge("awaited_nodes", "Nodes that the cluster waits for.", cluster.waiting_for().size());
}

void add_health(Exposition& out, const pb::Health& found, const std::string& self) {
    out.family("health", "gauge", "1 for the health that this node sees, 0 for the others.");
    for (const std::string_view verdict : health::kVerdicts)
        out.sample(fmt::format(R"({{health="{}"}})", verdict), verdict == health::verdict_of(found) ? 1 : 0);

    const auto add_findings = [&](const auto& counts) {
        for (const health::Kind& kind : health::kKinds) {
            const auto matches = [&](const pb::Finding& finding) {
                return kind.is(finding) && counts(finding);
            };
            out.sample(
                fmt::format(R"({{code="{}",severity="{}"}})", kind.code, health::word_for(kind.severity)),
                std::ranges::count_if(found.findings(), matches));
        }
    };
    out.family("findings", "gauge", "Findings of 'collie cluster health' that this node sees.");
    add_findings([](const pb::Finding&) { return true; });
    out.family("own_findings", "gauge", "Those of them that name this node.");
    add_findings([&](const pb::Finding& finding) { return std::ranges::count(finding.nodes(), self) > 0; });
}

void add_store(Exposition& out, const pb::NodeUsage& self) {
    out.gauge("store_size_bytes", "The most that this node's store may take.", self.size());
    out.gauge("store_used_bytes", "Object data in the store.", self.used());
    out.gauge("store_usable_bytes", "As much of its size as its file system has room for.", self.usable());
    out.gauge("store_room_bytes", "What guests may still write to the store.", self.room());
    out.counter("store_reads_total", "Reads that this node's copies served.", self.reads());
    out.counter("store_writes_total", "Writes to this node's copies.", self.writes());
    out.counter("store_read_bytes_total", "Bytes in those reads.", self.bytes_read());
    out.counter("store_written_bytes_total", "Bytes in those writes.", self.bytes_written());
    out.counter("checksum_errors_total", "Blocks that did not match their checksum.", self.bad_blocks());
    out.counter("mended_blocks_total", "Bad blocks replaced from a good copy.", self.mended_blocks());

    out.gauge("degraded_objects", "Objects that this node should hold and has yet to fetch.",
              self.lacking_objects());
    out.gauge("recovery_backlog", "Shards to peer, and objects to copy or free.", self.pending());
    out.gauge("recovery_out_of_space", "1 if recovery has stopped because the store is full.",
              self.out_of_space() ? 1 : 0);
    out.counter("recovery_objects_total", "Objects that recovery has fetched.", self.objects_recovered());
    out.counter("recovery_received_bytes_total", "Bytes that recovery has fetched.",
                self.recovery_bytes_received());
}

void add_disks(Exposition& out, const pb::NodeUsage& self) {
    out.family("disks", "gauge", "This node's disks, by state.");
    for (const std::string_view state : health::kDiskStates) {
        out.sample(fmt::format(R"({{state="{}"}})", state),
                   std::ranges::count(self.disks(), state,
                                      [](const pb::Disk& disk) { return health::word_for(disk.state()); }));
    }
    const auto add_figure = [&](std::string_view name, std::string_view help,
                                std::uint64_t (pb::Disk::*figure)() const) {
        out.family(name, "gauge", help);
        for (const pb::Disk& disk : self.disks())
            out.sample(fmt::format(R"({{disk="{}"}})", disk.uuid().empty() ? "directory" : disk.uuid()),
                       (disk.*figure)());
    };
    add_figure("disk_size_bytes", "The most that each disk may take, by its UUID.", &pb::Disk::size);
    add_figure("disk_scrub_age_seconds", "Since the present round of each disk's scrub began.",
               &pb::Disk::scrub_age);
    add_figure("disk_used_bytes", "Object data on each disk.", &pb::Disk::used);
}

void add_histogram(Exposition& out, std::string_view kind, const Tally& tally) {
    std::uint64_t count = 0;
    for (std::size_t i = 0; i < tally.buckets.size(); ++i) {
        count += tally.buckets.at(i);
        const std::string bound = i < Tally::kBounds ? fmt::format("{}", seconds(Tally::bound(i))) : "+Inf";
        out.sample(fmt::format(R"(_bucket{{op="{}",le="{}"}})", kind, bound), count);
    }
    out.sample(fmt::format(R"(_sum{{op="{}"}})", kind), seconds(tally.total_time));
    out.sample(fmt::format(R"(_count{{op="{}"}})", kind), count);
}

void add_clients(Exposition& out, const frontend::Traffic& traffic) {
    const std::array kinds{std::pair{"read", &traffic.reads}, std::pair{"write", &traffic.writes},
                           std::pair{"zero", &traffic.zeroings}};
    out.family("nbd_request_duration_seconds", "histogram", "Time from a whole NBD request to its reply.");
    for (const auto& [kind, tally] : kinds) add_histogram(out, kind, *tally);
    out.family("nbd_request_bytes_total", "counter", "Bytes that those requests covered.");
    for (const auto& [kind, tally] : kinds) out.sample(fmt::format(R"({{op="{}"}})", kind), tally->bytes);
    out.counter("nbd_errors_total", "NBD requests that were answered with an error.", traffic.errors);
}

/// A name has no control character, so these two are all that a label cannot hold.
std::string label_of(std::string_view key, std::string_view name) {
    std::string label = fmt::format("{}=\"", key);
    for (const char letter : name) {
        if (letter == '"' || letter == '\\') label += '\\';
        label += letter;
    }
    return label + '"';
}

void add_vdis(Exposition& out, const pb::Activity& activity) {
    const std::vector<const pb::VdiActivity*> vdis = busiest(activity, kMaxVdiSeries);
    const auto add_figure = [&](std::string_view name, std::string_view help, const auto& figure) {
        out.family(name, "counter", help);
        for (const pb::VdiActivity* vdi : vdis) {
            out.sample(fmt::format(R"({{{},op="read"}})", label_of("vdi", vdi->name())),
                       figure(vdi->reads()));
            out.sample(fmt::format(R"({{{},op="write"}})", label_of("vdi", vdi->name())),
                       figure(vdi->writes()));
        }
    };
    add_figure("vdi_requests_total", "Requests through this node, for its busiest VDIs.",
               [](const pb::Requests& some) { return some.count(); });
    add_figure("vdi_bytes_total", "Bytes in those requests.",
               [](const pb::Requests& some) { return some.bytes(); });
    add_figure("vdi_request_seconds_total", "The time that they took.",
               [](const pb::Requests& some) { return seconds(Duration(some.nanoseconds())); });
    out.family("vdi_throttled_seconds_total", "counter", "The part of it that they were held to a limit.");
    for (const pb::VdiActivity* vdi : vdis)
        out.sample(fmt::format("{{{}}}", label_of("vdi", vdi->name())),
                   seconds(Duration(vdi->throttled_nanoseconds())));
    out.gauge("vdis_without_series", "Less busy VDIs that are left out above.",
              activity.vdis().size() - vdis.size());
}

void add_mirrors(Exposition& out, const pb::MirrorList& list) {
    std::vector<const pb::Mirror*> oldest;
    for (const pb::Mirror& mirror : list.mirrors()) {
        if (!mirror.tag().empty()) oldest.push_back(&mirror);
    }
    out.gauge("mirrors_without_point", "Mirrored VDIs of which no whole point has arrived yet.",
              list.mirrors().size() - oldest.size());
    std::ranges::stable_sort(oldest, std::greater(), &pb::Mirror::age);
    oldest.resize(std::min(oldest.size(), kMaxVdiSeries));
    out.family("mirror_age_seconds", "gauge",
               "The age of the last point that both clusters have, for the oldest.");
    for (const pb::Mirror* mirror : oldest)
        out.sample(fmt::format(R"({{{},{},role="{}"}})", label_of("vdi", mirror->name()),
                               label_of("peer", mirror->peer()), mirror->is_copy() ? "copy" : "primary"),
                   mirror->age());
}

}  // namespace

std::string render_metrics(const Snapshot& snapshot, const frontend::Traffic& traffic,
                           const pb::Activity& activity) {
    Exposition out;
    out.family("build_info", "gauge", "The version of this sheep.");
    out.sample("{version=\"" SHEEPFOLD_VERSION "\"}", 1);
    add_cluster(out, snapshot.cluster);
    add_health(out, snapshot.health, snapshot.self.address());
    add_store(out, snapshot.self);
    add_disks(out, snapshot.self);
    add_clients(out, traffic);
    out.gauge("nbd_connections", "Open NBD connections.", traffic.connections);
    add_vdis(out, activity);
    add_mirrors(out, snapshot.mirrors);
    return out.take();
}

}  // namespace sheepfold::monitor

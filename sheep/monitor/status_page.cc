#include "monitor/status_page.h"

#include <algorithm>
#include <map>
#include <set>

#include "monitor/html.h"
#include "monitor/usage_sections.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/storage.h"

namespace sheepfold::monitor {
namespace {

constexpr int kMaxEpochsShown = 30;
constexpr int kMaxVdisShown = 1000;
constexpr int kMaxConcernedShown = 10;

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="5">
<style>
:root { color-scheme: light dark; --good: #1a7f4b; --warn: #a86200; --bad: #c62f2f; --line: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 68rem; margin: 1.5rem auto; padding: 0 1rem }
h1 { font-size: 1.3rem; margin: 0 } h2 { font-size: 1.05rem; margin: 1.8rem 0 .4rem }
section { overflow-x: auto } p { margin: .4rem 0 } .note { opacity: .7 }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .25rem 1rem .25rem 0; white-space: nowrap; vertical-align: top }
tr { border-bottom: 1px solid var(--line) }
.number { text-align: right; font-variant-numeric: tabular-nums }
.name { white-space: pre-wrap; overflow-wrap: anywhere; min-width: 12rem; overflow: hidden }
#health { color: #fff; background: var(--bad); padding: .7rem 1rem; border-radius: 6px; font-size: 1.1rem }
#health.ok { background: var(--good) } #health.warning { background: var(--warn) }
.finding { border-left: 4px solid var(--good); padding-left: .7rem; overflow-wrap: anywhere }
.finding.warning { border-color: var(--warn) } .finding.error { border-color: var(--bad) }
.suspected, .unstable, .left, .trouble, .slow, .failed, .missing { color: var(--bad); font-weight: 600 }
#epochs table { width: auto; border-collapse: separate; border-spacing: 2px }
#epochs td, #epochs thead th + th { text-align: center; min-width: 1.6rem; padding: .1rem; vertical-align: middle }
#epochs th { padding-block: .1rem; font-weight: 400 }
.in, .leave { color: #fff; border-radius: 3px } .in { background: var(--good) } .leave { background: var(--warn) }
.pair { display: flex; flex-wrap: wrap; gap: .5rem 2rem } .pair > * { flex: 1 1 22rem; margin: 0; align-self: start }
svg { width: 100%; font-size: 11px; fill: currentColor } svg line { stroke: var(--line) }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5 } .reads { color: #2b7bd4 } .writes { color: #c25a12 }
.passing { opacity: .45 } span.in, span.leave { padding: 0 .4rem }
</style>
)";

std::string concerned_vdis(const pb::Finding& finding) {
    std::string html;
    for (int i = 0; i < std::min(finding.vdis_size(), kMaxConcernedShown); ++i) {
        const pb::Finding::Vdi& vdi = finding.vdis(i);
        html += fmt::format("<br><bdi>{}</bdi>", escaped(vdi.name()));
        for (int k = 0; k < std::min(vdi.ranges_size(), kMaxConcernedShown); ++k) {
            html += fmt::format("{} {} at {}", k == 0 ? ":" : ",", format_size(vdi.ranges(k).length()),
                                vdi.ranges(k).offset());
        }
        if (vdi.ranges_size() > kMaxConcernedShown) html += ", &hellip;";
    }
    return finding.vdis_size() > kMaxConcernedShown ? html + "<br>&hellip;" : html;
}

std::string findings(const Snapshot& snapshot) {
    std::string html =
        fmt::format("<p id=health class={0}><b>Health: {0}</b> &emsp; Cluster status: {1}</p>\n",
                    health::verdict_of(snapshot.health), escaped(snapshot.cluster.description()));
    for (const pb::Finding& finding : snapshot.health.findings()) {
        html += fmt::format(R"(<p class="finding {}"><b>{}</b>: {}{}<br><span class=note>{}</span></p>)",
                            health::word_for(finding.severity()), escaped(finding.code()),
                            escaped(finding.message()), concerned_vdis(finding), escaped(finding.remedy()));
        html += '\n';
    }
    return html;
}

const pb::NodeUsage* usage_of(const pb::Node& node, const Snapshot& snapshot, const Inventory& inventory) {
    if (!node.member()) return nullptr;
    if (node.address() == snapshot.self.address()) return &snapshot.self;
    if (!inventory.usage) return nullptr;
    const auto found = std::ranges::find(inventory.usage->nodes(), node.address(), &pb::NodeUsage::address);
    return found != inventory.usage->nodes().end() && found->error().empty() ? &*found : nullptr;
}

std::string use_of(const pb::Node& node, const pb::NodeUsage* usage) {
    if (node.weight() == 0) return "gateway";
    if (usage == nullptr || usage->size() == 0) return "? of " + format_size(node.weight());
    const health::Space space = health::space_of(*usage);
    const double share = 1 - static_cast<double>(space.room) /
                                 static_cast<double>(std::max<std::uint64_t>(space.used + space.room, 1));
    return fmt::format("<meter low=0.8 high=0.9 optimum=0 value={:.3f}></meter> {} of {}, room for {}", share,
                       format_size(space.used), format_size(space.size), format_size(space.room));
}

std::string nodes(const Snapshot& snapshot, const Inventory& inventory) {
    std::map<std::uint32_t, std::vector<const pb::Node*>> zones;
    for (const pb::Node& node : snapshot.cluster.nodes()) zones[node.zone()].push_back(&node);
    std::string html =
        "<table><thead><tr><th>Zone<th>Node<th>State<th>Use<th class=number>Bad blocks<th>Host<tbody>\n";
    for (const auto& [zone, members] : zones) {
        for (const pb::Node* node : members) {
            const pb::NodeUsage* usage = usage_of(*node, snapshot, inventory);
            html += "<tr>";
            if (node == members.front())
                html += fmt::format(
                    "<td rowspan={}>{}", members.size(),
                    node->zone_name().empty() ? std::to_string(zone) : escaped(node->zone_name()));
            html += fmt::format(
                "<td>{0}<td class={1}>{1}{2}<td>{3}<td class=number>{4}<td>{5}\n", escaped(node->address()),
                state_of(*node), node->master() ? ", master" : "", use_of(*node, usage),
                usage != nullptr ? std::to_string(usage->bad_blocks()) : "?", escaped(node->host_name()));
        }
    }
    return html + "</table>";
}

std::string recovery(const Inventory& inventory) {
    if (!inventory.usage) return unknown(inventory.usage.error());
    std::string rows;
    for (const pb::NodeUsage& node : inventory.usage->nodes()) {
        if (!node.error().empty()) {
            rows += fmt::format("<tr><td>{}<td colspan=3 class=trouble>{}\n", escaped(node.address()),
                                escaped(node.error()));
        } else if (node.pending() > 0) {
            rows += fmt::format(
                "<tr><td>{}<td><progress value={} max={}></progress> {} objects, {}<td class=number>{}"
                "<td class=number>{}{}\n",
                escaped(node.address()), node.objects_recovered(), node.objects_recovered() + node.pending(),
                node.objects_recovered(), format_size(node.recovery_bytes_received()), node.lacking_objects(),
                node.pending() - node.lacking_objects(),
                node.out_of_space() ? "<td class=trouble>stopped: its store is full" : "");
        }
    }
    if (rows.empty()) return note("Nothing is left to copy or free.");
    return "<table><thead><tr><th>Node<th>Fetched since it started<th class=number>Objects to fetch"
           "<th class=number>To peer or free<tbody>\n" +
           rows + "</table>";
}

std::string epoch_cell(const pb::EpochSummary& epoch, const std::string& address) {
    const bool member = std::ranges::count(epoch.nodes(), address) > 0;
    if (!member && std::ranges::count(epoch.leave(), address) == 0) return "<td>";
    return fmt::format(R"(<td class="{}{}">{})", member ? "in" : "leave", epoch.serving() ? "" : " passing",
                       member ? "M" : "L");
}

/// A row for each node and a column for each epoch, oldest first.
std::string timeline(const pb::ClusterInfo& cluster) {
    if (cluster.epochs().empty()) return note("There is none before 'collie cluster format'.");
    std::vector<const pb::EpochSummary*> shown;
    std::set<std::string> addresses;
    std::string html = "<table><thead><tr><th>Epoch";
    for (int i = std::min(cluster.epochs_size(), kMaxEpochsShown) - 1; i >= 0; --i) {
        const pb::EpochSummary& epoch = *shown.emplace_back(&cluster.epochs(i));
        addresses.insert(epoch.nodes().begin(), epoch.nodes().end());
        addresses.insert(epoch.leave().begin(), epoch.leave().end());
        html += fmt::format(R"(<th title="{}">{})", date_of(epoch.unix_seconds()), epoch.epoch());
    }
    html += "<tbody>\n";
    for (const std::string& address : addresses) {
        html += "<tr><th>" + escaped(address);
        for (const pb::EpochSummary* epoch : shown) html += epoch_cell(*epoch, address);
        html += '\n';
    }
    return html +
           "</table><p><span class=in>M</span> member &emsp; <span class=leave>L</span> on the leave list "
           "&emsp; <span class=\"in passing\">M</span> in an epoch that never served</p>" +
           note(fmt::format("Epoch {} began at {}, and epoch {} at {}.", shown.front()->epoch(),
                            date_of(shown.front()->unix_seconds()), shown.back()->epoch(),
                            date_of(shown.back()->unix_seconds())));
}

std::string vdis(const Inventory& inventory) {
    if (!inventory.vdis) return unknown(inventory.vdis.error());
    const pb::VdiList& list = *inventory.vdis;
    if (list.vdis().empty()) return note("There is none yet; 'collie vdi create' makes one.");
    std::string html =
        "<table><thead><tr><th>Name<th class=number>Size<th class=number>Copies<th>Created<th>Owner<tbody>\n";
    for (int i = 0; i < std::min(list.vdis_size(), kMaxVdisShown); ++i) {
        const pb::VdiInfo& vdi = list.vdis(i);
        // In <bdi>, a name cannot turn the text around it.
        html += fmt::format(
            "<tr><td class=name><bdi>{}</bdi><td class=number>{}<td class=number>{}<td>{}<td>{}\n",
            escaped(vdi.tag().empty() ? vdi.name() : vdi.name() + '@' + vdi.tag()), format_size(vdi.size()),
            escaped(describe_copies(vdi.copies(), vdi.storage())), date_of(vdi.unix_seconds()),
            escaped(vdi.owner()));
    }
    html += "</table>";
    if (list.vdis_size() <= kMaxVdisShown) return html;
    return html +
           note(fmt::format("{} more are not shown; see 'collie vdi list'.", list.total() - kMaxVdisShown));
}

/// The status, unless that hides something worse.
std::string title_of(const Snapshot& snapshot) {
    const std::string_view status = status_of(snapshot.cluster);
    const pb::Finding::Severity worst = health::worst_of(snapshot.health);
    const bool hides = (status == "running" && worst != pb::Finding::INFO) ||
                       (status == "degraded" && worst == pb::Finding::ERROR);
    return hides ? snapshot.health.findings(0).code() : std::string(status);
}

std::string section(std::string_view id, std::string_view title, std::string_view body) {
    return fmt::format("<section id={}><h2>{}</h2>\n{}</section>\n", id, title, body);
}

}  // namespace

std::string render_status_page(const Snapshot& snapshot, const Inventory& inventory, WallTime time) {
    const pb::ClusterInfo& cluster = snapshot.cluster;
    std::string html(kHead);
    html += fmt::format("<title>Sheepfold: {}</title>\n<h1>Sheepfold</h1>\n", title_of(snapshot));
    html += note(fmt::format("As {} saw it at {}. Version " SHEEPFOLD_VERSION ".", snapshot.self.address(),
                             date_of(time.time_since_epoch() / 1s)));
    html += findings(snapshot);
    html += section("capacity", "Capacity", capacity(snapshot, inventory));
    html += section("load", "Load", load_charts(inventory));
    html += section("top", "Busiest and largest VDIs", top_vdis(inventory));
    html += section("nodes", "Nodes", nodes(snapshot, inventory));
    html += section("disks", "Disks", disk_table(snapshot, inventory));
    html += section("recovery", "Recovery", recovery(inventory));
    html += section("epochs", "Epoch history", timeline(cluster));
    html += section("vdis", "VDIs", vdis(inventory));
    return html + "<p><a href=metrics>Metrics</a></p></html>\n";
}

}  // namespace sheepfold::monitor

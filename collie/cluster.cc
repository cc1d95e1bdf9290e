#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "admin.pb.h"
#include "command.h"
#include "console.h"
#include "session.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/settings.h"
#include "spelling.h"
#include "table.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kCopies{Kind::option, "-c,--copies", "Copies of each object, one a zone (default 3)",
                            "COPIES"};
constexpr Parameter kMinCopies{Kind::option, "--min-copies",
                               "Fewest copies that a write may have (default: half, rounded up)", "N"};
constexpr Parameter kUnasked{Kind::flag, "-f", "Do not ask for confirmation"};
constexpr Parameter kVerbose{Kind::flag, "-v,--verbose",
                             "Add leave lists, and the leave nodes of a recovery"};
constexpr Parameter kNodes{Kind::option, "--nodes", "Also wait for exactly this many members", "N"};
constexpr Parameter kForce{Kind::flag, "--force", "Go on even without a quorum, which may lose data"};
constexpr Parameter kAnyKey{Kind::optional, "KEY", "The setting to show (default: all)"};
constexpr Parameter kKey{Kind::required, "KEY", "A setting that 'collie cluster get' lists"};
constexpr Parameter kValue{Kind::required, "VALUE", "Its new value, in seconds"};

constexpr Duration kShortestPoll = 10ms;
constexpr Duration kLongestPoll = 500ms;

template <typename Addresses>
std::string joined(const Addresses& addresses, std::string_view separator = ", ") {
    return fmt::format("{}", fmt::join(addresses, separator));
}

std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
    return fmt::format("{} {}", count, count == 1 ? one : many);
}

Result<Report> format(Session& session, const Arguments& arguments) {
    const auto copies = arguments.number(kCopies, 1, kMaxCopies, kDefaultCopies);
    if (!copies) return pass_on(copies);
    const auto min_copies =
        arguments.number(kMinCopies, 1, *copies, default_min_copies(static_cast<unsigned>(*copies)));
    if (!min_copies) return pass_on(min_copies);

    pb::Format request;
    request.set_copies(static_cast<std::uint32_t>(*copies));
    request.set_min_copies(static_cast<std::uint32_t>(*min_copies));
    request.set_erase(arguments.has(kUnasked));
    auto done = session.ask<pb::Formatted>(Method::cluster_format, wire::to_message(request));
    if (!done && done.error().code == Code::exists && !request.erase()) {
        const auto agreed = confirm("The cluster is already formatted. Erase all of its VDIs?");
        if (!agreed) return fail(Code::exists, "{}", agreed.error().message);
        request.set_erase(true);
        done = session.ask<pb::Formatted>(Method::cluster_format, wire::to_message(request));
    }
    if (!done) return pass_on(done);

    const std::string zones = counted(done->zones(), "zone", "zones");
    Report report{.json = Json()
                              .set("nodes", done->nodes())
                              .set("zones", done->zones())
                              .set("copies", *copies)
                              .set("min_copies", *min_copies)};
    report.text = arguments.has(kRaw)
                      ? fmt::format("{} {} {} {}\n", done->nodes(), done->zones(), *copies, *min_copies)
                      : fmt::format("Formatted {} in {}: {}, at least {} for a write\n",
                                    counted(done->nodes(), "node", "nodes"), zones,
                                    counted(*copies, "copy", "copies"), *min_copies);
    if (done->zones() < *min_copies) {
        report.warnings.push_back(fmt::format(
            "writes will wait, since they need {} and the cluster has {}; format with a smaller -c, or "
            "start sheep in more zones with 'sheep -z ZONE'",
            counted(*min_copies, "zone", "zones"), zones));
    }
    return report;
}

const char* status_word(pb::ClusterInfo::Status status) {
    switch (status) {
        case pb::ClusterInfo::UNFORMATTED: return "unformatted";
        case pb::ClusterInfo::RUNNING: return "running";
        case pb::ClusterInfo::WAITING: return "waiting";
        default: return "halted";
    }
}

Json info_json(const pb::ClusterInfo& info) {
    Json epochs = Json::array();
    for (const pb::EpochSummary& epoch : info.epochs()) {
        epochs.append(Json()
                          .set("epoch", epoch.epoch())
                          .set("time", epoch.unix_seconds())
                          .set("nodes", Json::array_of(epoch.nodes()))
                          .set("leave", Json::array_of(epoch.leave()))
                          .set("serving", epoch.serving()));
    }
    return Json()
        .set("status", status_word(info.status()))
        .set("description", info.description())
        .set("uuid", info.uuid())
        .set("copies", info.copies())
        .set("min_copies", info.min_copies())
        .set("waiting_for", Json::array_of(info.waiting_for()))
        .set("leave_nodes", Json::array_of(info.leave_nodes()))
        .set("epochs", epochs);
}

std::string info_text(const pb::ClusterInfo& info, bool verbose) {
    std::string text = fmt::format("Cluster status: {}\n", info.description());
    if (verbose && !info.leave_nodes().empty())
        text += fmt::format("Leave nodes: [{}]\n", joined(info.leave_nodes()));
    if (!info.epochs().empty()) text += "\nCreation time        Epoch Nodes\n";
    for (const pb::EpochSummary& epoch : info.epochs()) {
        text += fmt::format("{} {:>6} [{}]", local_time(epoch.unix_seconds()), epoch.epoch(),
                            joined(epoch.nodes()));
        if (verbose) text += fmt::format(" leave [{}]", joined(epoch.leave()));
        text += '\n';
    }
    return text;
}

std::string info_raw(const pb::ClusterInfo& info, bool verbose) {
    const auto list = [](const auto& addresses) { return addresses.empty() ? "-" : joined(addresses, ","); };
    std::string text = info.description() + '\n';
    for (const pb::EpochSummary& epoch : info.epochs()) {
        text += fmt::format("{} {} {}", epoch.unix_seconds(), epoch.epoch(), list(epoch.nodes()));
        if (verbose) text += fmt::format(" {}", list(epoch.leave()));
        text += '\n';
    }
    return text;
}

Result<Report> info(Session& session, const Arguments& arguments) {
    const auto info = session.ask<pb::ClusterInfo>(Method::cluster_info);
    if (!info) return pass_on(info);
    return Report{.text = (arguments.has(kRaw) ? info_raw : info_text)(*info, arguments.has(kVerbose)),
                  .json = info_json(*info),
                  .warnings = {info->warnings().begin(), info->warnings().end()}};
}

Result<Report> shutdown(Session& session, const Arguments& /*arguments*/) {
    const auto stopping = session.ask<pb::Stopping>(Method::cluster_shutdown);
    if (!stopping) return pass_on(stopping);
    return session.await_stop({stopping->addresses().begin(), stopping->addresses().end()});
}

/// Fails with a transient error that says what is still awaited. Zero `wanted` members means any number.
Result<Report> check_calm(Session& session, std::uint64_t wanted, wire::Deadline deadline) {
    const auto info = wire::parse_reply<pb::ClusterInfo>(session.call(Method::cluster_info, {}, deadline));
    if (!info) return pass_on(info);
    if (info->status() != pb::ClusterInfo::RUNNING || info->epochs().empty()) {
        return fail(Code::retry, "the cluster is {}", info->description());
    }
    const pb::EpochSummary& epoch = info->epochs(0);
    const std::uint64_t members = epoch.nodes().size();
    if (wanted != 0 && members != wanted) {
        return fail(Code::retry, "the cluster has {}, not {}", counted(members, "member", "members"), wanted);
    }

    pb::UsageQuery query;
    query.set_settle(true);
    const auto usage =
        wire::parse_reply<pb::Usage>(session.call(Method::node_usage, wire::to_message(query), deadline));
    if (!usage) return pass_on(usage);
    if (usage->epoch() != epoch.epoch()) return fail(Code::retry, "the membership is still changing");
    for (const pb::NodeUsage& node : usage->nodes()) {
        if (!node.error().empty())
            return fail(Code::retry, "{} does not answer: {}", node.address(), node.error());
        if (node.pending() != 0) {
            return fail(Code::retry, "{} still has {} to peer, copy or free", node.address(),
                        counted(node.pending(), "item", "items"));
        }
    }
    return Report{.json = Json().set("epoch", epoch.epoch()).set("nodes", Json::array_of(epoch.nodes()))};
}

Result<Report> wait(Session& session, const Arguments& arguments) {
    const auto wanted = arguments.number(kNodes, 1, kMaxNodes);
    if (!wanted) return pass_on(wanted);
    const auto now = wire::Deadline::clock::now;
    const wire::Deadline start = now();
    const wire::Deadline deadline = session.deadline();
    std::string awaited;
    do {
        auto calm = check_calm(session, *wanted, deadline);
        if (calm || !is_transient(calm.error().code)) return calm;
        // An attempt that the deadline cut short says less than the one before it.
        if (awaited.empty() || now() < deadline) awaited = calm.error().message;
        // Each look makes every node checkpoint, so a long wait looks less often.
        const Duration pause = std::clamp<Duration>((now() - start) / 10, kShortestPoll, kLongestPoll);
        std::this_thread::sleep_until(std::min(now() + pause, deadline));
    } while (now() < deadline);
    return fail(Code::unavailable, "timed out: {}", awaited);
}

Result<const Setting*> setting_named(std::string_view typed) {
    std::string key = normalized(typed);
    std::ranges::replace(key, '_', '-');
    if (const Setting* setting = find_setting(key)) return setting;
    std::vector<std::string> keys;
    keys.reserve(kSettings.size());
    for (const Setting& setting : kSettings) keys.emplace_back(setting.key);
    return fail(Code::invalid, "there is no setting {}; choose from {}", quoted_text(typed), joined(keys));
}

Result<Report> get(Session& session, const Arguments& arguments) {
    const auto only = arguments.has(kAnyKey) ? setting_named(arguments.text(kAnyKey)) : nullptr;
    if (!only) return pass_on(only);
    const auto current = session.ask<pb::Settings>(Method::cluster_settings);
    if (!current) return pass_on(current);

    Table table(arguments.has(kRaw), {{"Setting"}, {"Seconds", Table::Align::right}});
    Json values;
    std::string single;
    for (const auto& setting : current->settings()) {
        if (*only != nullptr && setting.key() != (*only)->key) continue;
        table.add({setting.key(), std::to_string(setting.value())});
        values.set(setting.key(), setting.value());
        single = fmt::format("{}\n", setting.value());
    }
    return Report{.text = *only != nullptr ? single : table.text(), .json = Json().set("settings", values)};
}

Result<Report> set(Session& session, const Arguments& arguments) {
    const auto setting = setting_named(arguments.text(kKey));
    if (!setting) return pass_on(setting);
    const auto value = arguments.number(kValue, 0, (*setting)->max);
    if (!value) return pass_on(value);

    pb::Settings request;
    auto& change = *request.add_settings();
    change.set_key(std::string((*setting)->key));
    change.set_value(*value);
    const auto done = session.ask<pb::Settings>(Method::cluster_settings, wire::to_message(request));
    if (!done) return pass_on(done);
    return Report{.json = Json().set("settings", Json().set(change.key(), *value))};
}

std::string cost_of(const pb::Recovery& recovery) {
    if (!recovery.forced())
        return fmt::format("A quorum is present, and goes on without [{}].", joined(recovery.absent()));
    return fmt::format(
        "There is no quorum without [{}].\nWrites and VDIs that only those nodes know of will be lost, "
        "and a node that went on without this side will be refused when it returns.",
        joined(recovery.absent()));
}

Result<Report> recover(Session& session, const Arguments& arguments) {
    pb::Recover request;
    request.set_force(arguments.has(kForce));
    request.set_dry_run(request.force() && !arguments.has(kUnasked));
    auto recovery = session.ask<pb::Recovery>(Method::cluster_recover, wire::to_message(request));
    if (recovery && request.dry_run() && recovery->needed()) {
        if (const auto agreed = confirm(cost_of(*recovery) + "\nRecover now?"); !agreed)
            return pass_on(agreed);
        request.set_dry_run(false);
        recovery = session.ask<pb::Recovery>(Method::cluster_recover, wire::to_message(request));
    }
    if (!recovery) return pass_on(recovery);

    Report report{.json = Json()
                              .set("needed", recovery->needed())
                              .set("forced", recovery->forced())
                              .set("absent", Json::array_of(recovery->absent()))};
    if (arguments.has(kRaw)) {
        for (const std::string& address : recovery->absent()) report.text += address + '\n';
    } else if (recovery->needed()) {
        report.text = fmt::format("Recovering without [{}]\n", joined(recovery->absent()));
    } else {
        report.text = "The cluster is running: there is nothing to recover\n";
    }
    if (recovery->forced()) report.warnings.emplace_back("what only the absent nodes held may be lost");
    return report;
}

}  // namespace

Family cluster_family() {
    return {"cluster",
            "Format, inspect, configure and stop the cluster",
            {
                {"format", "Make a cluster of the nodes present", {&kCopies, &kMinCopies, &kUnasked}, format},
                {"info", "Show the status and the epochs", {&kVerbose}, info},
                {"shutdown", "Stop every node cleanly", {}, shutdown},
                {"wait",
                 "Wait, at most --timeout, until it runs with nothing left to copy or free",
                 {&kNodes},
                 wait},
                {"get", "Show settings", {&kAnyKey}, get},
                {"set", "Change a setting", {&kKey, &kValue}, set},
                {"recover", "Stop waiting for absent nodes after a crash", {&kForce, &kUnasked}, recover},
            }};
}

}  // namespace sheepfold::collie

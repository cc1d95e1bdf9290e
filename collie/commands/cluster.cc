#include <fmt/format.h>

#include "admin.pb.h"
#include "command.h"
#include "commands/check.h"
#include "commands/health.h"
#include "commands/keys.h"
#include "commands/settings.h"
#include "commands/storage.h"
#include "commands/upgrade.h"
#include "commands/vdi.h"
#include "commands/waiting.h"
#include "output/console.h"
#include "output/table.h"
#include "session.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/settings.h"
#include "sheepfold/health/findings.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kCopies{Kind::option, "-c,--copies",
                            "Copies of each object, one a zone (default 3), or an erasure code such as 4:2",
                            "COPIES"};
constexpr Parameter kMinCopies{Kind::option, "--min-copies",
                               "Fewest copies that a write may have (default: half, rounded up)", "N"};
constexpr Parameter kUnasked{Kind::flag, "-f", "Do not ask for confirmation"};
constexpr Parameter kVerbose{Kind::flag, "-v,--verbose",
                             "Add leave lists, and the leave nodes of a recovery"};
constexpr Parameter kForce{Kind::flag, "--force", "Go on even without a quorum, which may lose data"};
constexpr Parameter kSwitch{Kind::optional, "enable|disable",
                            "Instead, turn the copying of missing data on or off"};
constexpr Parameter kStore{Kind::option, "--store",
                           "Where the data lives: disk (default), or memory for scratch disks", "KIND"};
constexpr Parameter kMaxBad{Kind::option, "--max-bad",
                            "With --store memory: how many nodes may fail for good (default 1)", "N"};

constexpr Parameter kAllEpochs{Kind::flag, "--all", "On a terminal too, show every epoch"};
constexpr Parameter kLast{Kind::option, "-n,--last", "Only so many of the newest entries", "N"};

/// More would scroll the status away.
constexpr int kEpochsOnATerminal = 10;

/// None for a cluster on disk.
Result<std::optional<std::uint32_t>> max_bad_of(const Arguments& arguments) {
    const std::string store = keyword(arguments.text(kStore, "disk"));
    if (store != "disk" && store != "memory") {
        return fail(Code::invalid, "--store: {} is neither disk nor memory",
                    quoted_text(arguments.text(kStore)));
    }
    const auto max_bad = arguments.number(kMaxBad, 0, kMaxNodes - 1, 1);
    if (!max_bad) return pass_on(max_bad);
    if (store == "memory") return static_cast<std::uint32_t>(*max_bad);
    if (arguments.has(kMaxBad)) return fail(Code::invalid, "--max-bad needs --store memory");
    return std::nullopt;
}

Result<Report> format(Session& session, const Arguments& arguments) {
    auto storage = StorageOptions::parse(arguments, kCopies);
    if (!storage) return pass_on(storage);
    if (storage->empty()) storage->copies = kDefaultCopies;
    const unsigned copies = storage->wish.has_code() ? storage->wish.parity + 1 : storage->copies;
    const auto min_copies = arguments.number(kMinCopies, 1, copies, default_min_copies(copies));
    if (!min_copies) return pass_on(min_copies);

    const auto max_bad = max_bad_of(arguments);
    if (!max_bad) return pass_on(max_bad);

    pb::Format request;
    if (*max_bad) request.set_max_bad(**max_bad);
    storage->put(request);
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
    const std::string code = code_text(request.storage());
    Report report{.json = Json()
                              .set("code", code)
                              .set("nodes", done->nodes())
                              .set("zones", done->zones())
                              .set("copies", copies)
                              .set("min_copies", *min_copies)};
    report.text = arguments.has(kRaw)
                      ? fmt::format("{} {} {} {}\n", done->nodes(), done->zones(), copies, *min_copies)
                      : fmt::format("Formatted {} in {}: {}, at least {} for a write\n",
                                    counted(done->nodes(), "node", "nodes"), zones,
                                    (code.empty() ? "" : "coded " + code + ", first as ") +
                                        counted(copies, "copy", "copies"),
                                    *min_copies);
    if (done->zones() < *min_copies) {
        report.warnings.push_back(fmt::format(
            "writes will wait, since they need {} and the cluster has {}; format with a smaller -c, or "
            "start sheep in more zones with 'sheep -z ZONE'",
            counted(*min_copies, "zone", "zones"), zones));
    } else if (arguments.has(kCopies)) {
        report.warnings = warn_of_few_zones(copies, done->zones());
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
        .set("code", code_text(info.storage()))
        .set("min_copies", info.min_copies())
        .set("level", info.epochs().empty() ? 0 : std::max(info.level(), 1U))
        .set("waiting_for", Json::array_of(info.waiting_for()))
        .set("leave_nodes", Json::array_of(info.leave_nodes()))
        .set("epochs", epochs);
}

std::string info_text(const pb::ClusterInfo& info, bool verbose, int most_epochs) {
    Style style = health::worst_of(findings_of(info)) == pb::Finding::INFO ? Style::green : Style::yellow;
    if (info.status() == pb::ClusterInfo::WAITING || info.status() == pb::ClusterInfo::HALTED)
        style = Style::red;
    std::string text = fmt::format("Cluster status: {}\n", styled(info.description(), style));
    if (verbose && !info.leave_nodes().empty())
        text += fmt::format("Leave nodes: [{}]\n", joined(info.leave_nodes()));
    if (!info.epochs().empty()) text += "\nCreation time        Epoch Nodes\n";
    for (int shown = 0; const pb::EpochSummary& epoch : info.epochs()) {
        if (shown++ == most_epochs)
            return text + fmt::format("... and {} older; --all shows them\n", epoch.epoch());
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
    const int most_epochs =
        is_watched() && !arguments.has(kAllEpochs) ? kEpochsOnATerminal : info->epochs_size();
    return Report{.text = arguments.has(kRaw) ? info_raw(*info, arguments.has(kVerbose))
                                              : info_text(*info, arguments.has(kVerbose), most_epochs),
                  .json = info_json(*info),
                  .warnings = {info->warnings().begin(), info->warnings().end()}};
}

Result<Report> show_log(Session& session, const Arguments& arguments) {
    const auto last = arguments.number(kLast, 1, UINT32_MAX);
    if (!last) return pass_on(last);
    pb::LogQuery query;
    query.set_last(*last);
    const auto log = session.ask<pb::Log>(Method::cluster_log, wire::to_message(query));
    if (!log) return pass_on(log);
    Table table(arguments.has(kRaw), {{"Time"}, {"Who"}, {"What"}});
    Json entries = Json::array();
    for (const pb::Log::Entry& entry : log->entries()) {
        table.add({table.time_cell(entry.unix_seconds()), entry.who(), entry.what()});
        entries.append(Json()
                           .set("number", entry.number())
                           .set("time", entry.unix_seconds())
                           .set("who", entry.who())
                           .set("what", entry.what()));
    }
    return Report{.text = table.text(), .json = Json().set("entries", entries)};
}

Result<Report> shutdown(Session& session, const Arguments& /*arguments*/) {
    const auto stopping = session.ask<pb::Stopping>(Method::cluster_shutdown);
    if (!stopping) return pass_on(stopping);
    return session.await_stop({stopping->addresses().begin(), stopping->addresses().end()});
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
    if (arguments.has(kSwitch)) {
        if (arguments.has(kForce)) return fail(Code::invalid, "--force does not go with enable or disable");
        return change_setting(session, kRecoveryEnabled, arguments.text(kSwitch));
    }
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
                {"format",
                 "Make a cluster of the nodes present",
                 {&kCopies, &kMinCopies, &kStore, &kMaxBad, &kUnasked},
                 format},
                {"info", "Show the status and the epochs", {&kVerbose, &kAllEpochs}, info},
                health_command(),
                {"shutdown", "Stop every node cleanly", {}, shutdown},
                wait_command(),
                get_command(),
                set_command(),
                cluster_check_command(),
                {"recover",
                 "Stop waiting for absent nodes after a crash",
                 {&kSwitch, &kForce, &kUnasked},
                 recover},
                upgrade_command(),
                keygen_command(),
                rekey_command(),
                {"log", "Show who changed what, and when", {&kLast}, show_log},
            }};
}

}  // namespace sheepfold::collie

#include "safekeeping/mirror.h"

#include "commands/vdi.h"
#include "output/console.h"
#include "output/table.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/settings.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kMirroredNames{Kind::any, "NAME", "The VDIs (default: all)"};
constexpr Parameter kRoleNames{Kind::several, "NAME", "The VDIs"};
constexpr Parameter kFarAddress{Kind::option, "--to", "A sheep of the other cluster", "HOST:PORT"};
constexpr Parameter kFarKeyFile{Kind::option, "--to-key-file",
                                "That cluster's key, or that of a client with --admin there", "FILE"};
constexpr Parameter kRoundPeriod{Kind::option, "--every", "From one round to the next (default 1 min)",
                                 "TIME", true};
constexpr Parameter kOneRound{Kind::flag, "--once", "End after one round"};
constexpr Parameter kLinkBandwidth{Kind::option, "--bandwidth",
                                   "Send at most so many bytes a second, such as 50M", "SIZE", true};
constexpr Parameter kDiscard{Kind::flag, "--discard",
                             "Let the mirror replace what only this side has; that stays as a snapshot"};

constexpr std::uint64_t kDefaultRoundSeconds = 60;
/// After a round that was cut off.
constexpr std::chrono::seconds kRoundRetry(10);

Result<Report> run_round(const Session& session, const Arguments& arguments, Pacer& pacer) {
    // Anew each time, since the name may lead elsewhere and the keys may have been replaced.
    Session near = session.another();
    auto far =
        session.at(arguments.text(kFarAddress), kFarAddress.names,
                   arguments.has(kFarKeyFile) ? std::optional(arguments.text(kFarKeyFile)) : std::nullopt);
    if (!far) return pass_on(far);
    const auto mirrored = mirror_once(near, *far, arguments.texts(kMirroredNames), pacer);
    if (!mirrored) return pass_on(mirrored);
    Table table(arguments.has(kRaw), {{"Name"}, {"Point"}, {"Sent", kRight}});
    Json vdis = Json::array();
    std::uint64_t total = 0;
    for (const Mirrored::Vdi& vdi : mirrored->vdis) {
        table.add({vdi.name, vdi.tag, table.size_cell(vdi.bytes_sent)});
        vdis.append(Json().set("name", vdi.name).set("tag", vdi.tag).set("bytes_sent", vdi.bytes_sent));
        total += vdi.bytes_sent;
    }
    Report report{.text = mirrored->vdis.empty() ? "" : table.text(),
                  .json = Json().set("vdis", vdis).set("bytes_sent", total)};
    mirrored->troubles.conclude(report, "mirrored");
    return report;
}

/// A round that has gone well says nothing to a log.
void print_round(Report& report, const Arguments& arguments) {
    if (arguments.has(kJson) && report.json) {
        if (report.failure) report.json->set("error", report.failure->message);
        report.text = report.json->set("warnings", Json::array_of(report.warnings)).text();
    }
    if (arguments.has(kJson) || arguments.has(kRaw) || is_watched())
        (void)write_output(as_bytes(report.text));
    for (const std::string& warning : report.warnings) complain("warning: " + warning);
    if (report.failure) complain(report.failure->message);
}

Result<Report> run_mirror(Session& session, const Arguments& arguments) {
    if (arguments.text(kFarAddress).empty())
        return fail(Code::invalid, "name a sheep of the other cluster with --to HOST:PORT");
    const auto seconds = arguments.time(kRoundPeriod, 1, kSecondsPerYear, kDefaultRoundSeconds);
    if (!seconds) return pass_on(seconds);
    const auto bandwidth = arguments.bandwidth(kLinkBandwidth);
    if (!bandwidth) return pass_on(bandwidth);
    Pacer pacer(*bandwidth);
    const std::chrono::seconds period(*seconds);
    for (bool is_first = true;; is_first = false) {
        const auto began = std::chrono::steady_clock::now();
        auto round = run_round(session, arguments, pacer);
        // What is wrong from the start, and not with the network, needs a person.
        const bool is_hopeless = round ? round->failure && round->failure->code == Code::missing
                                       : !is_transient(round.error().code);
        if (arguments.has(kOneRound) || (is_first && is_hopeless)) return round;
        Report report = round ? std::move(*round) : Report{.failure = round.error()};
        print_round(report, arguments);
        std::this_thread::sleep_until(began + (round ? period : std::min(period, kRoundRetry)));
    }
}

Result<Report> show_mirrors(Session& session, const Arguments& arguments) {
    const auto list = session.ask<pb::MirrorList>(Method::mirror_status);
    if (!list) return pass_on(list);
    const std::vector<std::string> names = arguments.texts(kMirroredNames);
    const auto is_named = [](const pb::Mirror& mirror, const std::string& name) {
        return name == mirror.name() || name == fmt::format("@{}", mirror.id());
    };
    for (const std::string& name : names) {
        if (std::ranges::none_of(list->mirrors(),
                                 [&](const pb::Mirror& mirror) { return is_named(mirror, name); }))
            return fail(Code::missing, "no VDI named {} is mirrored", quoted_text(name));
    }
    const bool raw = arguments.has(kRaw);
    Table table(raw, {{"Name"}, {"Role"}, {"Last point"}, {"Age", kRight}, {"Went"}, {"Cluster"}});
    Json mirrors = Json::array();
    for (const pb::Mirror& mirror : list->mirrors()) {
        if (!names.empty() &&
            std::ranges::none_of(names, [&](const std::string& name) { return is_named(mirror, name); }))
            continue;
        const char* role = mirror.is_copy() ? "copy" : "primary";
        Json json = Json()
                        .set("name", mirror.name())
                        .set("id", mirror.id())
                        .set("role", role)
                        .set("peer", mirror.peer())
                        .set("tag", mirror.tag());
        if (mirror.tag().empty()) {
            table.add({mirror.name(), role, "", "", "", mirror.peer()});
        } else {
            table.add({mirror.name(), role, table.time_cell(mirror.unix_seconds()),
                       raw ? std::to_string(mirror.age()) : format_time(mirror.age()),
                       mirror.incoming() ? "from" : "to", mirror.peer()});
            json.set("time", mirror.unix_seconds())
                .set("age", mirror.age())
                .set("incoming", mirror.incoming());
        }
        mirrors.append(json);
    }
    return Report{.text = table.text(), .json = Json().set("mirrors", mirrors)};
}

template <bool IsCopy>
Result<Report> change_role(Session& session, const Arguments& arguments) {
    pb::RoleOrder order;
    order.set_is_copy(IsCopy);
    if (arguments.has(kDiscard)) order.set_discarded_tag(dated_tag("discarded"));
    Report report;
    Troubles troubles;
    Json vdis = Json::array();
    for (const std::string& name : arguments.texts(kRoleNames)) {
        order.set_name(name);
        const auto vdi = session.ask<pb::VdiInfo>(Method::mirror_role, wire::to_message(order));
        if (!vdi && (is_transient(vdi.error().code) || arguments.texts(kRoleNames).size() == 1))
            return pass_on(vdi);
        if (!vdi) {
            troubles.add(name, vdi.error());
            continue;
        }
        vdis.append(vdi_json(*vdi));
        if (arguments.has(kDiscard))
            report.text += fmt::format("{}@{}\n", vdi->name(), order.discarded_tag());
    }
    report.json->set("vdis", vdis);
    if (arguments.has(kDiscard)) report.json->set("kept_as", order.discarded_tag());
    troubles.conclude(report, IsCopy ? "demoted" : "promoted");
    return report;
}

}  // namespace

Family mirror_family() {
    return {"mirror",
            "Keep read-only copies of VDIs in another cluster",
            {
                {"run",
                 "Bring the far copies up to date, again and again",
                 {&kMirroredNames, &kFarAddress, &kFarKeyFile, &kRoundPeriod, &kOneRound, &kLinkBandwidth},
                 run_mirror},
                {"status",
                 "Show the mirrored VDIs, and how old their last points are",
                 {&kMirroredNames},
                 show_mirrors},
                {"promote",
                 "Make a copy writable, after which no mirror changes it",
                 {&kRoleNames},
                 change_role<false>},
                {"demote",
                 "Make a VDI a read-only copy, which a mirror may change",
                 {&kRoleNames, &kDiscard},
                 change_role<true>},
            }};
}

}  // namespace sheepfold::collie

// Who uses a VDI, and how much.

#include <cmath>
#include <map>
#include <thread>

#include "commands/vdi.h"
#include "output/console.h"
#include "output/table.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/units.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kUsedName{Kind::optional, "NAME", "The VDI to show (default: all that have been used)"};
constexpr Parameter kOnce{Kind::flag, "--once", "Show one second and end, as is done off a terminal"};

constexpr Duration kTopInterval = 1s;
constexpr std::size_t kTopRows = 20;

std::string describe(const pb::AttachedClient& client) {
    return fmt::format("{}{} {} through {}, since {}{}", client.protocol(),
                       client.client().empty() ? "" : " client " + client.client(),
                       client.host().empty() ? "on a Unix socket" : "at " + client.host(), client.node(),
                       local_time(client.since()), client.read_only() ? ", read-only" : "");
}

std::string describe(const pb::LockHolder& holder) {
    return holder.client().empty() ? "node " + holder.address() : "client " + holder.client();
}

Result<pb::VdiStatus> ask_status(Session& session, const std::string& name, bool with_usage) {
    pb::VdiQuery query;
    query.set_name(name);
    query.set_with_usage(with_usage);
    return session.ask<pb::VdiStatus>(Method::vdi_status, wire::to_message(query));
}

std::string status_text(const pb::VdiStatus& status) {
    const pb::VdiInfo& vdi = status.vdi();
    std::string text;
    const auto line = [&text](std::string_view title, const std::string& value) {
        text += fmt::format("{:<11}{}\n", title, value);
    };
    const auto lines = [&line](std::string_view title, const auto& items) {
        if (items.empty()) line(title, "none");
        for (const auto& item : items) line(std::exchange(title, ""), describe(item));
    };
    line("Name:", full_name(vdi));
    line("Export:", fmt::format("@{}", vdi.id()));
    line("NQN:", status.nqn());
    const std::string storage = storage_note(vdi.storage());
    const std::string copies = counted(vdi.copies(), "copy", "copies");
    line("Size:", vdi.storage().data() != 0
                      ? fmt::format("{}, {}; new writes in {}", format_size(vdi.size()), storage, copies)
                      : fmt::format("{}, in {}{}", format_size(vdi.size()), copies,
                                    storage.empty() ? "" : "; " + storage));
    line("Used:",
         fmt::format("{}; {} with its {}", format_size(vdi.used()), format_size(vdi.used_with_snapshots()),
                     counted(status.snapshots(), "snapshot", "snapshots")));
    line("Stored:", fmt::format("{} on all disks; {} with its snapshots", format_size(vdi.stored()),
                                format_size(status.stored_with_snapshots())));
    line("Room:", fmt::format("about {} more can be written", format_size(status.writable())));
    line("Protected:", vdi.is_protected() ? "yes" : "no");
    std::vector<std::string> limits;
    if (vdi.iops() != 0) limits.push_back(fmt::format("{} IOPS", vdi.iops()));
    if (vdi.bandwidth() != 0) limits.push_back(format_size(vdi.bandwidth()) + "/s");
    line("Limits:", limits.empty() ? "none" : joined(limits));
    lines("Locks:", vdi.locks());
    lines("Clients:", status.clients());
    return text;
}

std::string status_raw(const pb::VdiStatus& status) {
    const pb::VdiInfo& vdi = status.vdi();
    std::string text = fmt::format(
        "id {}\nsize {}\nused {}\nused_with_snapshots {}\nwritable {}\nprotected {:d}\niops {}\nbandwidth "
        "{}\n",
        vdi.id(), vdi.size(), vdi.used(), vdi.used_with_snapshots(), status.writable(), vdi.is_protected(),
        vdi.iops(), vdi.bandwidth());
    text += fmt::format("stored {}\nstored_with_snapshots {}\nnqn {}\n", vdi.stored(),
                        status.stored_with_snapshots(), status.nqn());
    for (const pb::LockHolder& holder : vdi.locks()) text += fmt::format("lock {}\n", describe(holder));
    for (const pb::AttachedClient& client : status.clients()) {
        text += fmt::format("client {} {} {} {}\n", client.node(), client.protocol(),
                            client.host().empty() ? "-" : client.host(),
                            client.client().empty() ? "-" : client.client());
    }
    return text;
}

Result<Report> status(Session& session, const Arguments& arguments) {
    const auto found = ask_status(session, named_vdi(arguments), true);
    if (!found) return pass_on(found);
    Json clients = Json::array();
    for (const pb::AttachedClient& client : found->clients()) {
        clients.append(Json()
                           .set("node", client.node())
                           .set("client", client.client())
                           .set("protocol", client.protocol())
                           .set("host", client.host())
                           .set("since", client.since())
                           .set("read_only", client.read_only()));
    }
    const pb::VdiInfo& vdi = found->vdi();
    return Report{.text = (arguments.has(kRaw) ? status_raw : status_text)(*found),
                  .json = vdi_json(vdi)
                              .set("nqn", found->nqn())
                              .set("clients", clients)
                              .set("stored", vdi.stored())
                              .set("stored_with_snapshots", found->stored_with_snapshots())
                              .set("used", vdi.used())
                              .set("shared", vdi.shared())
                              .set("used_with_snapshots", vdi.used_with_snapshots())
                              .set("snapshots", found->snapshots())
                              .set("writable", found->writable()),
                  .warnings = {found->warnings().begin(), found->warnings().end()}};
}

std::uint64_t mean_microseconds(const pb::Requests& requests) {
    return requests.count() == 0 ? 0 : requests.nanoseconds() / requests.count() / 1000;
}

/// Counts and bytes are divided by `seconds`.
Report activity_report(const std::vector<pb::VdiActivity>& vdis, double seconds, bool raw) {
    const auto rate = [seconds](std::uint64_t count) {
        return static_cast<std::uint64_t>(std::llround(static_cast<double>(count) / seconds));
    };
    const auto time_cell = [raw](std::uint64_t microseconds) {
        return raw ? std::to_string(microseconds)
                   : fmt::format("{:.2f} ms", static_cast<double>(microseconds) / 1000);
    };
    Table table(raw, {{"Name"},
                      {"Reads", kRight},
                      {"Writes", kRight},
                      {"Read", kRight},
                      {"Written", kRight},
                      {"Read latency", kRight},
                      {"Write latency", kRight},
                      {"Of it limited", kRight}});
    Json list = Json::array();
    for (const pb::VdiActivity& vdi : vdis) {
        const pb::Requests& reads = vdi.reads();
        const pb::Requests& writes = vdi.writes();
        const std::uint64_t throttled =
            100 * (vdi.throttled_nanoseconds() / 1000) /
            std::max<std::uint64_t>((reads.nanoseconds() + writes.nanoseconds()) / 1000, 1);
        table.add({vdi.name(), std::to_string(rate(reads.count())), std::to_string(rate(writes.count())),
                   table.size_cell(rate(reads.bytes())), table.size_cell(rate(writes.bytes())),
                   time_cell(mean_microseconds(reads)), time_cell(mean_microseconds(writes)),
                   fmt::format("{}{}", throttled, raw ? "" : "%")});
        Json entry = Json()
                         .set("name", vdi.name())
                         .set("id", vdi.id())
                         .set("reads", rate(reads.count()))
                         .set("writes", rate(writes.count()))
                         .set("bytes_read", rate(reads.bytes()))
                         .set("bytes_written", rate(writes.bytes()))
                         .set("read_latency_us", mean_microseconds(reads))
                         .set("write_latency_us", mean_microseconds(writes))
                         .set("throttled_percent", throttled);
        if (!reads.buckets().empty())
            entry.set("read_p99_us", reads.p99_nanoseconds() / 1000)
                .set("write_p99_us", writes.p99_nanoseconds() / 1000);
        list.append(entry);
    }
    return {.text = table.text(), .json = Json().set("vdis", list)};
}

Result<Report> vdi_stat(Session& session, const Arguments& arguments) {
    pb::ActivityQuery query;
    if (arguments.has(kUsedName)) query.set_name(arguments.text(kUsedName));
    const auto activity = session.ask<pb::Activity>(Method::vdi_activity, wire::to_message(query));
    if (!activity) return pass_on(activity);
    std::vector vdis(activity->vdis().begin(), activity->vdis().end());
    std::ranges::sort(vdis, {}, &pb::VdiActivity::name);
    Report report = activity_report(vdis, 1, arguments.has(kRaw));
    report.warnings.assign(activity->warnings().begin(), activity->warnings().end());
    return report;
}

/// The sum shrinks when a sheep restarts, and that second counts for nothing.
std::uint64_t growth(std::uint64_t before, std::uint64_t after) {
    return after - std::min(before, after);
}

pb::Requests growth(const pb::Requests& before, const pb::Requests& after) {
    pb::Requests more;
    more.set_count(growth(before.count(), after.count()));
    more.set_bytes(growth(before.bytes(), after.bytes()));
    more.set_nanoseconds(growth(before.nanoseconds(), after.nanoseconds()));
    return more;
}

/// The busiest first.
std::vector<pb::VdiActivity> growth(const pb::Activity& before, const pb::Activity& after) {
    std::map<std::uint64_t, pb::VdiActivity> earlier;
    for (const pb::VdiActivity& vdi : before.vdis()) earlier[vdi.id()] = vdi;
    std::vector<pb::VdiActivity> vdis;
    for (pb::VdiActivity vdi : after.vdis()) {
        const pb::VdiActivity& old = earlier[vdi.id()];
        *vdi.mutable_reads() = growth(old.reads(), vdi.reads());
        *vdi.mutable_writes() = growth(old.writes(), vdi.writes());
        vdi.set_throttled_nanoseconds(growth(old.throttled_nanoseconds(), vdi.throttled_nanoseconds()));
        if (vdi.attached() || vdi.reads().count() + vdi.writes().count() > 0) vdis.push_back(std::move(vdi));
    }
    std::ranges::stable_sort(vdis, std::greater(), [](const pb::VdiActivity& vdi) {
        return vdi.reads().count() + vdi.writes().count();
    });
    return vdis;
}

Result<Report> top(Session& session, const Arguments& arguments) {
    const bool redraws =
        is_watched() && !arguments.has(kOnce) && !arguments.has(kJson) && !arguments.has(kRaw);
    const auto clock = wire::Deadline::clock::now;
    auto before = session.ask<pb::Activity>(Method::vdi_activity);
    if (!before) return pass_on(before);
    for (wire::Deadline then = clock();;) {
        std::this_thread::sleep_until(then + kTopInterval);
        const auto after = session.ask<pb::Activity>(Method::vdi_activity);
        if (!after) return pass_on(after);
        const wire::Deadline now = clock();
        const std::chrono::duration<double> elapsed = now - std::exchange(then, now);
        // A member that has just begun to answer would seem to have done all of its work in that second.
        const bool comparable = joined(before->warnings()) == joined(after->warnings());
        std::vector<pb::VdiActivity> vdis = growth(std::exchange(*before, *after), *after);
        if (!comparable) continue;
        if (redraws) vdis.resize(std::min(vdis.size(), kTopRows));
        Report report = activity_report(vdis, elapsed.count(), arguments.has(kRaw));
        report.warnings.assign(after->warnings().begin(), after->warnings().end());
        if (!redraws) return report;
        const std::string screen =
            fmt::format("\033[H\033[JThe busiest VDIs, a second; Ctrl-C ends this\n\n{}{}\n", report.text,
                        joined(report.warnings, "\n"));
        if (auto shown = write_output(as_bytes(screen)); !shown) return pass_on(shown);
    }
}

}  // namespace

Use use_of(Session& session, const std::string& name, bool with_snapshots) {
    const auto found = ask_status(session, name, false);
    if (!found) return {};
    const pb::VdiInfo& vdi = found->vdi();
    Use use{.vdi = vdi.id()};
    if (vdi.is_protected() || !vdi.locks().empty()) {
        use.refusal = fail(Code::failed, "{} is {}ed; 'collie vdi un{}' ends that", quoted_text(name),
                           vdi.is_protected() ? "protect" : "lock", vdi.is_protected() ? "protect" : "lock")
                          .error();
    }
    if (!found->clients().empty()) use.users = fmt::format("{} is in use by:\n", quoted_text(name));
    for (const pb::AttachedClient& client : found->clients())
        use.users += fmt::format("  {}\n", describe(client));
    if (with_snapshots) {
        const auto activity = session.ask<pb::Activity>(Method::vdi_activity).value_or(pb::Activity());
        for (const pb::VdiActivity& other : activity.vdis()) {
            if (other.attached() && other.name().starts_with(full_name(vdi) + '@'))
                use.users += fmt::format("{} is in use\n", quoted_text(other.name()));
        }
    }
    for (const std::string& warning : found->warnings())
        use.users += fmt::format("It may have clients that are not known: {}\n", warning);
    return use;
}

Result<> confirm_for(Session& session, const std::string& name, const Use& use, const std::string& question) {
    if (auto agreed = confirm(use.users + question); !agreed || use.vdi == 0) return agreed;
    const auto found = ask_status(session, name, false);
    if (!found) return pass_on(found);
    if (found->vdi().id() == use.vdi) return {};
    return fail(Code::failed, "{} is the name of another VDI by now; nothing has changed", quoted_text(name));
}

Command status_command() {
    return {"status", "Show a VDI's clients, locks, limits and space", {&kVdiName, &kTag}, status};
}

Command vdi_stat_command() {
    return {
        "stat", "Show the requests and latencies of VDIs, over the whole cluster", {&kUsedName}, vdi_stat};
}

Command top_command() {
    return {"top", "Show the busiest VDIs, second by second", {&kOnce}, top};
}

}  // namespace sheepfold::collie

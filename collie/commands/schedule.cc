#include "commands/vdi.h"
#include "output/console.h"
#include "output/table.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/settings.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;

constexpr Parameter kScheduledName{Kind::optional, "NAME", "The VDI (default: show the schedules of all)"};
constexpr Parameter kPeriods{Kind::repeatable, "--every",
                             "Take a snapshot this often, such as 1h; may repeat", "TIME", true};
constexpr Parameter kKeptCounts{Kind::repeatable, "--keep",
                                "Keep the newest so many of those; one for each --every", "N"};
constexpr Parameter kOff{Kind::flag, "--off", "End its schedules, or the one of --every; the snapshots stay"};

constexpr std::array<const char*, 4> kPurposeWords{"user", "schedule", "backup", "mirror"};

const char* word_for(pb::Hold::Purpose purpose) {
    return pb::Hold::Purpose_IsValid(purpose) ? kPurposeWords.at(purpose) : "unknown";
}

Json schedule_json(const pb::Schedule& schedule) {
    return Json()
        .set("every", schedule.every())
        .set("keep", schedule.keep())
        .set("next", schedule.due())
        .set("missed", schedule.missed());
}

Report schedules_report(const pb::VdiList& list, bool raw) {
    Table table(raw, {{"Name"}, {"Every", kRight}, {"Keep", kRight}, {"Next"}});
    Json schedules = Json::array();
    for (const pb::VdiInfo& vdi : list.vdis()) {
        for (const pb::Schedule& schedule : vdi.safekeeping().schedules()) {
            table.add({vdi.name(), raw ? std::to_string(schedule.every()) : format_time(schedule.every()),
                       std::to_string(schedule.keep()), table.time_cell(schedule.due())});
            schedules.append(schedule_json(schedule).set("name", vdi.name()));
        }
    }
    return {.text = table.text(), .json = Json().set("schedules", schedules)};
}

Result<std::vector<pb::Schedule>> wanted_schedules(const Arguments& arguments) {
    const std::vector<std::string> periods = arguments.texts(kPeriods);
    const std::vector<std::string> counts = arguments.texts(kKeptCounts);
    if (!arguments.has(kScheduledName))
        return fail(Code::invalid, "name the VDI whose schedule is to change");
    if (counts.size() != (arguments.has(kOff) ? 0 : periods.size()))
        return fail(Code::invalid, "give --every TIME and --keep N in pairs, or --off without --keep");
    std::vector<pb::Schedule> schedules(std::max<std::size_t>(periods.size(), 1));
    for (std::size_t i = 0; i < periods.size(); ++i) {
        const auto every = parse_time(periods[i], 1, kSecondsPerYear);
        if (!every) return fail(Code::invalid, "--every: {}", every.error().message);
        const auto keep = counts.empty() ? 0 : parse_number(counts[i], 1, kMaxScheduledSnapshots);
        if (!keep) return fail(Code::invalid, "--keep: {}", keep.error().message);
        schedules[i].set_every(*every);
        schedules[i].set_keep(static_cast<std::uint32_t>(*keep));
    }
    return schedules;
}

Result<Report> schedule(Session& session, const Arguments& arguments) {
    const bool raw = arguments.has(kRaw);
    if (!arguments.has(kPeriods) && !arguments.has(kKeptCounts) && !arguments.has(kOff)) {
        pb::VdiQuery query;
        if (arguments.has(kScheduledName)) query.set_name(arguments.text(kScheduledName));
        const auto list = list_vdis(session, query);
        return list ? Result<Report>(schedules_report(*list, raw)) : pass_on(list);
    }
    const auto schedules = wanted_schedules(arguments);
    if (!schedules) return pass_on(schedules);
    pb::VdiList changed;
    pb::VdiInfo& last = *changed.add_vdis();
    for (const pb::Schedule& wanted : *schedules) {
        pb::ScheduleOrder order;
        order.set_name(arguments.text(kScheduledName));
        *order.mutable_schedule() = wanted;
        const auto vdi = session.ask<pb::VdiInfo>(wire::Method::vdi_schedule, wire::to_message(order));
        if (!vdi) return pass_on(vdi);
        last = *vdi;
    }
    Report report = schedules_report(changed, raw);
    if (!is_watched() || last.safekeeping().schedules().empty()) report.text.clear();
    return report;
}

}  // namespace

Json& with_safekeeping(Json& json, const pb::VdiInfo& vdi) {
    const pb::Safekeeping& safekeeping = vdi.safekeeping();
    Json items = Json::array();
    if (vdi.tag().empty()) {
        for (const pb::Schedule& schedule : safekeeping.schedules()) items.append(schedule_json(schedule));
        return json.set("schedules", items).set("mirror_copy", safekeeping.is_copy());
    }
    for (const pb::Hold& hold : safekeeping.holds())
        items.append(Json().set("by", word_for(hold.purpose())).set("uuid", hold.peer()));
    return json.set("taken_by", word_for(safekeeping.purpose()))
        .set("holds", items)
        .set("partial", safekeeping.partial());
}

Command schedule_command() {
    return {"schedule",
            "Have the cluster take snapshots of a VDI, and keep the newest",
            {&kScheduledName, &kPeriods, &kKeptCounts, &kOff},
            schedule};
}

}  // namespace sheepfold::collie

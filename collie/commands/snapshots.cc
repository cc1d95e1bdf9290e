#include "commands/vdi.h"
#include "commands/waiting.h"
#include "output/console.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kSource{Kind::required, "SRC", "The VDI that the snapshot is of"};
constexpr Parameter kTarget{Kind::required, "DST", "The new VDI's name"};
constexpr Parameter kYes{Kind::flag, "-f", "Do not ask"};

Result<Report> snapshot(Session& session, const Arguments& arguments) {
    pb::VdiChange change;
    change.set_name(arguments.text(kVdiName));
    if (arguments.has(kTag)) change.set_tag(arguments.text(kTag));
    const auto taken = session.ask<pb::VdiInfo>(Method::vdi_snapshot, wire::to_message(change));
    if (!taken) return pass_on(taken);
    return Report{.text = change.has_tag() ? "" : taken->tag() + '\n', .json = vdi_json(*taken)};
}

Result<Report> clone(Session& session, const Arguments& arguments) {
    const auto source = named_snapshot(arguments, kSource);
    if (!source) return pass_on(source);
    pb::VdiChange change;
    change.set_name(arguments.text(kTarget));
    change.set_source(source->first + '@' + source->second);
    return change_vdi(session, Method::vdi_clone, change);
}

Result<pb::VdiList> look_up(Session& session, const std::string& name, bool with_usage) {
    pb::VdiQuery query;
    query.set_name(name);
    query.set_with_usage(with_usage);
    return session.ask<pb::VdiList>(Method::vdi_list, wire::to_message(query));
}

Result<Report> rollback(Session& session, const Arguments& arguments) {
    const auto target = named_snapshot(arguments, kVdiName);
    if (!target) return pass_on(target);
    const auto& [name, tag] = *target;
    if (!arguments.has(kYes)) {
        if (const auto exists = look_up(session, name + '@' + tag, false); !exists) return pass_on(exists);
        const auto agreed =
            confirm(fmt::format("All that has been written to {} since its last snapshot will be lost, and "
                                "no guest may be using it. Go on?",
                                quoted_text(name)));
        if (!agreed) return pass_on(agreed);
    }
    pb::VdiChange change;
    change.set_name(name);
    change.set_tag(tag);
    return change_vdi(session, Method::vdi_rollback, change);
}

Result<Report> flatten(Session& session, const Arguments& arguments) {
    pb::VdiChange change;
    change.set_name(arguments.text(kVdiName));
    const auto begun = session.ask<pb::VdiInfo>(Method::vdi_flatten, wire::to_message(change));
    if (!begun) return pass_on(begun);
    const wire::Deadline deadline = arguments.has(kTimeout) ? session.deadline() : wire::Deadline::max();
    return poll_until(deadline, [&]() -> Result<Report> {
        const auto found = look_up(session, change.name(), true);
        if (!found && found.error().code == Code::unavailable && !session.client(session.deadline()))
            return fail(Code::failed, "{}; the cluster goes on flattening", found.error().message);
        if (!found) return pass_on(found);
        const auto vdi = std::ranges::find(found->vdis(), begun->id(), &pb::VdiInfo::id);
        if (vdi == found->vdis().end()) return fail(Code::missing, "the VDI has been deleted meanwhile");
        if (!vdi->moving() && vdi->inherits()) return fail(Code::failed, "the flattening has been cancelled");
        if (!vdi->moving()) return Report{.json = vdi_json(*vdi)};
        if (found->stuck().empty()) return fail(Code::retry, "the cluster goes on flattening");
        return fail(
            found->stuck(0).full() ? Code::full : Code::failed,
            "{}; the cluster goes on flattening once that is mended, unless you run 'collie vdi cancel'",
            found->stuck(0).reason());
    });
}

}  // namespace

Command snapshot_command() {
    return {"snapshot",
            "Freeze a VDI's contents as NAME@TAG; without -s, choose and print a tag",
            {&kVdiName, &kTag},
            snapshot};
}

Command clone_command() {
    return {"clone",
            "Make a VDI that starts out as a snapshot and shares its data",
            {&kSource, &kTarget, &kTag},
            clone};
}

Command rollback_command() {
    return {"rollback", "Put a VDI back to one of its snapshots", {&kVdiName, &kTag, &kYes}, rollback};
}

Command flatten_command() {
    return {"flatten", "Give a clone its own copy of what it shares with its origin", {&kVdiName}, flatten};
}

}  // namespace sheepfold::collie

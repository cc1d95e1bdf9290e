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
constexpr Parameter kNames{Kind::several, "NAME",
                           "The VDI, as NAME or NAME@TAG; several are frozen at one instant"};
constexpr Parameter kYes{Kind::flag, "-f,--force", "Do not ask"};

/// The tag may come with -s, or after any of the names.
Result<pb::SnapshotGroup> named_group(const Arguments& arguments) {
    pb::SnapshotGroup group;
    if (arguments.has(kTag)) group.set_tag(arguments.text(kTag));
    for (const std::string& typed : arguments.texts(kNames)) {
        const std::size_t at = typed.find('@', 1);
        group.add_names(typed.substr(0, at));
        if (at == std::string::npos) continue;
        if (group.has_tag() && group.tag() != typed.substr(at + 1))
            return fail(Code::invalid, "a snapshot has one tag, and not both {} and {}",
                        quoted_text(group.tag()), quoted_text(typed.substr(at + 1)));
        group.set_tag(typed.substr(at + 1));
    }
    return group;
}

Result<Report> snapshot(Session& session, const Arguments& arguments) {
    const auto group = named_group(arguments);
    if (!group) return pass_on(group);
    if (group->names_size() == 1) {
        pb::VdiChange change;
        change.set_name(group->names(0));
        if (group->has_tag()) change.set_tag(group->tag());
        const auto taken = session.ask<pb::VdiInfo>(Method::vdi_snapshot, wire::to_message(change));
        if (!taken) return pass_on(taken);
        return Report{.text = change.has_tag() ? "" : taken->tag() + '\n', .json = vdi_json(*taken)};
    }
    const auto taken = session.ask<pb::VdiList>(Method::vdi_snapshots, wire::to_message(*group));
    if (!taken) return pass_on(taken);
    std::string tag;
    Json snapshots = Json::array();
    for (const pb::VdiInfo& one : taken->vdis()) {
        tag = one.tag();
        snapshots.append(vdi_json(one));
    }
    return Report{.text = group->has_tag() ? "" : tag + '\n',
                  .json = Json().set("tag", tag).set("vdis", snapshots)};
}

Result<Report> clone(Session& session, const Arguments& arguments) {
    const auto source = named_snapshot(arguments, kSource);
    if (!source) return pass_on(source);
    const auto storage = StorageOptions::parse_for(session, arguments, true);
    if (!storage) return pass_on(storage);
    pb::VdiChange change;
    storage->put(change);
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
    const auto found = look_up(session, name + '@' + tag, false);
    if (!found) return pass_on(found);
    // The first release allowed this, so it is no error.
    std::vector<std::string> warnings;
    if (std::ranges::any_of(found->vdis(), &pb::VdiInfo::orphaned))
        warnings.push_back(
            fmt::format("{} is a snapshot of an earlier VDI of that name", quoted_text(name + '@' + tag)));
    if (!arguments.has(kYes)) {
        const Use use = is_interactive() ? use_of(session, name) : Use();
        const std::string question = fmt::format(
            "{}All that has been written to {} since its last snapshot will be lost, and no guest may be "
            "using it. Go on?",
            warnings.empty() ? "" : warnings.front() + ".\n", quoted_text(name));
        if (use.refusal) return std::unexpected(*use.refusal);
        if (const auto agreed = confirm_for(session, name, use, question); !agreed) return pass_on(agreed);
    }
    pb::VdiChange change;
    change.set_name(name);
    change.set_tag(tag);
    auto report = change_vdi(session, Method::vdi_rollback, change);
    if (report) report->warnings = std::move(warnings);
    return report;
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
            {&kNames, &kTag},
            snapshot};
}

Command clone_command() {
    return {"clone",
            "Make a VDI that starts out as a snapshot and shares its data",
            {&kSource, &kTarget, &kTag, &kVdiCopies, &kClass, &kWriteClass},
            clone};
}

Command rollback_command() {
    return {"rollback", "Put a VDI back to one of its snapshots", {&kVdiName, &kTag, &kYes}, rollback};
}

Command flatten_command() {
    return {"flatten", "Give a clone its own copy of what it shares with its origin", {&kVdiName}, flatten};
}

}  // namespace sheepfold::collie

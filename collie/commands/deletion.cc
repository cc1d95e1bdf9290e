#include "commands/vdi.h"
#include "output/console.h"
#include "output/table.h"
#include "sheepfold/base/units.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kToTrash{Kind::flag, "--trash",
                             "Keep it for the setting trash-time, so that it can come back"};
constexpr Parameter kPurge{Kind::flag, "--purge", "Take its snapshots too"};
constexpr Parameter kDoNotAsk{Kind::flag, "-f,--force", "Do not ask on a terminal"};
constexpr Parameter kOtherName{Kind::optional, "NEW", "The name to give it (default: the one it had)"};
constexpr Parameter kTrashedName{Kind::optional, "NAME",
                                 "Only what has that name, with its snapshots, or @ID (default: all)"};

Result<Report> remove(Session& session, const Arguments& arguments) {
    pb::Removal request;
    request.set_name(named_vdi(arguments));
    request.set_trash(arguments.has(kToTrash));
    request.set_purge(arguments.has(kPurge));
    // That is what "$NAME@$TAG" gives in a script that has lost its NAME.
    if (request.name().rfind('@') == 0 && !arguments.has(kDoNotAsk)) {
        return fail(Code::missing, "there is no snapshot named {}; to delete by id, give -f",
                    quoted_text(request.name()));
    }
    if (is_interactive() && !arguments.has(kDoNotAsk)) {
        const Use use = use_of(session, request.name(), request.purge());
        if (use.refusal) return std::unexpected(*use.refusal);
        const auto agreed = use.users.empty() ? Result<>()
                                              : confirm_for(session, request.name(), use,
                                                            "They will get I/O errors. Delete it?");
        if (!agreed) return pass_on(agreed);
    }
    // Without its options, a Removal is the VdiName that every sheep understands.
    const auto deleted =
        session.ask<pb::Deleted>(request.trash() || request.purge() ? Method::vdi_remove : Method::vdi_delete,
                                 wire::to_message(request));
    if (!deleted) return pass_on(deleted);
    const std::uint64_t kept = deleted->snapshots_kept();
    Report report{.json = Json()
                              .set("deleted", request.name())
                              .set("snapshots_kept", kept)
                              .set("trashed", deleted->trashed())};
    if (deleted->trashed() && is_watched())
        report.text = "It is in the trash; 'collie vdi undelete' brings it back\n";
    if (kept > 0) {
        report.warnings.push_back(fmt::format(
            "{} of {} kept{}", counted(kept, "snapshot", "snapshots"), quoted_text(request.name()),
            deleted->trashed() ? " outside the trash" : "; delete each with -s TAG to free its space"));
    }
    return report;
}

Result<Report> undelete(Session& session, const Arguments& arguments) {
    pb::VdiChange change;
    change.set_source(named_vdi(arguments));
    change.set_name(arguments.text(kOtherName));
    return change_vdi(session, Method::vdi_undelete, change);
}

Result<Report> empty_trash(Session& session, const Arguments& arguments) {
    pb::VdiQuery query;
    if (arguments.has(kTrashedName)) query.set_name(arguments.text(kTrashedName));
    const auto found = list_vdis(session, query, Method::vdi_trash);
    if (!found) return pass_on(found);
    if (is_interactive() && !arguments.has(kDoNotAsk) && !found->vdis().empty()) {
        if (const auto agreed =
                confirm(fmt::format("Delete {} for good?",
                                    counted(found->vdis().size(), "VDI or snapshot", "VDIs and snapshots")));
            !agreed)
            return pass_on(agreed);
    }
    std::uint64_t count = 0;
    for (bool more = true; more;) {
        const auto deleted = session.ask<pb::Deleted>(Method::vdi_empty_trash, wire::to_message(query));
        if (!deleted) return pass_on(deleted);
        count += deleted->count();
        more = deleted->count() > 0;
    }
    return Report{.json = Json().set("deleted", count)};
}

}  // namespace

Result<Report> list_trash(Session& session, const pb::VdiQuery& query, bool raw) {
    const auto found = list_vdis(session, query, Method::vdi_trash);
    if (!found) return pass_on(found);
    Table table(
        raw,
        {{"Name"}, {"Tag"}, {"Id", kRight}, {"Size", kRight}, {"Used", kRight}, {"Deleted"}, {"Kept until"}});
    Json vdis = Json::array();
    for (const pb::VdiInfo& vdi : found->vdis()) {
        table.add({vdi.name(), vdi.tag(), std::to_string(vdi.id()), table.size_cell(vdi.size()),
                   table.size_cell(vdi.used()), table.time_cell(vdi.trashed()),
                   table.time_cell(vdi.expires())});
        vdis.append(vdi_json(vdi)
                        .set("used", vdi.used())
                        .set("trashed", vdi.trashed())
                        .set("expires", vdi.expires()));
    }
    return Report{.text = table.text(), .json = Json().set("vdis", vdis)};
}

Command delete_command() {
    return {"delete",
            "Delete a VDI, or with -s a snapshot, and free its space",
            {&kVdiName, &kTag, &kToTrash, &kPurge, &kDoNotAsk},
            remove};
}

Command undelete_command() {
    return {
        "undelete", "Bring a VDI or snapshot back from the trash", {&kVdiName, &kOtherName, &kTag}, undelete};
}

Command empty_trash_command() {
    return {"empty-trash",
            "Free the space of what is in the trash, before its time",
            {&kTrashedName, &kDoNotAsk},
            empty_trash};
}

}  // namespace sheepfold::collie

#include "commands/vdi.h"

#include "commands/check.h"
#include "output/table.h"
#include "sheepfold/base/units.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kAnyName{Kind::optional, "NAME", "The VDI to show, with its snapshots (default: all)"};
constexpr Parameter kSize{Kind::required, "SIZE", "Bytes, or with a unit: 512M, 10G, 1.5T"};

/// QEMU rounds such a size up and then cannot write the last sector, and Linux rounds it down.
Result<Report> warn_of_odd_size(Result<Report> report, std::uint64_t size) {
    constexpr std::uint64_t kSectorBytes = 512;
    if (report && size % kSectorBytes != 0) {
        report->warnings.push_back(
            fmt::format("{} bytes are no multiple of {}, so a guest cannot write the last sector, where GPT "
                        "keeps its backup; "
                        "for a guest's disk, resize it to {}",
                        size, kSectorBytes, divide_up(size, kSectorBytes) * kSectorBytes));
    }
    return report;
}

Result<Report> create(Session& session, const Arguments& arguments) {
    const auto size = arguments.size(kSize, 1, kMaxVdiBytes);
    if (!size) return pass_on(size);
    const auto copies = arguments.number(kVdiCopies, 1, kMaxCopies);
    if (!copies) return pass_on(copies);

    pb::CreateVdi request;
    request.set_name(arguments.text(kVdiName));
    request.set_size(*size);
    request.set_copies(static_cast<std::uint32_t>(*copies));
    const auto vdi = session.ask<pb::VdiInfo>(Method::vdi_create, wire::to_message(request));
    if (!vdi) return pass_on(vdi);
    return warn_of_odd_size(Report{.json = vdi_json(*vdi)}, *size);
}

Result<Report> list(Session& session, const Arguments& arguments) {
    pb::VdiQuery request;
    if (arguments.has(kAnyName)) request.set_name(arguments.text(kAnyName));
    request.set_with_usage(true);
    const auto found = list_vdis(session, request);
    if (!found) return pass_on(found);

    Table table(arguments.has(kRaw), {{"Name"},
                                      {"Tag"},
                                      {"Id", kRight},
                                      {"Size", kRight},
                                      {"Used", kRight},
                                      {"Shared", kRight},
                                      {"Copies", kRight},
                                      {"Creation time"},
                                      {"Owner"}});
    Json vdis = Json::array();
    for (const pb::VdiInfo& vdi : found->vdis()) {
        if (arguments.has(kJson)) {
            vdis.append(vdi_json(vdi)
                            .set("used", vdi.used())
                            .set("shared", vdi.shared())
                            .set("parent", vdi.parent())
                            .set("moving", vdi.moving()));
        } else {
            table.add({vdi.name(), vdi.tag(), std::to_string(vdi.id()), table.size_cell(vdi.size()),
                       table.size_cell(vdi.used()), table.size_cell(vdi.shared()),
                       std::to_string(vdi.copies()), table.time_cell(vdi.unix_seconds()), vdi.owner()});
        }
    }
    Report report{.text = table.text(), .json = Json().set("vdis", vdis)};
    report.warnings.assign(found->warnings().begin(), found->warnings().end());
    for (const pb::Stuck& stuck : found->stuck())
        report.warnings.push_back("data cannot be moved between layers: " + stuck.reason());
    return report;
}

Result<Report> remove(Session& session, const Arguments& arguments) {
    pb::VdiName request;
    request.set_name(named_vdi(arguments));
    const auto deleted = session.ask<pb::Deleted>(Method::vdi_delete, wire::to_message(request));
    if (!deleted) return pass_on(deleted);
    const std::uint64_t kept = deleted->snapshots_kept();
    Report report{.json = Json().set("deleted", request.name()).set("snapshots_kept", kept)};
    if (kept > 0) {
        report.warnings.push_back(fmt::format("{} of {} kept; delete each with -s TAG to free its space",
                                              counted(kept, "snapshot", "snapshots"),
                                              quoted_text(request.name())));
    }
    return report;
}

Result<Report> resize(Session& session, const Arguments& arguments) {
    const auto size = arguments.size(kSize, 1, kMaxVdiBytes);
    if (!size) return pass_on(size);
    pb::VdiChange change;
    change.set_name(arguments.text(kVdiName));
    change.set_size(*size);
    return warn_of_odd_size(change_vdi(session, Method::vdi_resize, change), *size);
}

Result<Report> alter_copy(Session& session, const Arguments& arguments) {
    if (!arguments.has(kVdiCopies))
        return fail(Code::invalid, "give the new number of copies with -c COPIES");
    const auto copies = arguments.number(kVdiCopies, 1, kMaxCopies);
    if (!copies) return pass_on(copies);
    pb::VdiChange change;
    change.set_name(arguments.text(kVdiName));
    change.set_copies(static_cast<std::uint32_t>(*copies));
    return change_vdi(session, Method::vdi_alter_copy, change);
}

Result<Report> cancel(Session& session, const Arguments& arguments) {
    pb::VdiName request;
    request.set_name(arguments.text(kVdiName));
    const auto vdi = session.ask<pb::VdiInfo>(Method::vdi_cancel, wire::to_message(request));
    if (!vdi) return pass_on(vdi);
    return Report{.json = vdi_json(*vdi)};
}

}  // namespace

std::string full_name(const pb::VdiInfo& vdi) {
    return vdi.tag().empty() ? vdi.name() : vdi.name() + '@' + vdi.tag();
}

std::string named_vdi(const Arguments& arguments) {
    return arguments.text(kVdiName) + (arguments.has(kTag) ? '@' + arguments.text(kTag) : "");
}

Result<std::pair<std::string, std::string>> named_snapshot(const Arguments& arguments,
                                                           const Parameter& name) {
    const std::string typed = arguments.text(name);
    const std::size_t at = typed.find('@');
    if (arguments.has(kTag) == (at != std::string::npos))
        return fail(Code::invalid, "name one snapshot, with -s TAG or as {}@TAG", name.names);
    return std::pair(typed.substr(0, at), arguments.has(kTag) ? arguments.text(kTag) : typed.substr(at + 1));
}

Result<pb::VdiList> list_vdis(Session& session, pb::VdiQuery query) {
    query.set_paged(true);
    pb::VdiList all;
    do {
        auto page = session.ask<pb::VdiList>(Method::vdi_list, wire::to_message(query));
        if (!page) return page;
        query.set_after(page->next());
        if (!all.warnings().empty()) page->clear_warnings();
        all.MergeFrom(*page);
    } while (!query.after().empty());
    return all;
}

Json vdi_json(const pb::VdiInfo& vdi) {
    return Json()
        .set("name", vdi.name())
        .set("tag", vdi.tag())
        .set("id", vdi.id())
        .set("size", vdi.size())
        .set("copies", vdi.copies())
        .set("time", vdi.unix_seconds())
        .set("owner", vdi.owner());
}

Result<Report> change_vdi(Session& session, Method method, const pb::VdiChange& change) {
    const auto vdi = session.ask<pb::VdiInfo>(method, wire::to_message(change));
    if (!vdi) return pass_on(vdi);
    return Report{.json = vdi_json(*vdi)};
}

Result<pb::VdiInfo> open_vdi(Session& session, const std::string& name) {
    pb::OpenVdi request;
    request.set_name(name);
    return session.ask<pb::VdiInfo>(Method::vdi_open, wire::to_message(request));
}

Family vdi_family() {
    return {
        "vdi",
        "Work with virtual disk images and their snapshots",
        {
            {"create",
             "Make a VDI that reads as zeros and takes no space yet",
             {&kVdiName, &kSize, &kVdiCopies},
             create},
            {"list", "Show VDIs and snapshots", {&kAnyName}, list},
            {"delete", "Delete a VDI, or with -s a snapshot, and free its space", {&kVdiName, &kTag}, remove},
            {"resize", "Make a VDI larger", {&kVdiName, &kSize}, resize},
            read_command(),
            write_command(),
            snapshot_command(),
            clone_command(),
            rollback_command(),
            flatten_command(),
            tree_command(),
            graph_command(),
            {"alter-copy",
             "Change the number of copies of a VDI and its snapshots",
             {&kVdiName, &kVdiCopies},
             alter_copy},
            {"cancel", "End a flatten or an alter-copy, and give its space back", {&kVdiName}, cancel},
            setattr_command(),
            getattr_command(),
            backup_command(),
            restore_command(),
            vdi_check_command(),
            object_command(),
        }};
}

}  // namespace sheepfold::collie

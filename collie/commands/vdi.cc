#include "commands/vdi.h"

#include "commands/check.h"
#include "commands/mapping.h"
#include "output/console.h"
#include "output/table.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kAnyName{Kind::optional, "NAME", "The VDI to show, with its snapshots (default: all)"};
constexpr Parameter kSize{Kind::required, "SIZE", "Bytes, or with a unit: 512M, 10G, 1.5T", "", true};
constexpr Parameter kNewSize{Kind::required, "SIZE", "The new size, such as 20G, or +1G for so much more", "",
                             true};
constexpr Parameter kNewName{Kind::required, "NEW", "Its new name; for a snapshot, its new tag"};
constexpr Parameter kInTrash{Kind::flag, "--trash", "Show what is in the trash instead"};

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
    const auto storage = StorageOptions::parse_for(session, arguments);
    if (!storage) return pass_on(storage);

    pb::CreateVdi request;
    request.set_name(arguments.text(kVdiName));
    request.set_size(*size);
    storage->put(request);
    const auto vdi = session.ask<pb::VdiInfo>(Method::vdi_create, wire::to_message(request));
    if (!vdi) return pass_on(vdi);
    Report report{.json = vdi_json(*vdi),
                  .warnings = warn_of_few_zones(storage->empty() ? 0 : vdi->copies(), vdi->zones())};
    // The cluster's default is not refused, so that VDIs can be made while a zone is being replaced.
    if (const pb::Storage& kept = vdi->storage();
        kept.write_class() == kept.disk_class() && vdi->zones() < kept.data() + kept.parity())
        report.warnings.push_back(fmt::format(
            "the code {} needs {} zones, and the cluster has {}; until it has more, the data stays in copies",
            code_text(kept), kept.data() + kept.parity(), vdi->zones()));
    return warn_of_odd_size(std::move(report), *size);
}

std::string notes_on(const pb::VdiInfo& vdi) {
    std::vector<std::string> notes;
    if (std::string note = storage_note(vdi.storage()); !note.empty()) notes.push_back(std::move(note));
    if (!vdi.locks().empty()) notes.emplace_back("locked");
    if (vdi.is_protected()) notes.emplace_back("protected");
    if (vdi.iops() != 0 || vdi.bandwidth() != 0) notes.emplace_back("limited");
    if (!vdi.safekeeping().schedules().empty()) notes.emplace_back("scheduled");
    if (vdi.safekeeping().is_copy()) notes.emplace_back("mirror's copy");
    if (!vdi.safekeeping().holds().empty()) notes.emplace_back("held");
    if (vdi.orphaned()) notes.emplace_back("of a deleted VDI");
    return joined(notes);
}

Result<Report> list(Session& session, const Arguments& arguments) {
    pb::VdiQuery request;
    if (arguments.has(kAnyName)) request.set_name(arguments.text(kAnyName));
    request.set_with_usage(true);
    if (arguments.has(kInTrash)) return list_trash(session, request, arguments.has(kRaw));
    const auto found = list_vdis(session, request);
    if (!found) return pass_on(found);

    std::vector<Table::Column> columns{{"Name"},           {"Tag"},           {"Id", kRight},
                                       {"Size", kRight},   {"Used", kRight},  {"Shared", kRight},
                                       {"Copies", kRight}, {"Creation time"}, {"Owner"}};
    if (is_watched() && !arguments.has(kRaw)) columns.push_back({"Notes"});
    Table table(arguments.has(kRaw), columns);
    Json vdis = Json::array();
    for (const pb::VdiInfo& vdi : found->vdis()) {
        if (arguments.has(kJson)) {
            vdis.append(
                vdi_json(vdi)
                    .set("used", vdi.used())
                    .set("stored", vdi.stored())
                    .set("shared", vdi.shared())
                    .set("parent", vdi.parent())
                    .set("moving", vdi.moving())
                    .set("used_with_snapshots", vdi.tag().empty() ? vdi.used_with_snapshots() : vdi.used()));
        } else {
            const std::string code = arguments.has(kRaw) ? "" : code_text(vdi.storage());
            std::vector<std::string> cells{vdi.name(),
                                           vdi.tag(),
                                           std::to_string(vdi.id()),
                                           table.size_cell(vdi.size()),
                                           table.size_cell(vdi.used()),
                                           table.size_cell(vdi.shared()),
                                           code.empty() ? std::to_string(vdi.copies()) : code,
                                           table.time_cell(vdi.unix_seconds()),
                                           vdi.owner(),
                                           notes_on(vdi)};
            cells.resize(columns.size());
            table.add(std::move(cells));
        }
    }
    Report report{.text = table.text(), .json = Json().set("vdis", vdis)};
    report.warnings.assign(found->warnings().begin(), found->warnings().end());
    for (const pb::Stuck& stuck : found->stuck())
        report.warnings.push_back("data cannot be moved between layers: " + stuck.reason());
    return report;
}

Result<Report> rename(Session& session, const Arguments& arguments) {
    pb::VdiChange change;
    change.set_source(arguments.text(kVdiName));
    change.set_name(arguments.text(kNewName));
    return change_vdi(session, Method::vdi_rename, change);
}

Result<Report> resize(Session& session, const Arguments& arguments) {
    const std::string typed(trimmed(arguments.text(kNewSize)));
    const bool grows = typed.starts_with('+');
    auto size = parse_size(typed.substr(grows ? 1 : 0), 1, kMaxVdiBytes);
    if (!size) return fail(Code::invalid, "SIZE: {}", size.error().message);
    pb::VdiChange change;
    change.set_name(arguments.text(kVdiName));
    if (grows) {
        const auto vdi = open_vdi(session, change.name());
        if (!vdi) return pass_on(vdi);
        *size += vdi->size();
    }
    change.set_size(*size);
    return warn_of_odd_size(change_vdi(session, Method::vdi_resize, change), *size);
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
    // A script's empty variable must not turn a tag into an id.
    const std::string name = arguments.text(kVdiName);
    return name + (arguments.has(kTag) && !name.empty() ? '@' + arguments.text(kTag) : "");
}

Result<std::pair<std::string, std::string>> named_snapshot(const Arguments& arguments,
                                                           const Parameter& name) {
    const std::string typed = arguments.text(name);
    if (typed.empty()) return fail(Code::missing, "there is no VDI with an empty name");
    const std::size_t at = typed.find('@', 1);
    if (arguments.has(kTag) == (at != std::string::npos))
        return fail(Code::invalid, "name one snapshot, with -s TAG or as {}@TAG", name.names);
    return std::pair(typed.substr(0, at), arguments.has(kTag) ? arguments.text(kTag) : typed.substr(at + 1));
}

Result<pb::VdiList> list_vdis(Session& session, pb::VdiQuery query, Method method) {
    query.set_paged(true);
    pb::VdiList all;
    do {
        auto page = session.ask<pb::VdiList>(method, wire::to_message(query));
        if (!page) return page;
        query.set_after(page->next());
        if (!all.warnings().empty()) page->clear_warnings();
        all.MergeFrom(*page);
    } while (!query.after().empty());
    return all;
}

std::vector<std::string> warn_of_few_zones(std::uint64_t copies, std::uint64_t zones) {
    if (zones == 0 || zones >= copies) return {};
    return {fmt::format(
        "a zone holds one copy, so with {} there will be only {} of the {} copies; start sheep in more zones",
        counted(zones, "zone", "zones"), zones, copies)};
}

Json vdi_json(const pb::VdiInfo& vdi) {
    Json locks = Json::array();
    for (const pb::LockHolder& holder : vdi.locks())
        locks.append(holder.client().empty() ? Json().set("node", holder.address()).set("uuid", holder.uuid())
                                             : Json().set("client", holder.client()));
    Json json = with_storage(Json(), vdi.storage());
    return with_safekeeping(json, vdi)
        .set("name", vdi.name())
        .set("tag", vdi.tag())
        .set("id", vdi.id())
        .set("size", vdi.size())
        .set("copies", vdi.copies())
        .set("time", vdi.unix_seconds())
        .set("owner", vdi.owner())
        .set("locks", locks)
        .set("protected", vdi.is_protected())
        .set("limits", Json().set("iops", vdi.iops()).set("bandwidth", vdi.bandwidth()))
        .set("orphaned", vdi.orphaned());
}

Result<Report> change_vdi(Session& session, Method method, const google::protobuf::MessageLite& change) {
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
    return {"vdi",
            "Work with virtual disk images and their snapshots",
            {
                {"create",
                 "Make a VDI that reads as zeros and takes no space yet",
                 {&kVdiName, &kSize, &kVdiCopies, &kClass, &kWriteClass},
                 create},
                {"list", "Show VDIs and snapshots", {&kAnyName, &kInTrash}, list},
                delete_command(),
                {"resize", "Make a VDI larger", {&kVdiName, &kNewSize}, resize},
                read_command(),
                write_command(),
                map_command(),
                unmap_command(),
                showmapped_command(),
                snapshot_command(),
                schedule_command(),
                clone_command(),
                rollback_command(),
                flatten_command(),
                tree_command(),
                graph_command(),
                alter_copy_command(),
                encode_command(),
                {"cancel", "End a flatten or an alter-copy, and give its space back", {&kVdiName}, cancel},
                {"rename", "Give a VDI and its snapshots another name", {&kVdiName, &kNewName}, rename},
                undelete_command(),
                empty_trash_command(),
                protect_command(),
                unprotect_command(),
                lock_command(),
                unlock_command(),
                limit_command(),
                status_command(),
                vdi_stat_command(),
                top_command(),
                setattr_command(),
                getattr_command(),
                listattr_command(),
                backup_command(),
                restore_command(),
                vdi_check_command(),
                object_command(),
            }};
}

}  // namespace sheepfold::collie

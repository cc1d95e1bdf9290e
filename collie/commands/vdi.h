#pragma once

#include <string>
#include <vector>

#include "admin.pb.h"
#include "commands/storage.h"
#include "session.h"

/// The commands of the vdi family, and what they have in common.
namespace sheepfold::collie {

// contents.cc
Command read_command();
Command write_command();
// snapshots.cc
Command snapshot_command();
Command clone_command();
Command rollback_command();
Command flatten_command();
// tree.cc
Command tree_command();
Command graph_command();
// attributes.cc
Command setattr_command();
Command getattr_command();
Command listattr_command();
// deletion.cc
Command delete_command();
Command undelete_command();
Command empty_trash_command();
Result<Report> list_trash(Session& session, const admin::pb::VdiQuery& query, bool raw);
// controls.cc
Command lock_command();
Command unlock_command();
Command protect_command();
Command unprotect_command();
Command limit_command();
// schedule.cc
Command schedule_command();
/// Adds what schedules, backups and mirrors have to do with it.
Json& with_safekeeping(Json& json, const admin::pb::VdiInfo& vdi);
// usage.cc
Command status_command();
Command vdi_stat_command();
Command top_command();

/// For a question.
struct Use {
    /// 0 if the sheep cannot tell.
    std::uint64_t vdi = 0;
    /// Set if a lock or protection makes the question idle.
    std::optional<Error> refusal;
    /// Lines on who has it open, or may have. Empty if nobody has.
    std::string users;
};

Use use_of(Session& session, const std::string& name, bool with_snapshots = false);
/// Fails also if the name has gone to another VDI while the question stood.
Result<> confirm_for(Session& session, const std::string& name, const Use& use, const std::string& question);
// backup.cc
Command backup_command();
Command restore_command();

inline constexpr Parameter kVdiName{Parameter::Kind::required, "NAME", "The VDI's name, or @ID"};
inline constexpr Parameter kTag{Parameter::Kind::option, "-s,--snapshot", "The snapshot's tag", "TAG"};

/// NAME, or NAME@TAG.
std::string full_name(const admin::pb::VdiInfo& vdi);
/// The same, of what the user typed.
std::string named_vdi(const Arguments& arguments);
/// For a command that needs a snapshot, given with -s or as NAME@TAG.
Result<std::pair<std::string, std::string>> named_snapshot(const Arguments& arguments, const Parameter& name);

/// Page after page.
Result<admin::pb::VdiList> list_vdis(Session& session, admin::pb::VdiQuery query = {},
                                     wire::Method method = wire::Method::vdi_list);
Json vdi_json(const admin::pb::VdiInfo& vdi);
/// For the requests that answer with a VdiInfo.
Result<Report> change_vdi(Session& session, wire::Method method, const google::protobuf::MessageLite& change);
/// Nothing if there is a zone for each copy, or the sheep has not said.
std::vector<std::string> warn_of_few_zones(std::uint64_t copies, std::uint64_t zones);
/// Makes it the session's open VDI.
Result<admin::pb::VdiInfo> open_vdi(Session& session, const std::string& name);

}  // namespace sheepfold::collie

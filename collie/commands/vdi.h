#pragma once

#include <string>
#include <vector>

#include "admin.pb.h"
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
// backup.cc
Command backup_command();
Command restore_command();

inline constexpr Parameter kVdiName{Parameter::Kind::required, "NAME", "The VDI's name"};
inline constexpr Parameter kTag{Parameter::Kind::option, "-s,--snapshot", "The snapshot's tag", "TAG"};
inline constexpr Parameter kVdiCopies{Parameter::Kind::option, "-c,--copies", "Copies of each object",
                                      "COPIES"};

/// NAME, or NAME@TAG.
std::string full_name(const admin::pb::VdiInfo& vdi);
/// The same, of what the user typed.
std::string named_vdi(const Arguments& arguments);
/// For a command that needs a snapshot, given with -s or as NAME@TAG.
Result<std::pair<std::string, std::string>> named_snapshot(const Arguments& arguments, const Parameter& name);

/// Page after page.
Result<admin::pb::VdiList> list_vdis(Session& session, admin::pb::VdiQuery query = {});
Json vdi_json(const admin::pb::VdiInfo& vdi);
/// For the requests that answer with a VdiInfo.
Result<Report> change_vdi(Session& session, wire::Method method, const admin::pb::VdiChange& change);
/// Makes it the session's open VDI.
Result<admin::pb::VdiInfo> open_vdi(Session& session, const std::string& name);

}  // namespace sheepfold::collie

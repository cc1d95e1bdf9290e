#pragma once

#include "api/context.h"
#include "api/management.h"
#include "control/catalog/layers.h"

/// What the calls of management.h have in common.
namespace sheepfold::api {

/// In Unix seconds. Later times do not fit the catalog.
inline constexpr std::int64_t kLatestTime = 1LL << 40U;

// cluster_requests.cc
/// Waits a little for a view change to end, so that an answer seldom shows one.
Task<> outlast_view_change(Context& context);
/// Applies an event that may end this node, once the reply has had the time to leave.
Task<> act_after_reply(Context& context, std::function<void(membership::Membership&)> event);

// vdi_requests.cc
/// Takes the VDI over, and pauses its I/O for the change. `make_action` runs on the VDI's thread.
Task<Result<>> change_at_rest(Context& context, VdiId vdi, const volume::Ownership::ActionMaker& make_action,
                              const Caller& caller);
/// What the change would come to at this moment, so that one which fails need not disturb a guest.
Result<catalog::Catalog> rehearse(const catalog::Catalog& catalog, VdiId vdi,
                                  const volume::Ownership::ActionMaker& make_action);
Task<Result<catalog::Vdi>> find_writable(Context& context, const std::string& name);
Task<Result<pb::VdiInfo>> change_and_describe(Context& context, catalog::Action action,
                                              const std::string& name, const Caller& caller);

// activity_requests.cc
/// Of all members that answer. With a VDI, only its figures, and its clients.
Task<pb::Activity> gather_activity(Context& context, VdiId vdi, bool with_history = false);

// open_vdi.cc
/// Whether nothing has been written to the VDI since the snapshot.
Task<Result<bool>> is_unwritten(Context& context, VdiId vdi, VdiId snapshot);

// safekeeping_requests.cc
pb::Safekeeping describe_safekeeping(const catalog::Safekeeping& safekeeping);
Result<catalog::Hold> hold_from(const pb::Hold& hold);

// node_requests.cc
Task<pb::NodeUsage> describe_node(Context& context);
Result<Member> find_node(const membership::State& state, const pb::NodeRef& node);

// vdi_listing.cc
/// As all members report it, after a checkpoint.
struct LayerUsage {
    Instant asked_at = now();
    catalog::BlockCounts blocks;
    /// With all copies and fragments.
    catalog::BlockCounts stored;
    std::vector<pb::Stuck> stuck;
    std::vector<std::string> warnings;
};
Task<LayerUsage> gather_layer_usage(Context& context);
Task<> list_stuck_work(Context& context, google::protobuf::RepeatedPtrField<pb::Stuck>& into);
std::set<LayerId> layers_of(const catalog::Catalog& catalog, const std::vector<const catalog::Vdi*>& vdis);
pb::VdiInfo info_of(const Context& context, const catalog::Vdi& vdi);
/// The VdiInfo of a VDI or snapshot.
Result<pb::VdiInfo> describe_vdi(const Context& context, const std::string& name);
Result<pb::VdiInfo> describe_vdi(const Context& context, VdiId vdi);
/// Blocks of one copy, in the layers that it and its own snapshots have written.
std::uint64_t blocks_with_snapshots(const catalog::Catalog& catalog, const catalog::Vdi& vdi,
                                    const catalog::BlockCounts& blocks);

}  // namespace sheepfold::api

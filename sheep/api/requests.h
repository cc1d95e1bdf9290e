#pragma once

#include "api/context.h"
#include "control/catalog/layers.h"

/// One function for each request of collie; wire/method.h gives their replies.
namespace sheepfold::api {

// cluster_requests.cc
Task<wire::Reply> cluster_info(Context& context, const pb::Nothing& request);
Task<wire::Reply> cluster_format(Context& context, const pb::Format& request);
Task<wire::Reply> cluster_shutdown(Context& context, const pb::Nothing& request);
Task<wire::Reply> cluster_settings(Context& context, const pb::Settings& request);
Task<wire::Reply> cluster_recover(Context& context, const pb::Recover& request);
/// Waits a little for a view change to end, so that an answer seldom shows one.
Task<> outlast_view_change(Context& context);
/// Applies an event that may end this node, once the reply has had the time to leave.
Task<> act_after_reply(Context& context, std::function<void(membership::Membership&)> event);

// upgrade_request.cc
Task<wire::Reply> cluster_upgrade(Context& context, const pb::Upgrade& request);

// lost_ranges.cc
Task<wire::Reply> lost_ranges(Context& context, const pb::LostQuery& request);
/// Bad blocks give EIO too, once a holder has found that they have no good copy.
enum class BadBlocks : std::uint8_t { included, left_out };
/// Code::retry while a shard that it has to look into does not serve.
Task<Result<pb::LostRanges>> find_lost_ranges(Context& context, const pb::LostQuery& query, BadBlocks bad);

// health_request.cc
Task<wire::Reply> cluster_health(Context& context, const pb::HealthQuery& request);

// check_requests.cc
Task<wire::Reply> cluster_check(Context& context, const pb::Check& request);
Task<wire::Reply> cluster_object(Context& context, const pb::ObjectQuery& request);

// node_requests.cc
Task<wire::Reply> node_stat(Context& context, const pb::Nothing& request);
Task<wire::Reply> node_drain(Context& context, const pb::Drain& request);
Task<wire::Reply> node_usage(Context& context, const pb::UsageQuery& request);
Task<wire::Reply> node_kill(Context& context, const pb::NodeRef& request);
Task<wire::Reply> node_lost(Context& context, const pb::NodeRef& request);

// vdi_requests.cc
Task<wire::Reply> vdi_create(Context& context, const pb::CreateVdi& request);
Task<wire::Reply> vdi_delete(Context& context, const pb::VdiName& request);
Task<wire::Reply> vdi_snapshot(Context& context, const pb::VdiChange& request);
Task<wire::Reply> vdi_rollback(Context& context, const pb::VdiChange& request);
Task<wire::Reply> vdi_clone(Context& context, const pb::VdiChange& request);
Task<wire::Reply> vdi_resize(Context& context, const pb::VdiChange& request);
Task<wire::Reply> vdi_flatten(Context& context, const pb::VdiChange& request);
Task<wire::Reply> vdi_alter_copy(Context& context, const pb::VdiChange& request);
Task<wire::Reply> vdi_cancel(Context& context, const pb::VdiName& request);
Task<wire::Reply> vdi_setattr(Context& context, const pb::Attribute& request);
Task<wire::Reply> vdi_getattr(Context& context, const pb::Attribute& request);
/// Takes the VDI over, and pauses its I/O for the change.
Task<Result<>> change_at_rest(Context& context, VdiId vdi, const volume::Ownership::ActionMaker& make_action);

// vdi_listing.cc
Task<wire::Reply> vdi_list(Context& context, const pb::VdiQuery& request);
Task<wire::Reply> vdi_usage(Context& context, const pb::Nothing& request);
/// As all members report it, after a checkpoint.
struct LayerUsage {
    Instant asked_at = now();
    catalog::BlockCounts blocks;
    std::vector<pb::Stuck> stuck;
    std::vector<std::string> warnings;
};
Task<LayerUsage> gather_layer_usage(Context& context);
void list_stuck_work(Context& context, google::protobuf::RepeatedPtrField<pb::Stuck>& into);
pb::VdiInfo info_of(const Context& context, const catalog::Vdi& vdi);
/// The VdiInfo of a VDI or snapshot.
wire::Reply describe_vdi(const Context& context, const std::string& name);

}  // namespace sheepfold::api

#pragma once

#include "admin.pb.h"
#include "sheepfold/async/task.h"
#include "sheepfold/base/error.h"

/// The management service: all that can be asked of a node or ordered through it, on its control thread. Its
/// callers are collie's connections (session.h), the metrics and the status page. admin.proto describes the
/// types.
namespace sheepfold::api {

namespace pb = admin::pb;
struct Context;

Task<Result<pb::ClusterInfo>> cluster_info(Context& context, const pb::Nothing& request);
Task<Result<pb::Formatted>> cluster_format(Context& context, const pb::Format& request);
Task<Result<pb::Stopping>> cluster_shutdown(Context& context, const pb::Nothing& request);
Task<Result<pb::Settings>> cluster_settings(Context& context, const pb::Settings& request);
Task<Result<pb::Recovery>> cluster_recover(Context& context, const pb::Recover& request);
Task<Result<pb::Upgraded>> cluster_upgrade(Context& context, const pb::Upgrade& request);
/// Code::retry while a shard that it has to look into does not serve.
Task<Result<pb::LostRanges>> lost_ranges(Context& context, const pb::LostQuery& request);
Task<Result<pb::Health>> cluster_health(Context& context, const pb::HealthQuery& request);
Task<Result<pb::Checked>> cluster_check(Context& context, const pb::Check& request);
Task<Result<pb::ObjectCopies>> cluster_object(Context& context, const pb::ObjectQuery& request);

Task<Result<pb::NodeUsage>> node_stat(Context& context, const pb::Nothing& request);
Task<Result<pb::Nothing>> node_drain(Context& context, const pb::Drain& request);
Task<Result<pb::Usage>> node_usage(Context& context, const pb::UsageQuery& request);
Task<Result<pb::Stopping>> node_kill(Context& context, const pb::NodeRef& request);
Task<Result<pb::Warnings>> node_lost(Context& context, const pb::NodeRef& request);

Task<Result<pb::Nothing>> disk_plug(Context& context, const pb::DiskRef& request);
Task<Result<pb::Disk>> disk_unplug(Context& context, const pb::DiskRef& request);
Task<Result<pb::Nothing>> disk_lost(Context& context, const pb::DiskRef& request);

Task<Result<pb::VdiInfo>> vdi_create(Context& context, const pb::CreateVdi& request);
Task<Result<pb::Deleted>> vdi_delete(Context& context, const pb::VdiName& request);
Task<Result<pb::VdiInfo>> vdi_snapshot(Context& context, const pb::VdiChange& request);
Task<Result<pb::VdiInfo>> vdi_rollback(Context& context, const pb::VdiChange& request);
Task<Result<pb::VdiInfo>> vdi_clone(Context& context, const pb::VdiChange& request);
Task<Result<pb::VdiInfo>> vdi_resize(Context& context, const pb::VdiChange& request);
Task<Result<pb::VdiInfo>> vdi_flatten(Context& context, const pb::VdiChange& request);
Task<Result<pb::VdiInfo>> vdi_alter_copy(Context& context, const pb::VdiChange& request);
Task<Result<pb::VdiInfo>> vdi_cancel(Context& context, const pb::VdiName& request);
Task<Result<pb::Nothing>> vdi_setattr(Context& context, const pb::Attribute& request);
Task<Result<pb::Attribute>> vdi_getattr(Context& context, const pb::Attribute& request);
Task<Result<pb::VdiList>> vdi_list(Context& context, const pb::VdiQuery& request);
Task<Result<pb::LayerUsage>> vdi_usage(Context& context, const pb::Nothing& request);

}  // namespace sheepfold::api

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

/// Who is asking. The calls that take one note their changes in the log, or show only what it may see;
/// whether it may make the call at all is for rights.h to say.
struct Caller {
    /// The named client whose key it has shown. Empty if it has every right.
    std::string client;
    std::string host;
    /// As it says itself.
    std::string user;
};

Task<Result<pb::ClusterInfo>> cluster_info(Context& context, const pb::Nothing& request);
Task<Result<pb::Formatted>> cluster_format(Context& context, const pb::Format& request, const Caller& caller);
Task<Result<pb::Stopping>> cluster_shutdown(Context& context, const pb::Nothing& request,
                                            const Caller& caller);
Task<Result<pb::Settings>> cluster_settings(Context& context, const pb::Settings& request,
                                            const Caller& caller);
Task<Result<pb::Recovery>> cluster_recover(Context& context, const pb::Recover& request,
                                           const Caller& caller);
Task<Result<pb::Upgraded>> cluster_upgrade(Context& context, const pb::Upgrade& request,
                                           const Caller& caller);
/// Code::retry while a shard that it has to look into does not serve.
Task<Result<pb::LostRanges>> lost_ranges(Context& context, const pb::LostQuery& query);
Task<Result<pb::Health>> cluster_health(Context& context, const pb::HealthQuery& request);
Task<Result<pb::Checked>> cluster_check(Context& context, const pb::Check& request);
Task<Result<pb::ObjectCopies>> cluster_object(Context& context, const pb::ObjectQuery& request);

Task<Result<pb::Log>> cluster_log(Context& context, const pb::LogQuery& request);
Task<Result<pb::Warnings>> cluster_rekey(Context& context, const pb::Rekey& request, const Caller& caller);

Task<Result<pb::Nothing>> client_add(Context& context, const pb::Client& request, const Caller& caller);
Task<Result<pb::Nothing>> client_remove(Context& context, const pb::Client& request, const Caller& caller);
Task<Result<pb::ClientList>> client_list(Context& context, const pb::Nothing& request);

Task<Result<pb::Warnings>> node_ok_to_stop(Context& context, const pb::NodeRefs& request);
Task<Result<pb::Warnings>> node_maintenance(Context& context, const pb::Maintenance& request,
                                            const Caller& caller);
Task<Result<pb::NodeUsage>> node_stat(Context& context, const pb::Nothing& request);
Task<Result<pb::Nothing>> node_drain(Context& context, const pb::Drain& request, const Caller& caller);
Task<Result<pb::Usage>> node_usage(Context& context, const pb::UsageQuery& request);
Task<Result<pb::Stopping>> node_kill(Context& context, const pb::NodeRef& request, const Caller& caller);
Task<Result<pb::Warnings>> node_lost(Context& context, const pb::NodeRef& request, const Caller& caller);

Task<Result<pb::Nothing>> disk_plug(Context& context, const pb::DiskRef& request, const Caller& caller);
Task<Result<pb::Disk>> disk_unplug(Context& context, const pb::DiskRef& request, const Caller& caller);
Task<Result<pb::Nothing>> disk_lost(Context& context, const pb::DiskRef& request, const Caller& caller);

Task<Result<pb::VdiInfo>> vdi_create(Context& context, const pb::CreateVdi& request, const Caller& caller);
Task<Result<pb::Deleted>> vdi_delete(Context& context, const pb::VdiName& request, const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_snapshot(Context& context, const pb::VdiChange& request, const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_rollback(Context& context, const pb::VdiChange& request, const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_clone(Context& context, const pb::VdiChange& request, const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_resize(Context& context, const pb::VdiChange& request, const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_flatten(Context& context, const pb::VdiChange& request, const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_alter_copy(Context& context, const pb::VdiChange& request,
                                         const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_cancel(Context& context, const pb::VdiName& request, const Caller& caller);
Task<Result<pb::Encoding>> vdi_encode(Context& context, const pb::EncodeQuery& request);
Task<Result<pb::Nothing>> encode_due(Context& context, const pb::DueObjects& request);
Task<Result<pb::Nothing>> vdi_setattr(Context& context, const pb::Attribute& request, const Caller& caller);
Task<Result<pb::Attribute>> vdi_getattr(Context& context, const pb::Attribute& request);
Task<Result<pb::VdiList>> vdi_list(Context& context, const pb::VdiQuery& request, const Caller& caller);
Task<Result<pb::LayerUsage>> vdi_usage(Context& context, const pb::Nothing& request);

Task<Result<pb::AttributeList>> vdi_listattr(Context& context, const pb::VdiName& request);
Task<Result<pb::VdiList>> vdi_snapshots(Context& context, const pb::SnapshotGroup& request,
                                        const Caller& caller);

Task<Result<pb::Deleted>> vdi_remove(Context& context, const pb::Removal& request, const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_undelete(Context& context, const pb::VdiChange& request, const Caller& caller);
Task<Result<pb::VdiList>> vdi_trash(Context& context, const pb::VdiQuery& request, const Caller& caller);
Task<Result<pb::Deleted>> vdi_empty_trash(Context& context, const pb::VdiQuery& request,
                                          const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_rename(Context& context, const pb::VdiChange& request, const Caller& caller);

Task<Result<pb::VdiInfo>> vdi_lock(Context& context, const pb::LockOrder& request, const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_protect(Context& context, const pb::Protection& request, const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_limit(Context& context, const pb::LimitOrder& request, const Caller& caller);
Task<Result<pb::VdiStatus>> vdi_status(Context& context, const pb::VdiQuery& request);
Task<Result<pb::Activity>> vdi_activity(Context& context, const pb::ActivityQuery& request,
                                        const Caller& caller);
Task<Result<pb::VdiInfo>> vdi_schedule(Context& context, const pb::ScheduleOrder& request,
                                       const Caller& caller);
Task<Result<pb::Nothing>> vdi_hold(Context& context, const pb::HoldOrder& request, const Caller& caller);
Task<Result<pb::VdiInfo>> import_arrive(Context& context, const pb::Arrival& request, const Caller& caller);
Task<Result<pb::VdiInfo>> mirror_role(Context& context, const pb::RoleOrder& request, const Caller& caller);
Task<Result<pb::MirrorList>> mirror_status(Context& context, const pb::Nothing& request,
                                           const Caller& caller);
/// Those that take the most space with their snapshots, the largest first, as of half a minute ago at most.
Task<Result<pb::VdiList>> vdi_largest(Context& context, std::size_t count);

}  // namespace sheepfold::api

#include "api/rights.h"

#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

using wire::Method;

/// What a request takes of a client.
struct Demand {
    bool changes = false;
    bool needs_admin = false;
    /// It concerns more than some VDIs.
    bool is_cluster_wide = false;
    /// The VDIs and snapshots that the client must see.
    std::vector<std::string> names;
};

Demand to_read(std::vector<std::string> names = {}) {
    return {.names = std::move(names)};
}

Demand to_manage(std::vector<std::string> names) {
    return {.changes = true, .needs_admin = true, .names = std::move(names)};
}

Demand of_the_cluster(bool changes) {
    return {.changes = changes, .needs_admin = true, .is_cluster_wide = true};
}

/// One that is malformed is refused when it is served.
template <typename Proto>
Proto fields_of(const wire::Message& request) {
    return wire::parse<Proto>(request.head).value_or(Proto());
}

template <typename Query>
Demand to_query(const wire::Message& request) {
    const auto query = fields_of<Query>(request);
    return query.has_name() ? to_read({query.name()}) : to_read();
}

/// After a rename or undelete. A snapshot changes only its tag.
std::string name_to_be(const catalog::Catalog& catalog, Method method, const pb::VdiChange& change) {
    if (change.name().empty()) return change.source();
    std::vector<const catalog::Vdi*> found = catalog.find_trashed(change.source());
    if (method == Method::vdi_rename) found = {catalog.find(change.source()).value_or(nullptr)};
    if (found.empty() || found.front() == nullptr || !found.front()->is_snapshot()) return change.name();
    return found.front()->name + '@' + change.name().substr(change.name().find('@') + 1);
}

/// By their ids, of which 0 is none. One that is gone has no name to check, and nothing can be done to it.
Demand to_manage_ids(const catalog::Catalog& catalog, const std::vector<std::uint64_t>& ids,
                     std::vector<std::string> names = {}) {
    for (const std::uint64_t id : ids) {
        if (id >= catalog.next_id || catalog.find(VdiId(id)) != nullptr)
            names.push_back(fmt::format("@{}", id));
    }
    return to_manage(std::move(names));
}

std::optional<Demand> demand_of_safekeeping(const catalog::Catalog& catalog, Method method,
                                            const wire::Message& request) {
    switch (method) {
        case Method::mirror_status: return to_read();
        case Method::vdi_schedule: return to_manage({fields_of<pb::ScheduleOrder>(request).name()});
        case Method::mirror_role: return to_manage({fields_of<pb::RoleOrder>(request).name()});
        case Method::import_progress:
        case Method::import_end: return to_manage({});
        case Method::import_begin: {
            const auto import = fields_of<pb::Import>(request);
            return to_manage_ids(catalog, {import.base(), import.kin()}, {import.snapshot().name()});
        }
        case Method::import_arrive: {
            const auto arrival = fields_of<pb::Arrival>(request);
            const catalog::Vdi* snapshot = catalog.find(VdiId(arrival.snapshot()));
            Demand demand = to_manage_ids(catalog, {arrival.snapshot(), arrival.copy(), arrival.follows()});
            if (snapshot != nullptr) demand.names.push_back(snapshot->name);
            return demand;
        }
        case Method::vdi_hold: {
            const auto order = fields_of<pb::HoldOrder>(request);
            return to_manage_ids(catalog, {order.snapshots().begin(), order.snapshots().end()});
        }
        default: return std::nullopt;
    }
}

std::optional<Demand> demand_of_vdi_change(const catalog::Catalog& catalog, Method method,
                                           const wire::Message& request) {
    switch (method) {
        case Method::vdi_create: return to_manage({fields_of<pb::CreateVdi>(request).name()});
        case Method::vdi_delete:
        case Method::vdi_cancel: return to_manage({fields_of<pb::VdiName>(request).name()});
        case Method::vdi_encode: return to_manage({fields_of<pb::EncodeQuery>(request).name()});
        case Method::vdi_remove: return to_manage({fields_of<pb::Removal>(request).name()});
        case Method::vdi_setattr: return to_manage({fields_of<pb::Attribute>(request).name()});
        case Method::vdi_protect: return to_manage({fields_of<pb::Protection>(request).name()});
        case Method::vdi_limit: return to_manage({fields_of<pb::LimitOrder>(request).name()});
        case Method::vdi_stage: return to_manage({fields_of<pb::Restore>(request).name()});
        // These reach only what has been staged, or what the client sees.
        case Method::vdi_publish:
        case Method::vdi_empty_trash: return to_manage({});
        case Method::vdi_snapshot:
        case Method::vdi_rollback:
        case Method::vdi_resize:
        case Method::vdi_flatten:
        case Method::vdi_alter_copy: return to_manage({fields_of<pb::VdiChange>(request).name()});
        case Method::vdi_clone:
        case Method::vdi_rename:
        case Method::vdi_undelete: {
            const auto change = fields_of<pb::VdiChange>(request);
            return to_manage({change.source(), method == Method::vdi_clone
                                                   ? change.name()
                                                   : name_to_be(catalog, method, change)});
        }
        case Method::vdi_snapshots: {
            const auto group = fields_of<pb::SnapshotGroup>(request);
            return to_manage({group.names().begin(), group.names().end()});
        }
        default: return demand_of_safekeeping(catalog, method, request);
    }
}

/// None for what takes the cluster's key.
std::optional<Demand> demand_of(const catalog::Catalog& catalog, const std::string& client, Method method,
                                const wire::Message& request) {
    switch (method) {
        case Method::introduce:
        case Method::cluster_info:
        case Method::vdi_read:
        case Method::vdi_trash: return to_read();
        case Method::vdi_write:
        case Method::vdi_zero: return Demand{.changes = true};
        case Method::vdi_open: return to_read({fields_of<pb::OpenVdi>(request).name()});
        case Method::vdi_getattr: return to_read({fields_of<pb::Attribute>(request).name()});
        case Method::vdi_listattr: return to_read({fields_of<pb::VdiName>(request).name()});
        case Method::vdi_list: return to_query<pb::VdiQuery>(request);
        case Method::vdi_status: return to_read({fields_of<pb::VdiQuery>(request).name()});
        case Method::vdi_activity: return to_query<pb::ActivityQuery>(request);
        case Method::vdi_map: {
            const std::uint64_t since = fields_of<pb::MapQuery>(request).since();
            return since == 0 ? to_read() : to_read({fmt::format("@{}", since)});
        }
        case Method::lost_ranges:
            return fields_of<pb::LostQuery>(request).has_name() ? to_query<pb::LostQuery>(request)
                                                                : of_the_cluster(false);
        case Method::vdi_lock: {
            const auto order = fields_of<pb::LockOrder>(request);
            // One that could join the holders could undo its fence.
            const bool is_for_itself =
                !order.force() && !order.shared() && (order.client().empty() || order.client() == client);
            return Demand{.changes = true, .needs_admin = !is_for_itself, .names = {order.name()}};
        }
        case Method::cluster_settings:
            return of_the_cluster(!fields_of<pb::Settings>(request).settings().empty());
        case Method::cluster_check: return of_the_cluster(!fields_of<pb::Check>(request).dry_run());
        case Method::cluster_health:
        case Method::cluster_object:
        case Method::cluster_log:
        case Method::client_list:
        case Method::node_stat:
        case Method::node_usage:
        case Method::node_ok_to_stop: return of_the_cluster(false);
        case Method::cluster_format:
        case Method::cluster_shutdown:
        case Method::cluster_recover:
        case Method::cluster_upgrade:
        case Method::client_add:
        case Method::client_remove:
        case Method::node_drain:
        case Method::node_kill:
        case Method::node_lost:
        case Method::node_maintenance:
        case Method::disk_plug:
        case Method::disk_unplug:
        case Method::disk_lost: return of_the_cluster(true);
        default: return demand_of_vdi_change(catalog, method, request);
    }
}

}  // namespace

Result<> check_rights(const catalog::Catalog& catalog, const std::string& client, Method method,
                      const wire::Message& request) {
    const auto refuse = [&client](std::string_view reason) {
        return fail(Code::denied, "the client {} {}", quoted_text(client), reason);
    };
    const auto* found = catalog.clients.find(client);
    if (found == nullptr) return refuse("has been removed");
    const catalog::Client& rights = **found;
    const std::optional<Demand> demand = demand_of(catalog, client, method, request);
    if (!demand) return refuse("may not do this; it takes the cluster's key");
    if (demand->changes && rights.read_only) return refuse("may only read");
    if (demand->needs_admin && !rights.admin) return refuse("may not do this; it takes --admin");
    if (demand->is_cluster_wide && !rights.patterns.empty()) return refuse("is limited to some VDIs");
    for (const std::string& name : demand->names) {
        if (auto visible = catalog.check_visible(client, name); !visible) return visible;
    }
    return {};
}

}  // namespace sheepfold::api

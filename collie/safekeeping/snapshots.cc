#include "safekeeping/snapshots.h"

#include <fmt/chrono.h>

#include "sheepfold/base/units.h"
#include "sheepfold/cluster/level.h"
#include "sheepfold/io/random.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using wire::Method;

Result<pb::VdiList> snapshot_together(Session& session, std::span<const VdiInfo* const> vdis,
                                      const Keeper& keeper, const std::string& tag) {
    pb::SnapshotGroup group;
    for (const VdiInfo* vdi : vdis) group.add_names(by_id(*vdi));
    group.set_tag(tag);
    *group.mutable_hold() = keeper.hold(Hold::PENDING);
    auto taken = session.ask<pb::VdiList>(Method::vdi_snapshots, wire::to_message(group));
    if (taken && taken->vdis_size() != group.names_size())
        return fail(Code::corrupt, "the sheep's list is malformed");
    return taken;
}

}  // namespace

Hold Keeper::hold(Hold::State state) const {
    Hold hold;
    hold.set_purpose(purpose);
    hold.set_peer(peer);
    hold.set_state(state);
    return hold;
}

std::optional<Hold::State> Keeper::state_of(const VdiInfo& snapshot) const {
    for (const Hold& hold : snapshot.safekeeping().holds()) {
        if (hold.purpose() == purpose && hold.peer() == peer) return hold.state();
    }
    return std::nullopt;
}

std::string dated_tag(std::string_view word) {
    return fmt::format("{}-{:%Y%m%d-%H%M%S}-{:04x}", word, fmt::gmtime(std::time(nullptr)),
                       SystemRandom().next() & 0xffffU);
}

Result<pb::ClusterInfo> ask_cluster(Session& session) {
    auto info = session.ask<pb::ClusterInfo>(Method::cluster_info);
    if (!info) return info;
    if (info->status() != pb::ClusterInfo::RUNNING && !info->serves())
        return fail(Code::unavailable, "the cluster does not serve: {}", info->description());
    if (info->level() >= kLevel2.value) return info;
    return fail(Code::failed,
                "this needs level 2; once every node runs the new version, run 'collie cluster upgrade'");
}

bool concerns_all(Session& session, const Error& error) {
    if (!is_transient(error.code)) return false;
    const auto info = ask_cluster(session);
    return !info || info->status() != pb::ClusterInfo::WAITING;
}

Result<std::vector<Result<VdiInfo>>> take_snapshots(Session& session, const Inventory::Images& vdis,
                                                    const Keeper& keeper, const std::string& tag) {
    std::vector<Result<VdiInfo>> snapshots;
    while (snapshots.size() < vdis.size()) {
        const auto group = std::span(vdis).subspan(
            snapshots.size(), std::min(kMaxSnapshotsAtOnce, vdis.size() - snapshots.size()));
        const auto together = snapshot_together(session, group, keeper, tag);
        if (together) {
            snapshots.insert(snapshots.end(), together->vdis().begin(), together->vdis().end());
            continue;
        }
        if (together.error().code == Code::denied) return pass_on(together);
        // One that cannot come to rest must not cost the others their snapshots.
        for (const VdiInfo* const& vdi : group) {
            if (const auto serves = ask_cluster(session); !serves) return pass_on(serves);
            const auto alone = snapshot_together(session, {&vdi, 1}, keeper, tag);
            snapshots.push_back(alone ? Result<VdiInfo>(alone->vdis(0)) : pass_on(alone));
        }
    }
    return snapshots;
}

Result<> set_holds(Session& session, const Keeper& keeper, std::optional<Hold::State> state,
                   const std::vector<std::uint64_t>& snapshots) {
    pb::HoldOrder order;
    *order.mutable_hold() = keeper.hold(state.value_or(Hold::PENDING));
    order.set_cancel(!state);
    for (std::span rest = snapshots; !rest.empty(); rest = rest.subspan(order.snapshots_size())) {
        order.mutable_snapshots()->Assign(rest.begin(),
                                          rest.begin() + std::min(kMaxSnapshotsAtOnce, rest.size()));
        if (const auto done = session.ask<pb::Nothing>(Method::vdi_hold, wire::to_message(order)); !done)
            return pass_on(done);
    }
    return {};
}

Result<Attributes> read_attributes(Session& session, const VdiInfo& vdi) {
    pb::VdiName request;
    request.set_name(by_id(vdi));
    const auto list = session.ask<pb::AttributeList>(Method::vdi_listattr, wire::to_message(request));
    if (!list) return pass_on(list);
    Attributes attributes;
    for (const pb::Attribute& attribute : list->attributes()) attributes[attribute.key()] = attribute.value();
    return attributes;
}

Result<> set_attribute(Session& session, const VdiInfo& vdi, const std::string& key,
                       const std::optional<std::string>& value) {
    pb::Attribute attribute;
    attribute.set_name(by_id(vdi));
    attribute.set_key(key);
    if (value) attribute.set_value(*value);
    const auto done = session.ask<pb::Nothing>(Method::vdi_setattr, wire::to_message(attribute));
    return done ? Result<>() : pass_on(done);
}

void Troubles::add(const std::string& name, const Error& error) {
    const Error named{.code = error.code == Code::invalid ? Code::failed : error.code,
                      .message = fmt::format("{}: {}", quoted_text(name), error.message)};
    failed.push_back(name);
    if (first) warnings.push_back(named.message);
    if (!first) first = named;
}

void Troubles::conclude(Report& report, std::string_view outcome) const {
    report.warnings.insert(report.warnings.end(), warnings.begin(), warnings.end());
    if (report.json) report.json->set("failed", Json::array_of(failed));
    if (!first) return;
    report.failure = {
        .code = first->code,
        .message = fmt::format("{} not {}: {}",
                               failed.size() == 1 ? "one was" : fmt::format("{} were", failed.size()),
                               outcome, first->message)};
}

}  // namespace sheepfold::collie

#include "api/audit.h"
#include "api/requests.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

constexpr Duration kGroupPatience = 10s;
/// For bringing all to rest. The first ones' guests wait meanwhile.
constexpr Duration kGroupPauseTime = 4s;
constexpr Duration kGroupRetryPause = 20ms;

/// One more than the highest tag that is a number.
std::string next_tag(const catalog::Catalog& catalog, std::span<const VdiId> vdis) {
    std::set<std::string_view> tags;
    std::uint64_t highest = 0;
    for (const VdiId id : vdis) {
        const catalog::Vdi* vdi = catalog.find(id);
        if (vdi == nullptr) continue;
        for (const catalog::Vdi* snapshot : catalog.snapshots_of(vdi->name)) {
            tags.insert(snapshot->tag);
            highest = std::max(highest, parse_number(snapshot->tag, 0, UINT32_MAX).value_or(0));
        }
    }
    while (tags.contains(std::to_string(highest + 1))) ++highest;
    return std::to_string(highest + 1);
}

Result<pb::VdiInfo> describe_snapshot(const Context& context, VdiId vdi, const std::string& tag) {
    return describe_vdi(context, fmt::format("@{}@{}", vdi.value, tag));
}

/// A VDI that this node keeps at rest. Only its thread touches `shared`.
struct PausedVdi {
    const volume::Gateways::Lane* lane = nullptr;
    std::shared_ptr<volume::SharedVdi> shared;
};

Task<Result<catalog::Claim>> pause_vdi(PausedVdi& paused, VdiId vdi, Instant deadline) {
    const std::shared_ptr<volume::SharedVdi> shared = paused.lane->gateway->shared(vdi);
    const volume::Client client{.deadline = deadline};
    auto claim = co_await shared->ownership().pause(client);
    if (claim) paused.shared = shared;
    co_return claim;
}

/// `vdis` ascend, so that two groups never wait for each other.
Task<Result<>> snapshot_at_one_instant(Context& context, const std::vector<VdiId>& vdis,
                                       catalog::TakeSnapshots& group, bool chooses_tag,
                                       const Caller& caller) {
    const Instant deadline = now() + kGroupPauseTime;
    std::vector<PausedVdi> all;
    Result<> outcome;
    group.claims.clear();
    for (const VdiId vdi : vdis) {
        PausedVdi& paused = all.emplace_back(&context.gateways.lane_of(vdi));
        const auto claim =
            co_await run_on(*paused.lane->thread, [&] { return pause_vdi(paused, vdi, deadline); });
        if (!claim) {
            outcome = fail(claim.error().code == Code::unavailable ? Code::retry : claim.error().code, "{}",
                           claim.error().message);
            break;
        }
        group.claims.push_back(*claim);
    }
    if (outcome) {
        const catalog::Catalog& catalog = *context.membership.view().catalog;
        group.time = wall_time();
        if (chooses_tag) group.tag = next_tag(catalog, vdis);
        catalog::Order order = order_by(caller, group, catalog);
        // I/O stays paused until the outcome is known. Each thread has the new view before it is told to
        // resume.
        outcome = co_await context.membership.change(std::move(order), Instant::max());
    }
    for (PausedVdi& paused : all) {
        if (paused.shared)
            paused.lane->thread->post([shared = std::move(paused.shared)] { shared->ownership().resume(); });
    }
    co_return outcome;
}

}  // namespace

Task<Result<pb::VdiInfo>> vdi_snapshot(Context& context, const pb::VdiChange& request, const Caller& caller) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    catalog::TakeSnapshot snapshot{.tag = request.tag(),
                                   .identity = catalog::Identity(context.random.next() | 1U)};
    // No other snapshot comes between this and the change, or the claim fails and this runs again.
    const volume::Ownership::ActionMaker take = [&](const catalog::Claim& claim) {
        snapshot.claim = claim;
        snapshot.time = wall_time();
        if (!request.has_tag())
            snapshot.tag =
                next_tag(*context.gateways.lane_of(vdi->id).gateway->context().cluster.view().catalog,
                         std::span(&vdi->id, 1));
        return snapshot;
    };
    if (auto done = co_await change_at_rest(context, vdi->id, take, caller); !done) co_return pass_on(done);
    co_return describe_snapshot(context, vdi->id, snapshot.tag);
}

Task<Result<pb::VdiList>> vdi_snapshots(Context& context, const pb::SnapshotGroup& request,
                                        const Caller& caller) {
    if (request.names().empty() || std::cmp_greater(request.names_size(), kMaxSnapshotsAtOnce))
        co_return fail(Code::invalid, "one snapshot takes from 1 to {} VDIs", kMaxSnapshotsAtOnce);
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    if ((*current)->level < kLevel2) co_return catalog::needs_level(kLevel2);
    std::vector<VdiId> named;
    for (const std::string& name : request.names()) {
        const auto vdi = (*current)->find_writable(name);
        if (!vdi) co_return pass_on(vdi);
        if (std::ranges::count(named, (*vdi)->id) == 0) named.push_back((*vdi)->id);
    }
    std::vector<VdiId> ascending = named;
    std::ranges::sort(ascending);

    const auto hold = hold_from(request.hold());
    if (!hold) co_return pass_on(hold);
    catalog::TakeSnapshots group{.tag = request.tag(),
                                 .identity = catalog::Identity(context.random.next() | 1U),
                                 .keeper = hold->keeper};
    for (const Instant deadline = now() + kGroupPatience;; co_await sleep_for(kGroupRetryPause)) {
        const auto done =
            co_await snapshot_at_one_instant(context, ascending, group, !request.has_tag(), caller);
        if (done) break;
        if (done.error().code != Code::retry) co_return pass_on(done);
        if (now() >= deadline) co_return fail(Code::unavailable, "{}", done.error().message);
    }
    pb::VdiList taken;
    for (const VdiId vdi : named) {
        const auto snapshot = describe_snapshot(context, vdi, group.tag);
        if (!snapshot) co_return pass_on(snapshot);
        *taken.add_vdis() = *snapshot;
    }
    co_return taken;
}

}  // namespace sheepfold::api

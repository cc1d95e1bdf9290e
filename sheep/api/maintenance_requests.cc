// Stopping nodes on purpose.

#include "api/diagnosis.h"
#include "api/requests.h"
#include "control/membership/absentees.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

/// Every shard needs a holder that stays, and all that stay must have their copies.
Result<> check_copies_stay(const membership::State& state, const membership::NodeSet& going,
                           const pb::Usage& usage) {
    const EpochRecord& record = state.log.latest();
    const catalog::Catalog& catalog = *state.catalog.committed();
    if (std::ranges::none_of(
            record.members, [&](const Member& node) { return going.contains(node.id) && node.weight > 0; }) &&
        std::ranges::all_of(usage.nodes(),
                            [](const pb::NodeUsage& node) { return node.lacking_objects() == 0; }))
        return {};
    for (const Member& member : record.members) {
        if (going.contains(member.id)) continue;
        const std::string address = to_string(member.address);
        const auto figures = std::ranges::find(usage.nodes(), address, &pb::NodeUsage::address);
        if (figures == usage.nodes().end() || !figures->error().empty())
            return fail(Code::retry, "{} does not answer", address);
        if (figures->lacking_objects() > 0)
            return fail(Code::failed, "{} has yet to fetch copies, which they may have alone", address);
        if (const membership::Report* report = state.detector.trusted(member);
            report == nullptr || report->catching_up || report->rebuilding)
            return fail(Code::retry, "{} has yet to catch up", address);
    }
    for (const auto& [id, pool] : catalog.redundancies) {
        if (!catalog.first_use_of(id)) continue;
        const Placement placement(record, pool);
        std::size_t staying = 0;
        for (std::uint16_t bucket = 0; bucket < pool.shards(record.parameters.buckets); ++bucket) {
            staying += std::ranges::count_if(placement.holders(bucket).nodes,
                                             [&](const Member* node) { return !going.contains(node->id); });
            if ((bucket + 1U) % pool.width() != 0 || std::exchange(staying, 0) >= pool.needed_to_read())
                continue;
            if (pool.code)
                return fail(Code::failed, "some data of the VDIs with -c {} would have too few fragments",
                            to_string(pool.code));
            return fail(Code::failed, "some data of the VDIs with -c {} is nowhere else", pool.copies);
        }
    }
    return {};
}

Task<Result<>> check_once(Context& context, const membership::NodeSet& going) {
    const pb::UsageQuery everyone;
    const auto usage = co_await node_usage(context, everyone);
    if (!usage) co_return pass_on(usage);
    const membership::State& state = context.membership.state();
    if (usage->epoch() != state.log.epoch().value) co_return fail(Code::retry, "the membership is changing");
    if (const Availability found = find_availability(state, context.membership.has_lease());
        found.kind != nullptr && found.kind->severity == pb::Finding::ERROR)
        co_return fail(found.passing ? Code::retry : Code::failed, "some I/O waits already: {}",
                       found.message);
    if (auto able = state.planner().can_do_without(going); !able) co_return able;
    co_return check_copies_stay(state, going, *usage);
}

Task<Result<>> check_may_stop(Context& context, const membership::NodeSet& going) {
    // What members say of themselves is up to a beat old.
    constexpr Duration kSettlingTime = 3s;
    for (const Instant deadline = now() + kSettlingTime;; co_await sleep_for(100ms)) {
        const auto able = co_await check_once(context, going);
        if (able || able.error().code == Code::unavailable) co_return able;
        if (able.error().code != Code::retry || now() >= deadline)
            co_return fail(Code::failed, "I/O would not go on: {}", able.error().message);
    }
}

void warn_of_others_in_maintenance(const Context& context, const membership::NodeSet& going,
                                   pb::Warnings& reply) {
    for (const auto& [id, end] : context.membership.view().catalog->maintenance) {
        if (const Member* member = context.membership.log().latest().member(id);
            member != nullptr && !going.contains(id))
            reply.add_warnings(fmt::format("{} is in maintenance, but counts here, since it still runs",
                                           to_string(member->address)));
    }
}

}  // namespace

Task<Result<pb::Warnings>> node_ok_to_stop(Context& context, const pb::NodeRefs& request) {
    std::vector<Member> nodes;
    membership::NodeSet going;
    for (const pb::NodeRef& ref : request.nodes()) {
        const auto node = find_node(context.membership.state(), ref);
        if (!node) co_return pass_on(node);
        if (going.insert(node->id).second && context.membership.state().detector.trusted(*node) != nullptr)
            nodes.push_back(*node);
    }
    if (auto able = co_await check_may_stop(context, going); !able) co_return pass_on(able);

    pb::ActivityQuery own;
    own.set_local_only(true);
    wire::Message message = wire::to_message(own);
    const auto replies = co_await context.ask_each(nodes, wire::Method::vdi_activity, std::move(message));
    pb::Warnings reply;
    warn_of_others_in_maintenance(context, going, reply);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        const auto activity = wire::parse_reply<pb::Activity>(replies[i]).value_or(pb::Activity());
        if (const auto count = std::ranges::count(activity.vdis(), true, &pb::VdiActivity::attached);
            count > 0) {
            reply.add_warnings(
                fmt::format("VDIs attached through {}: {}; their guests wait or fail while it is down",
                            to_string(nodes[i].address), count));
        }
    }
    co_return reply;
}

Task<Result<pb::Warnings>> node_maintenance(Context& context, const pb::Maintenance& request,
                                            const Caller& caller) {
    if (request.seconds() > kSecondsPerYear)
        co_return fail(Code::invalid, "maintenance lasts at most {}", format_time(kSecondsPerYear));
    const auto node = find_node(context.membership.state(), request.node());
    if (!node) co_return pass_on(node);
    catalog::Maintain maintain{.node = node->id, .cancel = request.seconds() == 0};
    if (!maintain.cancel) maintain.time = wall_time() + std::chrono::seconds(request.seconds());
    if (auto done = co_await context.change(maintain, caller); !done) co_return pass_on(done);
    pb::Warnings reply;
    if (maintain.cancel) co_return reply;
    const EpochRecord& record = context.membership.log().latest();
    if (record.member(node->id) == nullptr) {
        if (find_member(record.leave, node->id) == nullptr)
            reply.add_warnings(
                "it has been absent for longer than leave-grace, so its data has begun to move");
        co_return reply;
    }
    const membership::NodeSet going{node->id};
    warn_of_others_in_maintenance(context, going, reply);
    if (const auto able = co_await check_may_stop(context, going); !able)
        reply.add_warnings(able.error().message);
    co_return reply;
}

}  // namespace sheepfold::api

#include "admin/requests.h"
#include "catalog/layers.h"

namespace sheepfold::admin {
namespace {

Result<Member> find_node(const membership::State& state, const pb::NodeRef& node) {
    for (const membership::Report* report : state.detector.all_trusted()) {
        if (to_string(report->member.id.value) == node.uuid()) return report->member;
    }
    for (const auto& [id, run] : state.log.last_runs()) {
        if (to_string(id.value) == node.uuid()) return run;
    }
    return fail(Code::missing, "the cluster knows no node with that UUID; see 'collie node list'");
}

Task<wire::Reply> own_usage(Context& context, bool settle) {
    const auto found = co_await context.replica.term_for(context.membership.log().epoch());
    if (!found) co_return pass_on(found);
    replica::Term& term = **found;
    pb::Usage usage;
    usage.set_epoch(term.epoch().value);
    pb::NodeUsage& node = *usage.add_nodes();
    // Before the checkpoint, so that what is no longer pending is no longer counted as used either.
    node.set_pending(replica::Replica::backlog(term).total() + catalog::find_chores(term.catalog()).size());
    if (term.store == nullptr) co_return wire::to_message(usage);
    if (settle) {
        if (auto done = co_await term.store->checkpoint(); !done) co_return pass_on(done);
    }
    node.set_size(term.store->capacity_bytes());
    node.set_used(term.store->used_bytes());
    co_return wire::to_message(usage);
}

}  // namespace

Task<wire::Reply> node_usage(Context& context, const pb::UsageQuery& request) {
    if (const auto serves = co_await context.current_catalog(); !serves) co_return pass_on(serves);
    if (request.local_only()) co_return co_await own_usage(context, request.settle());

    pb::Usage usage;
    usage.set_epoch(context.membership.log().epoch().value);
    std::vector<Member> members = context.membership.log().latest().members;
    std::ranges::sort(members, {}, &Member::address);
    pb::UsageQuery local = request;
    local.set_local_only(true);
    wire::Message message = wire::to_message(local);
    const auto replies = co_await context.ask_each(members, wire::Method::node_usage, std::move(message));
    for (std::size_t i = 0; i < members.size(); ++i) {
        pb::NodeUsage& node = *usage.add_nodes();
        const auto reply = wire::parse_reply<pb::Usage>(replies[i]);
        if (reply && reply->nodes_size() == 1 && reply->epoch() == usage.epoch()) {
            node = reply->nodes(0);
        } else {
            node.set_error(reply ? "it is in another epoch" : reply.error().message);
        }
        node.set_address(to_string(members[i].address));
    }
    co_return wire::to_message(usage);
}

Task<wire::Reply> node_kill(Context& context, const pb::NodeRef& request) {
    const membership::State& state = context.membership.state();
    const auto node = find_node(state, request);
    if (!node) co_return pass_on(node);
    if (state.detector.trusted(*node) == nullptr) {
        co_return fail(Code::unavailable, "{} does not answer, so it cannot be told to stop",
                       to_string(node->address));
    }
    spawn(
        act_after_reply(context, [run = *node](membership::Membership& protocols) { protocols.evict(run); }));
    pb::Stopping stopping;
    stopping.add_addresses(to_string(node->address));
    co_return wire::to_message(stopping);
}

Task<wire::Reply> node_lost(Context& context, const pb::NodeRef& request) {
    if (const auto serves = co_await context.current_catalog(); !serves) {
        co_return fail(Code::unavailable,
                       "{}. Without a quorum, 'collie cluster recover --force' comes first",
                       serves.error().message);
    }
    const membership::State& state = context.membership.state();
    const auto node = find_node(state, request);
    if (!node) co_return pass_on(node);
    catalog::DeclareLost declare{.node = node->id};
    if (state.detector.trusted(node->id) != nullptr || state.log.latest().member(node->id) != nullptr) {
        if (!state.log.latest().charter.in_memory()) {
            co_return fail(Code::failed,
                           "{} is present, so it is not lost; to retire it, use 'collie node drain'",
                           to_string(node->address));
        }
        declare.up_to = Incarnation(node->incarnation.value - 1);
    }
    if (auto done = co_await context.change(declare); !done) co_return pass_on(done);
    co_return wire::Message();
}

}  // namespace sheepfold::admin

#include "api/requests.h"
#include "api/restores.h"
#include "api/room.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

pb::Disk describe_disk(const disks::Slot& slot, const disks::Disk::Status& status) {
    const health::Space& space = status.space;
    pb::Disk disk;
    disk.set_path(slot.entry.path);
    if (slot.entry.id) disk.set_uuid(to_string(slot.entry.id.value));
    const bool drains =
        slot.state == disks::Slot::State::ok && slot.entry.role == disks::RosterEntry::Role::draining;
    disk.set_state(drains || slot.leaving ? pb::Disk::DRAINING : static_cast<pb::Disk::State>(slot.state));
    disk.set_trouble(slot.trouble);
    disk.set_size(slot.entry.size);
    disk.set_disk_class(slot.entry.disk_class);
    disk.set_usable(space.usable);
    disk.set_used(space.used);
    disk.set_room(space.room);
    if (status.scrub.began != WallTime())
        disk.set_scrub_age(std::max<std::int64_t>((wall_time() - status.scrub.began) / 1s, 0));
    disk.set_scrubbed(status.scrub.has_finished_one);
    return disk;
}

Task<Result<bool>> settle_disk(replica::ReplicaEpoch& serving) {
    if (auto done = co_await serving.store->checkpoint(); !done) co_return pass_on(done);
    co_return true;
}

Task<Result<pb::Usage>> own_usage(Context& context, bool settle) {
    const auto homes = co_await context.assigner.homes();
    if (!homes) co_return pass_on(homes);
    pb::Usage usage;
    usage.set_epoch((*homes)->epoch.value);
    const pb::NodeUsage before = co_await describe_node(context);
    pb::NodeUsage& node = *usage.add_nodes() = before;
    if (!settle) co_return usage;
    const std::function<Task<Result<bool>>(replica::ReplicaEpoch&)> work = settle_disk;
    if (const auto done = co_await context.on_each_disk(work); !done) co_return pass_on(done);
    node = co_await describe_node(context);
    // As before the checkpoint, so that what is no longer pending is no longer counted as used either.
    node.set_pending(std::max(node.pending(), before.pending()));
    co_return usage;
}

}  // namespace

Result<Member> find_node(const membership::State& state, const pb::NodeRef& node) {
    for (const membership::Report* report : state.detector.all_trusted()) {
        if (to_string(report->member.id.value) == node.uuid()) return report->member;
    }
    for (const auto& [id, run] : state.log.last_runs()) {
        if (to_string(id.value) == node.uuid()) return run;
    }
    return fail(Code::missing, "the cluster knows no node {}; see 'collie node list'",
                quoted_text(node.uuid().substr(0, kMaxNameBytes)));
}

Task<pb::NodeUsage> describe_node(Context& context) {
    pb::NodeUsage node;
    co_await list_stuck_work(context, *node.mutable_stuck());
    // Before the disks are asked, since a job that ends leaves them something to free.
    const std::size_t jobs =
        context.membership.view().catalog->layers.with_work().size() + abandoned_restores(context).size();
    const disks::DiskMonitor::Figures figures = co_await context.disk_monitor.figures(true);
    const replica::Counters& counters = figures.counters;
    node.set_address(to_string(context.membership.self().address));
    node.set_reads(counters.reads);
    node.set_writes(counters.writes);
    node.set_bytes_read(counters.bytes_read);
    node.set_bytes_written(counters.bytes_written);
    node.set_recovery_bytes_received(counters.recovery_bytes_received);
    node.set_objects_recovered(counters.objects_recovered);
    node.set_bad_blocks(counters.bad_blocks);
    node.set_mended_blocks(counters.mended_blocks);
    node.set_pending(figures.backlog.total() + jobs);
    node.set_lacking_objects(figures.backlog.lacking_objects);
    node.set_out_of_space(figures.backlog.out_of_space);
    for (const auto& [slot, status] : figures.disks) {
        *node.add_disks() = describe_disk(*slot, status);
        if (slot->state != disks::Slot::State::ok) continue;
        node.set_size(node.size() + status.space.size);
        node.set_used(node.used() + status.space.used);
        node.set_room(node.room() + status.space.room);
        node.set_usable(node.usable() + status.space.usable);
    }
    co_return node;
}

Task<Result<pb::NodeUsage>> node_stat(Context& context, const pb::Nothing& /*request*/) {
    co_return co_await describe_node(context);
}

Task<Result<pb::Nothing>> node_drain(Context& context, const pb::Drain& request, const Caller& caller) {
    const auto catalog = co_await context.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const auto node = find_node(context.membership.state(), request.node());
    if (!node) co_return pass_on(node);
    const catalog::Drain drain{.node = node->id, .cancel = request.cancel()};
    if (!request.cancel()) {
        if (context.membership.log().latest().member(node->id) == nullptr) {
            co_return fail(Code::failed, "{} is not a member; if it will not return, use 'collie node lost'",
                           to_string(node->address));
        }
        if (auto fits = co_await check_work(context, drain); !fits) co_return pass_on(fits);
    }
    if (auto done = co_await context.change(drain, caller); !done) co_return pass_on(done);
    co_return pb::Nothing();
}

Task<Result<pb::Usage>> node_usage(Context& context, const pb::UsageQuery& request) {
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
    if (request.with_writable())
        usage.set_writable(writable_bytes(context, usage, context.membership.view().catalog->default_scheme));
    co_return usage;
}

Task<Result<pb::Stopping>> node_kill(Context& context, const pb::NodeRef& request, const Caller& caller) {
    const membership::State& state = context.membership.state();
    const auto node = find_node(state, request);
    if (!node) co_return pass_on(node);
    if (state.detector.trusted(*node) == nullptr) {
        co_return fail(Code::unavailable, "{} does not answer, so it cannot be told to stop",
                       to_string(node->address));
    }
    co_await context.remark("node kill " + to_string(node->address), caller);
    spawn(
        act_after_reply(context, [run = *node](membership::Membership& protocols) { protocols.evict(run); }));
    pb::Stopping stopping;
    stopping.add_addresses(to_string(node->address));
    co_return stopping;
}

Task<Result<pb::Warnings>> node_lost(Context& context, const pb::NodeRef& request, const Caller& caller) {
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
        if (!state.log.latest().parameters.in_memory()) {
            co_return fail(Code::failed,
                           "{} is present, so it is not lost; to retire it, use 'collie node drain', and for "
                           "a disk of it 'collie node md lost'",
                           to_string(node->address));
        }
        declare.up_to = Incarnation(node->incarnation.value - 1);
    }
    if (auto done = co_await context.change(declare, caller); !done) co_return pass_on(done);
    pb::Warnings reply;
    if (state.log.latest().level < kLevel2) {
        reply.add_warnings(
            "at level 1, what only that node held cannot be marked as lost, and may read as zeros or as "
            "older data with no error; run 'collie cluster upgrade' once every node can");
    }
    co_return reply;
}

}  // namespace sheepfold::api

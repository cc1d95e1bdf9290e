// Who uses which VDI, and how much.

#include <numeric>

#include "api/requests.h"
#include "api/room.h"
#include "sheepfold/io/nvme_names.h"

namespace sheepfold::api {
namespace {

using volume::Direction;

void put_requests(const Tally& tally, pb::Requests& out) {
    out.set_count(std::accumulate(tally.buckets.begin(), tally.buckets.end(), std::uint64_t{0}));
    out.set_bytes(tally.bytes);
    out.set_nanoseconds(tally.total_time.count());
    out.mutable_buckets()->Add(tally.buckets.begin(), tally.buckets.end());
}

void add_requests(const pb::Requests& part, pb::Requests& sum) {
    sum.set_count(sum.count() + part.count());
    sum.set_bytes(sum.bytes() + part.bytes());
    sum.set_nanoseconds(sum.nanoseconds() + part.nanoseconds());
    sum.mutable_buckets()->Resize(Tally::kBounds + 1, 0);
    std::uint64_t below = 0;
    for (int i = 0; i < std::min(part.buckets_size(), sum.buckets_size()); ++i) {
        sum.set_buckets(i, sum.buckets(i) + part.buckets(i));
        if (100 * below < 99 * sum.count()) sum.set_p99_nanoseconds(Tally::bound(i).count());
        below += sum.buckets(i);
    }
}

double in_seconds(Duration time) {
    return std::chrono::duration<double>(time).count();
}

void put_meter(VdiId vdi, const std::shared_ptr<volume::Meter>& shared, pb::VdiActivity& out) {
    const volume::Meter& meter = *shared;
    // Each open volume holds it too.
    out.set_attached(shared.use_count() > 1);
    out.set_id(vdi.value);
    put_requests(meter.reads, *out.mutable_reads());
    put_requests(meter.writes, *out.mutable_writes());
    out.set_throttled_nanoseconds(meter.throttled.count());
    const Instant moment = now();
    std::uint64_t recent = 0;
    for (const int age : {0, 1})
        recent += meter.recent.at(moment, age, Direction::read).requests +
                  meter.recent.at(moment, age, Direction::write).requests;
    out.set_recent_iops(static_cast<double>(recent) /
                        in_seconds(volume::History::kSlot + volume::History::within_slot(moment)));
}

void put_history(const volume::History& history, pb::Activity& out) {
    const Instant moment = now();
    for (std::int64_t age = 0; std::cmp_less(age, volume::kHistorySlots); ++age) {
        // A slot that has only just begun would give a wild rate.
        const double span = in_seconds(age == 0 ? std::max<Duration>(volume::History::within_slot(moment), 1s)
                                                : volume::History::kSlot);
        const auto reads = history.at(moment, age, Direction::read);
        const auto writes = history.at(moment, age, Direction::write);
        pb::Activity::Slot& slot = *out.add_history();
        slot.set_reads(static_cast<double>(reads.requests) / span);
        slot.set_writes(static_cast<double>(writes.requests) / span);
        slot.set_read_seconds(in_seconds(reads.total_time) / span);
        slot.set_write_seconds(in_seconds(writes.total_time) / span);
    }
}

pb::Activity activity_of(volume::Gateway& gateway, VdiId vdi, bool with_history) {
    pb::Activity activity;
    if (with_history) put_history(gateway.history(), activity);
    if (!vdi) {
        for (const auto& [id, meter] : gateway.meters()) put_meter(id, meter, *activity.add_vdis());
        return activity;
    }
    if (const auto meter = gateway.meters().find(vdi); meter != gateway.meters().end())
        put_meter(vdi, meter->second, *activity.add_vdis());
    const std::shared_ptr<volume::SharedVdi> shared = gateway.shared(vdi);
    for (const volume::SharedVdi::Attachment& attachment : shared->attachments()) {
        if (attachment.client.closed) continue;
        pb::AttachedClient& client = *activity.add_clients();
        client.set_node(to_string(gateway.context().cluster.self().address));
        client.set_client(attachment.info.client);
        client.set_protocol(std::string(attachment.info.protocol));
        client.set_host(attachment.info.remote_host);
        client.set_since(attachment.since.time_since_epoch() / 1s);
        client.set_read_only(attachment.info.read_only);
    }
    return activity;
}

/// Adds up the parts of several threads or nodes.
class ActivitySum {
public:
    void add(const pb::Activity& part) {
        for (const pb::VdiActivity& vdi : part.vdis()) {
            pb::VdiActivity& sum = vdis_[vdi.id()];
            sum.set_id(vdi.id());
            sum.set_attached(sum.attached() || vdi.attached());
            add_requests(vdi.reads(), *sum.mutable_reads());
            add_requests(vdi.writes(), *sum.mutable_writes());
            sum.set_throttled_nanoseconds(sum.throttled_nanoseconds() + vdi.throttled_nanoseconds());
            sum.set_recent_iops(sum.recent_iops() + vdi.recent_iops());
        }
        for (int age = 0; age < part.history_size(); ++age) {
            const pb::Activity::Slot& slot = part.history(age);
            pb::Activity::Slot& sum =
                age < rest_.history_size() ? *rest_.mutable_history(age) : *rest_.add_history();
            sum.set_reads(sum.reads() + slot.reads());
            sum.set_writes(sum.writes() + slot.writes());
            sum.set_read_seconds(sum.read_seconds() + slot.read_seconds());
            sum.set_write_seconds(sum.write_seconds() + slot.write_seconds());
        }
        rest_.mutable_clients()->MergeFrom(part.clients());
    }

    pb::Activity take() && {
        for (auto& [id, vdi] : vdis_) *rest_.add_vdis() = std::move(vdi);
        return std::move(rest_);
    }

private:
    std::map<std::uint64_t, pb::VdiActivity> vdis_;
    pb::Activity rest_;
};

Task<pb::Activity> own_activity(Context& context, VdiId vdi, bool with_history) {
    ActivitySum sum;
    for (const volume::Gateways::Lane& lane : context.gateways.lanes()) {
        const pb::Activity part =
            co_await run_on(*lane.thread, [&] { return activity_of(*lane.gateway, vdi, with_history); });
        sum.add(part);
    }
    co_return std::move(sum).take();
}

}  // namespace

Task<pb::Activity> gather_activity(Context& context, VdiId vdi, bool with_history) {
    pb::ActivityQuery query;
    query.set_id(vdi.value);
    query.set_local_only(true);
    query.set_with_history(with_history);
    const std::vector<Member> members = context.membership.log().latest().members;
    wire::Message message = wire::to_message(query);
    const auto replies = co_await context.ask_each(members, wire::Method::vdi_activity, std::move(message));
    ActivitySum sum;
    std::vector<std::string> warnings;
    for (std::size_t i = 0; i < members.size(); ++i) {
        if (const auto part = wire::parse_reply<pb::Activity>(replies[i])) {
            sum.add(*part);
        } else {
            warnings.push_back(fmt::format("the clients of {} are left out: {}",
                                           to_string(members[i].address), part.error().message));
        }
        co_await breathe();
    }
    pb::Activity activity = std::move(sum).take();
    activity.mutable_warnings()->Add(warnings.begin(), warnings.end());
    co_return activity;
}

Task<Result<pb::Activity>> vdi_activity(Context& context, const pb::ActivityQuery& request,
                                        const Caller& caller) {
    VdiId only(caller.client.empty() ? request.id() : 0);
    if (request.has_name() || !request.local_only()) {
        const auto current = co_await context.current_catalog();
        if (!current) co_return pass_on(current);
        const auto vdi = request.has_name() ? (*current)->find(request.name()) : nullptr;
        if (!vdi) co_return pass_on(vdi);
        if (*vdi != nullptr) only = (*vdi)->id;
    }
    auto gathering = (request.local_only() ? own_activity : gather_activity)(
        context, only, request.with_history() && caller.client.empty());
    pb::Activity activity = co_await gathering;
    if (only && activity.vdis().empty()) activity.add_vdis()->set_id(only.value);
    const catalog::Catalog& catalog = *context.membership.view().catalog;
    google::protobuf::RepeatedPtrField<pb::VdiActivity> all;
    all.Swap(activity.mutable_vdis());
    for (pb::VdiActivity& entry : all) {
        const catalog::Vdi* vdi = catalog.find(VdiId(entry.id()));
        if (vdi == nullptr || !vdi->is_listed() || !catalog.check_visible(caller.client, vdi->full_name()))
            continue;
        entry.set_name(vdi->full_name());
        *activity.add_vdis() = std::move(entry);
    }
    co_return activity;
}

Task<Result<pb::VdiStatus>> vdi_status(Context& context, const pb::VdiQuery& request) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    const catalog::Catalog& catalog = **current;
    const auto found = catalog.find(request.name());
    if (!found) co_return pass_on(found);
    const catalog::Vdi& vdi = **found;

    pb::VdiStatus status;
    pb::VdiInfo& info = *status.mutable_vdi() = info_of(context, vdi);
    status.set_nqn(subsystem_nqn(context.membership.log().latest().parameters.cluster, vdi.id));
    if (!vdi.is_snapshot()) status.set_snapshots(catalog.own_snapshots(vdi).size());
    const pb::Activity activity = co_await gather_activity(context, vdi.id);
    *status.mutable_clients() = activity.clients();
    *status.mutable_warnings() = activity.warnings();
    if (!request.with_usage()) co_return status;

    const LayerUsage usage = co_await gather_layer_usage(context);
    status.mutable_warnings()->Add(usage.warnings.begin(), usage.warnings.end());
    const catalog::Standing standing = catalog::Standings(catalog, usage.blocks).of(vdi);
    info.set_used(standing.own_blocks * kBlockBytes);
    info.set_stored(catalog::Standings(catalog, usage.stored).of(vdi).own_blocks * kBlockBytes);
    info.set_shared(standing.shared_blocks * kBlockBytes);
    info.set_used_with_snapshots(
        vdi.is_snapshot() ? info.used() : blocks_with_snapshots(catalog, vdi, usage.blocks) * kBlockBytes);
    status.set_stored_with_snapshots(
        vdi.is_snapshot() ? info.stored() : blocks_with_snapshots(catalog, vdi, usage.stored) * kBlockBytes);
    const pb::UsageQuery everyone;
    const auto nodes = co_await node_usage(context, everyone);
    if (!nodes) co_return pass_on(nodes);
    status.set_writable(writable_bytes(context, *nodes, vdi.scheme));
    co_return status;
}

}  // namespace sheepfold::api

#include "volume/gateways.h"

#include "control/catalog/codec.h"
#include "peering.pb.h"
#include "proto/convert.h"
#include "volume/open_volume.h"

namespace sheepfold::volume {
namespace {

constexpr std::size_t kNamesAtOnce = 4096;

}  // namespace

VolumeInfo Gateways::info_of(const catalog::Vdi& vdi) const {
    const Lane& lane = lane_of(vdi.id);
    return {.id = vdi.id,
            .size = vdi.size,
            .read_only = vdi.is_snapshot() || vdi.safekeeping().is_copy,
            .staged = static_cast<bool>(vdi.stage),
            .thread = lane.thread,
            .budget = lane.budget};
}

Task<Result<std::vector<std::string>>> Gateways::names(std::string client) {
    const auto catalog = co_await control_.current_catalog(changed_);
    if (!catalog) co_return pass_on(catalog);
    std::vector<std::string> names;
    for (std::size_t seen = 0; const auto& [key, id] : (*catalog)->names) {
        std::string name = catalog::Catalog::name_key(key);
        if ((*catalog)->check_visible(client, name)) names.push_back(std::move(name));
        if (++seen % kNamesAtOnce == 0) co_await breathe();
    }
    co_return names;
}

Task<Result<std::vector<Snapshot>>> Gateways::snapshots(std::string name, std::string client) {
    const auto catalog = co_await control_.current_catalog(changed_);
    if (!catalog) co_return pass_on(catalog);
    const auto vdi = (*catalog)->find_for(client, name);
    if (!vdi) co_return pass_on(vdi);
    std::vector<Snapshot> snapshots;
    for (const catalog::Vdi* snapshot : (*catalog)->own_snapshots(**vdi)) {
        if (snapshot != *vdi && (*catalog)->check_visible(client, snapshot->full_name()))
            snapshots.push_back({.id = snapshot->id, .tag = snapshot->tag});
    }
    co_return snapshots;
}

Task<Result<VolumeInfo>> Gateways::find(std::string name, std::string client) {
    const auto catalog = co_await control_.current_catalog(changed_);
    if (!catalog) co_return pass_on(catalog);
    const auto vdi = (*catalog)->find_for(client, name);
    if (!vdi) co_return pass_on(vdi);
    VolumeInfo info = info_of(**vdi);
    info.read_only |= !client.empty() && (*catalog)->clients.at(client)->read_only;
    info.client = std::move(client);
    co_return info;
}

std::unique_ptr<Volume> Gateways::open(const VolumeInfo& info) {
    INVARIANT(info.thread->is_current());
    return open_volume(*lane_of(info.id).gateway, info);
}

Task<wire::Reply> Gateways::handle(wire::Method method, wire::Message request) const {
    if (method == wire::Method::hand_over) return serve_hand_over(std::move(request));
    if (method == wire::Method::last_write) return serve_last_write(std::move(request));
    return net::refuse_unknown(method);
}

Task<wire::Reply> Gateways::serve_hand_over(wire::Message request) const {
    const auto parsed = wire::parse<pb::HandOver>(request.head);
    if (!parsed) co_return pass_on(parsed);
    const catalog::Claim claim = catalog::from_proto(parsed->claim());
    const NodeId to(from_proto(parsed->to()));
    const Lane& lane = lane_of(claim.vdi);
    const auto debt = co_await run_on(*lane.thread, [&] { return lane.gateway->hand_over(claim, to); });
    if (!debt) co_return pass_on(debt);
    pb::HandedOver reply;
    reply.set_request_debt_nanoseconds(debt->requests.count());
    reply.set_byte_debt_nanoseconds(debt->bytes.count());
    co_return wire::to_message(reply);
}

Task<wire::Reply> Gateways::serve_last_write(wire::Message request) const {
    const auto query = wire::parse<pb::WriteQuery>(request.head);
    if (!query) co_return pass_on(query);
    const VdiId vdi(query->vdi());
    const Lane& lane = lane_of(vdi);
    const Duration ago = co_await run_on(
        *lane.thread, [&] { return now() - lane.gateway->shared(vdi)->ownership().last_write_at(); });
    pb::LastWrite last;
    last.set_nanoseconds_ago(ago.count());
    co_return wire::to_message(last);
}

}  // namespace sheepfold::volume

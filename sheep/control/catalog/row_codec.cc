#include "control/catalog/row_codec.h"

#include "control/catalog/codec.h"
#include "control/catalog/safekeeping_codec.h"
#include "proto/convert.h"

namespace sheepfold::catalog {

std::optional<pb::Pools> pools_of(const Scheme& scheme) {
    if (scheme == Scheme::plain(scheme.copies)) return std::nullopt;
    pb::Pools out;
    out.set_pool(scheme.pool.value);
    out.set_fragments(scheme.fragments.value);
    out.set_data(scheme.code.data);
    return out;
}

Scheme scheme_from(unsigned copies, const pb::Pools& pools) {
    if (copies < 1 || copies > kMaxCopies ||
        std::max(pools.pool(), pools.fragments()) > kMaxCopies + kMaxOtherPools)
        return {};
    if (pools.pool() == 0) return Scheme::plain(copies);
    const ErasureCode code = ErasureCode::of(pools.data(), copies - 1).value_or(ErasureCode());
    if (static_cast<bool>(code) != (pools.fragments() != 0)) return {};
    return {.copies = static_cast<std::uint8_t>(copies),
            .pool = pool_numbered(pools.pool()),
            .fragments = pool_numbered(pools.fragments()),
            .code = code};
}

pb::Redundancy to_proto(const Redundancy& pool) {
    pb::Redundancy out;
    out.set_copies(pool.copies);
    out.set_min_copies(pool.min_copies);
    out.set_since(pool.since.value);
    if (pool.id.value != pool.copies) out.set_id(pool.id.value);
    out.set_data(pool.code.data);
    out.set_disk_class(pool.disk_class);
    return out;
}

std::optional<Redundancy> from_proto(const pb::Redundancy& pool) {
    const auto code =
        pool.data() == 0 ? ErasureCode() : ErasureCode::of(pool.data(), pool.copies() - pool.data());
    const bool is_plain = pool.data() == 0 && pool.disk_class().empty();
    if (!code || pool.copies() > kMaxCopies || pool.min_copies() < 1 || pool.min_copies() > pool.copies() ||
        (is_plain ? pool.id() != 0 : pool.id() <= kMaxCopies || pool.id() > kMaxCopies + kMaxOtherPools))
        return std::nullopt;
    return Redundancy{.id = pool_numbered(is_plain ? pool.copies() : pool.id()),
                      .copies = static_cast<std::uint8_t>(pool.copies()),
                      .min_copies = static_cast<std::uint8_t>(pool.min_copies()),
                      .since = Epoch(pool.since()),
                      .code = *code,
                      .disk_class = pool.disk_class()};
}

pb::Vdi to_proto(const Vdi& vdi) {
    pb::Vdi out;
    out.set_id(vdi.id.value);
    out.set_name(vdi.name);
    out.set_tag(vdi.tag);
    out.set_size(vdi.size);
    out.set_copies(vdi.scheme.copies);
    if (const auto pools = pools_of(vdi.scheme)) *out.mutable_pools() = *pools;
    out.set_layer(vdi.layer.value);
    out.set_created_microseconds(vdi.created.time_since_epoch().count());
    if (vdi.owner.node || vdi.owner.start) *out.mutable_owner() = to_proto(vdi.owner);
    out.set_generation(vdi.generation.value);
    out.set_identity(vdi.identity.value);
    out.set_stage(vdi.stage.value);
    out.set_former_copies(vdi.former_scheme.copies);
    if (const auto pools = pools_of(vdi.former_scheme)) *out.mutable_former_pools() = *pools;
    out.set_former_vdi(vdi.former_vdi.value);
    const Controls& controls = vdi.controls();
    for (const LockHolder& holder : controls.locks) *out.add_locks() = to_proto(holder);
    out.set_is_protected(controls.is_protected);
    out.set_iops(controls.limits.iops);
    out.set_bandwidth(controls.limits.bandwidth);
    out.set_trashed_microseconds(controls.trashed.time_since_epoch().count());
    if (controls.safekeeping != Safekeeping()) *out.mutable_safekeeping() = to_proto(controls.safekeeping);
    return out;
}

std::optional<Vdi> from_proto(const pb::Vdi& vdi) {
    const Scheme scheme = scheme_from(vdi.copies(), vdi.pools());
    const Scheme former = scheme_from(vdi.former_copies(), vdi.former_pools());
    if (vdi.id() == 0 || !scheme || former.copies != vdi.former_copies() || vdi.size() > kMaxVdiBytes ||
        vdi.trashed_microseconds() < 0 || !is_sound(vdi.safekeeping()))
        return std::nullopt;
    Vdi out{.id = VdiId(vdi.id()),
            .name = vdi.name(),
            .tag = vdi.tag(),
            .size = vdi.size(),
            .scheme = scheme,
            .layer = LayerId(vdi.layer()),
            .created = WallTime(WallTime::duration(vdi.created_microseconds())),
            .owner = from_proto(vdi.owner()),
            .generation = OwnerGeneration(vdi.generation()),
            .identity = Identity(vdi.identity()),
            .stage = StageId(vdi.stage()),
            .former_scheme = former,
            .former_vdi = VdiId(vdi.former_vdi())};
    Controls controls{.is_protected = vdi.is_protected(),
                      .limits = {.iops = vdi.iops(), .bandwidth = vdi.bandwidth()},
                      .trashed = WallTime(WallTime::duration(vdi.trashed_microseconds())),
                      .safekeeping = from_proto(vdi.safekeeping())};
    for (const pb::LockHolder& holder : vdi.locks()) controls.locks.push_back(from_proto(holder));
    out.set_controls(std::move(controls));
    return out;
}

pb::Layer to_proto(const Layer& layer) {
    pb::Layer out;
    out.set_id(layer.id.value);
    out.set_parent(layer.parent.value);
    out.set_family(layer.family.value);
    out.set_copies(layer.scheme.copies);
    if (const auto pools = pools_of(layer.scheme)) *out.mutable_pools() = *pools;
    out.set_work(static_cast<std::uint32_t>(layer.work));
    out.set_born(layer.born.value);
    out.set_changed(layer.changed.value);
    return out;
}

pb::Gap to_proto(const Gap& gap) {
    pb::Gap out;
    out.set_epoch(gap.epoch.value);
    out.set_pool(gap.pool.value);
    out.mutable_buckets()->Add(gap.buckets.begin(), gap.buckets.end());
    for (const auto& [layer, blocks] : gap.layers) {
        pb::Gap::Reach& reach = *out.add_layers();
        reach.set_layer(layer.value);
        reach.set_blocks(blocks);
    }
    return out;
}

std::shared_ptr<const Gap> from_proto(const pb::Gap& in) {
    Gap gap{.epoch = Epoch(in.epoch()),
            .pool = pool_numbered(in.pool()),
            .buckets = {in.buckets().begin(), in.buckets().end()}};
    std::ranges::sort(gap.buckets);
    for (const pb::Gap::Reach& reach : in.layers())
        gap.layers[LayerId(reach.layer())] = std::min(reach.blocks(), kMaxVdiBytes / kBlockBytes);
    return std::make_shared<Gap>(std::move(gap));
}

std::optional<Layer> from_proto(const pb::Layer& layer) {
    const Scheme scheme = scheme_from(layer.copies(), layer.pools());
    const bool needs_parent = layer.work() != 0 && layer.work() < std::to_underlying(Layer::Work::thinning);
    if (layer.id() == 0 || !scheme || layer.work() > std::to_underlying(Layer::Work::encoding) ||
        (needs_parent && layer.parent() == 0))
        return std::nullopt;
    return Layer{.id = LayerId(layer.id()),
                 .parent = LayerId(layer.parent()),
                 .family = VdiId(layer.family()),
                 .scheme = scheme,
                 .work = static_cast<Layer::Work>(layer.work()),
                 .born = Epoch(layer.born()),
                 .changed = Epoch(layer.changed())};
}

pb::Client to_proto(const Client& client) {
    pb::Client out;
    out.set_name(client.name);
    out.set_key(client.key);
    out.mutable_patterns()->Add(client.patterns.begin(), client.patterns.end());
    out.set_read_only(client.read_only);
    out.set_admin(client.admin);
    out.set_host_nqn(client.host_nqn);
    out.set_created_microseconds(client.created.time_since_epoch().count());
    return out;
}

Client from_proto(const pb::Client& client) {
    return {.name = client.name(),
            .key = client.key(),
            .patterns = {client.patterns().begin(), client.patterns().end()},
            .read_only = client.read_only(),
            .admin = client.admin(),
            .created = WallTime(WallTime::duration(client.created_microseconds())),
            .host_nqn = client.host_nqn()};
}

pb::LogEntry to_proto(const LogEntry& entry) {
    pb::LogEntry out;
    out.set_microseconds(entry.time.time_since_epoch().count());
    out.set_who(entry.who);
    out.set_what(entry.what);
    return out;
}

LogEntry from_proto(const pb::LogEntry& entry) {
    return {
        .time = WallTime(WallTime::duration(entry.microseconds())), .who = entry.who(), .what = entry.what()};
}

pb::LockHolder to_proto(const LockHolder& holder) {
    pb::LockHolder out;
    if (holder.node) *out.mutable_node() = sheepfold::to_proto(holder.node);
    out.set_client(holder.client);
    return out;
}

LockHolder from_proto(const pb::LockHolder& holder) {
    return {.node = NodeId(sheepfold::from_proto(holder.node())), .client = holder.client()};
}

}  // namespace sheepfold::catalog

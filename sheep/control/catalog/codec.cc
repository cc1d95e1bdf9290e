#include "control/catalog/codec.h"

#include "control/catalog/row_codec.h"
#include "control/catalog/safekeeping_codec.h"
#include "proto/convert.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::catalog {

using sheepfold::from_proto;
using sheepfold::to_proto;

namespace {

void put(NodeId node, RequestNumber number, pb::RequestId& out) {
    *out.mutable_node() = to_proto(node);
    out.set_incarnation(number.incarnation.value);
    out.set_serial(number.serial);
}

RequestNumber number_from(const pb::RequestId& id) {
    return {.incarnation = Incarnation(id.incarnation()), .serial = id.serial()};
}

/// Fields of one name travel alike in every kind of action.
template <typename Fields>
void put_action(const Fields& in, pb::Change& out) {
    if constexpr (requires { in.name; }) out.set_name(in.name);
    if constexpr (requires { in.tag; }) out.set_tag(in.tag);
    if constexpr (requires { in.snapshot; }) out.set_snapshot(in.snapshot);
    if constexpr (requires { in.size; }) out.set_size(in.size);
    if constexpr (requires { in.copies; }) out.set_copies(in.copies);
    if constexpr (requires { in.min_copies; }) out.set_min_copies(in.min_copies);
    if constexpr (requires { in.time; }) out.set_microseconds(in.time.time_since_epoch().count());
    if constexpr (requires { in.owner; }) *out.mutable_owner() = catalog::to_proto(in.owner);
    if constexpr (requires { in.layer; }) out.set_layer(in.layer.value);
    if constexpr (requires { in.node; }) *out.mutable_node() = to_proto(in.node);
    if constexpr (requires { in.key; }) out.set_key(in.key);
    if constexpr (requires { in.exclusive; }) out.set_exclusive(in.exclusive);
    if constexpr (requires { in.done; }) out.set_done(in.done);
    if constexpr (requires { in.sank; }) out.set_sank(in.sank);
    if constexpr (requires { in.up_to; }) out.set_incarnation(in.up_to.value);
    if constexpr (requires { in.cancel; }) out.set_cancel(in.cancel);
    if constexpr (requires { in.identity; }) out.set_identity(in.identity.value);
    if constexpr (requires { in.stage; }) out.set_stage(in.stage.value);
    if constexpr (requires { in.incremental; }) out.set_incremental(in.incremental);
    if constexpr (requires { in.unwritten; }) *out.mutable_unwritten() = catalog::to_proto(in.unwritten);
    if constexpr (requires { in.disk; }) *out.mutable_disk() = to_proto(in.disk);
    if constexpr (requires { in.level; }) out.set_level(in.level.value);
    if constexpr (requires { in.epoch; }) out.set_epoch(in.epoch.value);
    if constexpr (std::is_same_v<Fields, NoteGap>) {
        out.set_first_epoch(in.first.value);
        out.set_last_epoch(in.last.value);
        out.mutable_buckets()->Add(in.buckets.begin(), in.buckets.end());
    }
    if constexpr (std::is_same_v<Fields, Set>) out.set_number_value(in.value);
    if constexpr (std::is_same_v<Fields, SetAttribute>) {
        if (in.value) out.set_text_value(*in.value);
    }
    if constexpr (requires { in.claim; }) *out.mutable_claim() = catalog::to_proto(in.claim);
}

/// Likewise, for the fields of level 2 that the operator's controls have.
template <typename Fields>
void put_controls(const Fields& in, pb::Change& out) {
    if constexpr (requires { in.pool; }) out.set_pool(in.pool.value);
    if constexpr (requires { in.storage; }) {
        if (!in.storage.empty()) in.storage.put(*out.mutable_storage());
    }
    if constexpr (requires { in.trash; }) out.set_trash(in.trash);
    if constexpr (requires { in.purge; }) out.set_purge(in.purge);
    if constexpr (requires { in.new_name; }) out.set_new_name(in.new_name);
    if constexpr (requires { in.shared; }) out.set_shared(in.shared);
    if constexpr (requires { in.force; }) out.set_force(in.force);
    if constexpr (requires { in.new_key; }) out.set_new_key(in.new_key);
    if constexpr (requires { in.old_key; }) out.set_old_key(in.old_key);
    if constexpr (requires { in.old_fingerprint; }) out.set_old_fingerprint(in.old_fingerprint);
    if constexpr (requires { in.vdi; }) out.set_vdi(in.vdi.value);
    if constexpr (requires { in.holder; }) *out.mutable_holder() = catalog::to_proto(in.holder);
    if constexpr (requires { in.client; }) *out.mutable_client() = catalog::to_proto(in.client);
    if constexpr (requires { in.key_stage; }) out.set_key_stage(std::to_underlying(in.key_stage));
    if constexpr (requires { in.claims; }) {
        for (const Claim& claim : in.claims) *out.add_claims() = catalog::to_proto(claim);
    }
    if constexpr (requires { in.vdis; }) {
        for (const VdiId vdi : in.vdis) out.add_vdis(vdi.value);
    }
    if constexpr (std::is_same_v<Fields, SetLimits>) {
        if (in.iops) out.set_iops(*in.iops);
        if (in.bandwidth) out.set_bandwidth(*in.bandwidth);
    }
}

template <typename Fields>
void take_controls(const pb::Change& in, Fields& out) {
    if constexpr (requires { out.pool; }) out.pool = pool_numbered(in.pool());
    if constexpr (requires { out.storage; }) out.storage = StorageWish::from(in.storage());
    if constexpr (requires { out.trash; }) out.trash = in.trash();
    if constexpr (requires { out.purge; }) out.purge = in.purge();
    if constexpr (requires { out.new_name; }) out.new_name = in.new_name();
    if constexpr (requires { out.shared; }) out.shared = in.shared();
    if constexpr (requires { out.force; }) out.force = in.force();
    if constexpr (requires { out.new_key; }) out.new_key = in.new_key();
    if constexpr (requires { out.old_key; }) out.old_key = in.old_key();
    if constexpr (requires { out.old_fingerprint; }) out.old_fingerprint = in.old_fingerprint();
    if constexpr (requires { out.vdi; }) out.vdi = VdiId(in.vdi());
    if constexpr (requires { out.holder; }) out.holder = catalog::from_proto(in.holder());
    if constexpr (requires { out.client; }) out.client = catalog::from_proto(in.client());
    if constexpr (requires { out.key_stage; }) out.key_stage = static_cast<KeyHistory::Stage>(in.key_stage());
    if constexpr (requires { out.claims; }) {
        for (const pb::Claim& claim : in.claims()) out.claims.push_back(catalog::from_proto(claim));
    }
    if constexpr (requires { out.vdis; }) {
        for (const std::uint64_t vdi : in.vdis()) out.vdis.emplace_back(vdi);
    }
    if constexpr (std::is_same_v<Fields, SetLimits>) {
        if (in.has_iops()) out.iops = in.iops();
        if (in.has_bandwidth()) out.bandwidth = in.bandwidth();
    }
}

template <typename Fields>
Action action_from(const pb::Change& in) {
    Fields out;
    if constexpr (requires { out.name; }) out.name = in.name();
    if constexpr (requires { out.tag; }) out.tag = in.tag();
    if constexpr (requires { out.snapshot; }) out.snapshot = in.snapshot();
    if constexpr (requires { out.size; }) out.size = in.size();
    if constexpr (requires { out.copies; }) out.copies = in.copies();
    if constexpr (requires { out.min_copies; }) out.min_copies = in.min_copies();
    if constexpr (requires { out.time; }) out.time = WallTime(WallTime::duration(in.microseconds()));
    if constexpr (requires { out.owner; }) out.owner = catalog::from_proto(in.owner());
    if constexpr (requires { out.layer; }) out.layer = LayerId(in.layer());
    if constexpr (requires { out.node; }) out.node = NodeId(from_proto(in.node()));
    if constexpr (requires { out.key; }) out.key = in.key();
    if constexpr (requires { out.exclusive; }) out.exclusive = in.exclusive();
    if constexpr (requires { out.done; }) out.done = in.done();
    if constexpr (requires { out.sank; }) out.sank = in.sank();
    if constexpr (requires { out.up_to; }) out.up_to = Incarnation(in.incarnation());
    if constexpr (requires { out.cancel; }) out.cancel = in.cancel();
    if constexpr (requires { out.identity; }) out.identity = Identity(in.identity());
    if constexpr (requires { out.stage; }) out.stage = StageId(in.stage());
    if constexpr (requires { out.incremental; }) out.incremental = in.incremental();
    if constexpr (requires { out.unwritten; }) out.unwritten = catalog::from_proto(in.unwritten());
    if constexpr (requires { out.disk; }) out.disk = from_proto(in.disk());
    if constexpr (requires { out.level; }) out.level = Level(in.level());
    if constexpr (requires { out.epoch; }) out.epoch = Epoch(in.epoch());
    if constexpr (std::is_same_v<Fields, NoteGap>) {
        out.first = Epoch(in.first_epoch());
        out.last = Epoch(in.last_epoch());
        out.buckets.assign(in.buckets().begin(), in.buckets().end());
    }
    if constexpr (std::is_same_v<Fields, Set>) out.value = in.number_value();
    if constexpr (std::is_same_v<Fields, SetAttribute>) {
        if (in.has_text_value()) out.value = in.text_value();
    }
    if constexpr (requires { out.claim; }) out.claim = catalog::from_proto(in.claim());
    take_controls(in, out);
    take_safekeeping(in, out);
    return out;
}

template <typename... Kinds>
constexpr auto readers_for(std::type_identity<std::variant<Kinds...>> /*kinds*/) {
    return std::array{action_from<Kinds>...};
}

constexpr std::uint32_t kLastKeyStage = std::to_underlying(KeyHistory::Stage::switched);
/// A kind's number is its position in Action.
constexpr auto kReaders = readers_for(std::type_identity<Action>());
static_assert(kReaders.size() == pb::Change::Kind_ARRAYSIZE);

}  // namespace

pb::Catalog header_of(const Catalog& catalog) {
    pb::Catalog out;
    out.set_format_version(catalog.level.value);
    *out.mutable_position() = to_proto(catalog.position);
    out.set_next_id(catalog.next_id);
    out.set_default_copies(catalog.default_scheme.copies);
    if (const auto pools = pools_of(catalog.default_scheme)) *out.mutable_default_pools() = *pools;
    for (const auto& [id, redundancy] : catalog.redundancies) *out.add_redundancies() = to_proto(redundancy);
    for (const NodeId node : catalog.drained) *out.add_drained() = to_proto(node);
    for (const auto& [key, value] : catalog.settings) {
        pb::Setting& entry = *out.add_settings();
        entry.set_key(key);
        entry.set_value(value);
    }
    for (const auto& [node, up_to] : catalog.lost.runs) {
        pb::Loss& loss = *out.add_lost();
        *loss.mutable_node() = to_proto(node);
        loss.set_up_to(up_to.value);
    }
    for (const auto& [node, number] : catalog.last_requests) put(node, number, *out.add_last_requests());
    for (const auto& lost : catalog.lost.disks) {
        pb::LostDisk& entry = *out.add_lost_disks();
        *entry.mutable_node() = to_proto(lost->node);
        *entry.mutable_disk() = to_proto(lost->disk);
    }
    for (const auto& [node, until] : catalog.maintenance) {
        pb::Maintenance& entry = *out.add_maintenance();
        *entry.mutable_node() = to_proto(node);
        entry.set_until_microseconds(until.time_since_epoch().count());
    }
    if (const auto& keys = catalog.keys) {
        pb::KeyHistory& entry = *out.mutable_keys();
        entry.set_stage(std::to_underlying(keys->stage));
        entry.set_old_key(keys->old_key);
        entry.set_new_key(keys->new_key);
        entry.mutable_replaced()->Add(keys->replaced.begin(), keys->replaced.end());
    }
    out.set_last_log_entry(catalog.last_log_entry);
    return out;
}

std::string encode_header(const Catalog& catalog) {
    pb::Catalog out = header_of(catalog);
    out.set_rows_hash(catalog.rows_hash);
    return out.SerializeAsString();
}

Result<> take_header(const pb::Catalog& in, Catalog& catalog) {
    const Level level(in.format_version());
    if (!level || level > kHighestLevel) {
        return fail(Code::failed,
                    "the catalog has format version {}; this sheep reads only versions up to {}", level.value,
                    kHighestLevel.value);
    }
    const auto malformed = [] { return fail(Code::corrupt, "the catalog is malformed"); };
    catalog.position = from_proto(in.position());
    catalog.level = level;
    catalog.next_id = in.next_id();
    catalog.default_scheme = scheme_from(in.default_copies(), in.default_pools());
    catalog.redundancies.clear();
    catalog.settings.clear();
    catalog.lost = {};
    catalog.drained.clear();
    catalog.last_requests.clear();
    for (const pb::Redundancy& entry : in.redundancies()) {
        const std::optional<Redundancy> pool = from_proto(entry);
        if (!pool) return malformed();
        catalog.redundancies[pool->id] = *pool;
    }
    if (!catalog.has_pools_of(catalog.default_scheme)) return malformed();
    for (const pb::LostDisk& lost : in.lost_disks())
        catalog.lost.disks.push_back(
            std::make_shared<LostDisk>(NodeId(from_proto(lost.node())), from_proto(lost.disk())));
    for (const pb::Setting& entry : in.settings()) catalog.settings[entry.key()] = entry.value();
    for (const pb::Loss& loss : in.lost())
        catalog.lost.runs[NodeId(from_proto(loss.node()))] = Incarnation(loss.up_to());
    for (const pb::Uuid& node : in.drained()) catalog.drained.emplace(from_proto(node));
    for (const pb::RequestId& id : in.last_requests()) {
        catalog.last_requests[NodeId(from_proto(id.node()))] = number_from(id);
    }
    catalog.maintenance.clear();
    for (const pb::Maintenance& entry : in.maintenance())
        catalog.maintenance[NodeId(from_proto(entry.node()))] =
            WallTime(WallTime::duration(entry.until_microseconds()));
    catalog.last_log_entry = in.last_log_entry();
    catalog.keys = nullptr;
    if (const pb::KeyHistory& keys = in.keys(); in.has_keys()) {
        if (keys.stage() > kLastKeyStage) return malformed();
        catalog.keys = std::make_shared<KeyHistory>(
            static_cast<KeyHistory::Stage>(keys.stage()), keys.old_key(), keys.new_key(),
            std::vector(keys.replaced().begin(), keys.replaced().end()));
    }
    return {};
}

pb::Owner to_proto(const Owner& owner) {
    pb::Owner out;
    *out.mutable_node() = to_proto(owner.node);
    out.set_start(owner.start.value);
    return out;
}

Owner from_proto(const pb::Owner& owner) {
    return {.node = NodeId(from_proto(owner.node())), .start = StartId(owner.start())};
}

pb::Claim to_proto(const Claim& claim) {
    pb::Claim out;
    out.set_vdi(claim.vdi.value);
    out.set_generation(claim.generation.value);
    out.set_epoch(claim.epoch.value);
    return out;
}

Claim from_proto(const pb::Claim& claim) {
    return {.vdi = VdiId(claim.vdi()),
            .generation = OwnerGeneration(claim.generation()),
            .epoch = Epoch(claim.epoch())};
}

pb::Change to_proto(const Change& change) {
    pb::Change out;
    put(change.origin, change.number, *out.mutable_id());
    out.set_kind(static_cast<pb::Change::Kind>(change.action.index()));
    std::visit(
        [&out](const auto& action) {
            put_action(action, out);
            put_controls(action, out);
            put_safekeeping(action, out);
        },
        change.action);
    if (change.log_entry) *out.mutable_log_entry() = to_proto(*change.log_entry);
    return out;
}

Result<Change> from_proto(const pb::Change& change) {
    if (!pb::Change::Kind_IsValid(change.kind()) || change.key_stage() > kLastKeyStage ||
        !is_sound(change.safekeeping()))
        return fail(Code::corrupt, "unknown kind of catalog change");
    return Change{
        .origin = NodeId(from_proto(change.id().node())),
        .number = number_from(change.id()),
        .action = kReaders.at(change.kind())(change),
        .log_entry = change.has_log_entry() ? std::optional(from_proto(change.log_entry())) : std::nullopt};
}

Result<Catalog> after_change(Catalog catalog, const pb::Change& change) {
    const auto decoded = from_proto(change);
    if (!decoded) return pass_on(decoded);
    if (auto applied = catalog.apply(*decoded); !applied) return pass_on(applied);
    return catalog;
}

}  // namespace sheepfold::catalog

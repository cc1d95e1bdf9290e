#include "catalog/codec.h"

#include "proto/convert.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::catalog {

using sheepfold::from_proto;
using sheepfold::to_proto;

namespace {

void put(const Owner& owner, pb::Owner& out) {
    *out.mutable_node() = to_proto(owner.node);
    out.set_start(owner.start.value);
}

Owner owner_from(const pb::Owner& owner) {
    return {.node = NodeId(from_proto(owner.node())), .start = StartId(owner.start())};
}

void put(NodeId node, RequestNumber number, pb::RequestId& out) {
    *out.mutable_node() = to_proto(node);
    out.set_incarnation(number.incarnation.value);
    out.set_serial(number.serial);
}

RequestNumber number_from(const pb::RequestId& id) {
    return {.incarnation = Incarnation(id.incarnation()), .serial = id.serial()};
}

void put(const Vdi& vdi, pb::Vdi& out) {
    out.set_id(vdi.id.value);
    out.set_name(vdi.name);
    out.set_tag(vdi.tag);
    out.set_size(vdi.size);
    out.set_copies(vdi.copies);
    out.set_layer(vdi.layer.value);
    out.set_created_microseconds(vdi.created.time_since_epoch().count());
    put(vdi.owner, *out.mutable_owner());
    out.set_tenure(vdi.tenure.value);
    out.set_identity(vdi.identity.value);
    out.set_stage(vdi.stage.value);
    out.set_former_copies(vdi.former_copies);
    if (!vdi.attributes) return;
    for (const auto& [key, value] : *vdi.attributes) {
        pb::Attribute& attribute = *out.add_attributes();
        attribute.set_key(key);
        attribute.set_value(value);
    }
}

Vdi vdi_from(const pb::Vdi& vdi) {
    Attributes attributes;
    for (const pb::Attribute& attribute : vdi.attributes()) attributes[attribute.key()] = attribute.value();
    return {.id = VdiId(vdi.id()),
            .name = vdi.name(),
            .tag = vdi.tag(),
            .size = vdi.size(),
            .copies = static_cast<std::uint8_t>(vdi.copies()),
            .layer = LayerId(vdi.layer()),
            .created = WallTime(WallTime::duration(vdi.created_microseconds())),
            .owner = owner_from(vdi.owner()),
            .tenure = Tenure(vdi.tenure()),
            .attributes = attributes.empty() ? nullptr : std::make_shared<Attributes>(std::move(attributes)),
            .identity = Identity(vdi.identity()),
            .stage = StageId(vdi.stage()),
            .former_copies = static_cast<std::uint8_t>(vdi.former_copies())};
}

void put(const Layer& layer, pb::Layer& out) {
    out.set_id(layer.id.value);
    out.set_parent(layer.parent.value);
    out.set_family(layer.family.value);
    out.set_copies(layer.copies);
    out.set_work(static_cast<std::uint32_t>(layer.work));
    out.set_born(layer.born.value);
    out.set_changed(layer.changed.value);
}

void put(const Gap& gap, pb::Gap& out) {
    out.set_epoch(gap.epoch.value);
    out.set_copies(gap.copies);
    out.mutable_buckets()->Add(gap.buckets.begin(), gap.buckets.end());
    for (const auto& [layer, blocks] : gap.layers) {
        pb::Gap::Reach& reach = *out.add_layers();
        reach.set_layer(layer.value);
        reach.set_blocks(blocks);
    }
}

std::shared_ptr<const Gap> gap_from(const pb::Gap& in) {
    Gap gap{.epoch = Epoch(in.epoch()),
            .copies = static_cast<std::uint8_t>(in.copies()),
            .buckets = {in.buckets().begin(), in.buckets().end()}};
    std::ranges::sort(gap.buckets);
    for (const pb::Gap::Reach& reach : in.layers())
        gap.layers[LayerId(reach.layer())] = std::min(reach.blocks(), kMaxVdiBytes / kBlockBytes);
    return std::make_shared<Gap>(std::move(gap));
}

/// False if a layer is malformed, or some chain never ends.
bool load_layers(const pb::Catalog& in, Catalog& catalog) {
    for (const pb::Layer& entry : in.layers()) {
        const Layer layer{.id = LayerId(entry.id()),
                          .parent = LayerId(entry.parent()),
                          .family = VdiId(entry.family()),
                          .copies = static_cast<std::uint8_t>(entry.copies()),
                          .work = static_cast<Layer::Work>(entry.work()),
                          .born = Epoch(entry.born()),
                          .changed = Epoch(entry.changed())};
        if (!layer.id || !catalog.redundancies.contains(layer.copies) || layer.work > Layer::Work::filling ||
            (layer.work != Layer::Work::none && !layer.parent)) {
            return false;
        }
        catalog.layers.put(layer.id, layer);
    }
    std::set<LayerId> grounded{LayerId()};
    for (const auto& [id, layer] : catalog.layers) {
        std::set<LayerId> path;
        for (LayerId at = id; !grounded.contains(at); at = catalog.layers.at(at).parent) {
            if (!catalog.layers.contains(at) || !path.insert(at).second) return false;
        }
        grounded.merge(path);
    }
    return true;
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
    if constexpr (requires { in.owner; }) put(in.owner, *out.mutable_owner());
    if constexpr (requires { in.layer; }) out.set_layer(in.layer.value);
    if constexpr (requires { in.node; }) *out.mutable_node() = to_proto(in.node);
    if constexpr (requires { in.key; }) out.set_key(in.key);
    if constexpr (requires { in.exclusive; }) out.set_exclusive(in.exclusive);
    if constexpr (requires { in.sank; }) out.set_sank(in.sank);
    if constexpr (requires { in.up_to; }) out.set_incarnation(in.up_to.value);
    if constexpr (requires { in.cancel; }) out.set_cancel(in.cancel);
    if constexpr (requires { in.identity; }) out.set_identity(in.identity.value);
    if constexpr (requires { in.stage; }) out.set_stage(in.stage.value);
    if constexpr (requires { in.incremental; }) out.set_incremental(in.incremental);
    if constexpr (requires { in.unwritten; }) *out.mutable_unwritten() = catalog::to_proto(in.unwritten);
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
    if constexpr (requires { out.owner; }) out.owner = owner_from(in.owner());
    if constexpr (requires { out.layer; }) out.layer = LayerId(in.layer());
    if constexpr (requires { out.node; }) out.node = NodeId(from_proto(in.node()));
    if constexpr (requires { out.key; }) out.key = in.key();
    if constexpr (requires { out.exclusive; }) out.exclusive = in.exclusive();
    if constexpr (requires { out.sank; }) out.sank = in.sank();
    if constexpr (requires { out.up_to; }) out.up_to = Incarnation(in.incarnation());
    if constexpr (requires { out.cancel; }) out.cancel = in.cancel();
    if constexpr (requires { out.identity; }) out.identity = Identity(in.identity());
    if constexpr (requires { out.stage; }) out.stage = StageId(in.stage());
    if constexpr (requires { out.incremental; }) out.incremental = in.incremental();
    if constexpr (requires { out.unwritten; }) out.unwritten = catalog::from_proto(in.unwritten());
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
    return out;
}

template <typename... Kinds>
constexpr auto readers_for(std::type_identity<std::variant<Kinds...>> /*kinds*/) {
    return std::array{action_from<Kinds>...};
}

/// A kind's number is its position in Action.
constexpr auto kReaders = readers_for(std::type_identity<Action>());
static_assert(kReaders.size() == pb::Change::Kind_ARRAYSIZE);

}  // namespace

std::string encode(const Catalog& catalog) {
    pb::Catalog out;
    out.set_format_version(catalog.level.value);
    *out.mutable_position() = to_proto(catalog.position);
    out.set_next_id(catalog.next_id);
    out.set_default_copies(catalog.default_copies);
    for (const auto& [copies, redundancy] : catalog.redundancies) {
        pb::Redundancy& entry = *out.add_redundancies();
        entry.set_copies(copies);
        entry.set_min_copies(redundancy.min_copies);
        entry.set_since(redundancy.since.value);
    }
    for (const auto& [id, vdi] : catalog.vdis) put(vdi, *out.add_vdis());
    for (const auto& [id, layer] : catalog.layers) put(layer, *out.add_layers());
    for (const auto& gap : catalog.gaps) put(*gap, *out.add_gaps());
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
    return out.SerializeAsString();
}

Result<Catalog> decode_catalog(const std::string& bytes) {
    const auto in = wire::parse<pb::Catalog>(bytes);
    if (!in) return pass_on(in);
    const Level level(in->format_version());
    if (!level || level > kHighestLevel) {
        return fail(Code::failed,
                    "the catalog has format version {}; this sheep reads only versions up to {}", level.value,
                    kHighestLevel.value);
    }
    const auto malformed = [] { return fail(Code::corrupt, "the catalog is malformed"); };
    Catalog catalog{.position = from_proto(in->position()),
                    .level = level,
                    .next_id = in->next_id(),
                    .default_copies = static_cast<std::uint8_t>(in->default_copies())};
    for (const pb::Redundancy& entry : in->redundancies()) {
        if (entry.copies() > kMaxCopies || entry.min_copies() < 1 || entry.min_copies() > entry.copies()) {
            return malformed();
        }
        const auto copies = static_cast<std::uint8_t>(entry.copies());
        catalog.redundancies[copies] = {.copies = copies,
                                        .min_copies = static_cast<std::uint8_t>(entry.min_copies()),
                                        .since = Epoch(entry.since())};
    }
    if (!catalog.redundancies.contains(catalog.default_copies) || !load_layers(*in, catalog))
        return malformed();
    for (const pb::Vdi& entry : in->vdis()) {
        Vdi vdi = vdi_from(entry);
        if (!catalog.redundancies.contains(vdi.copies) || vdi.size > kMaxVdiBytes ||
            (vdi.former_copies != 0 && !catalog.redundancies.contains(vdi.former_copies)) ||
            catalog.vdis.contains(vdi.id) || !catalog.layers.contains(vdi.layer)) {
            return malformed();
        }
        catalog.insert(std::move(vdi));
    }
    for (const pb::Gap& gap : in->gaps()) catalog.gaps.push_back(gap_from(gap));
    for (const pb::Setting& entry : in->settings()) catalog.settings[entry.key()] = entry.value();
    for (const pb::Loss& loss : in->lost())
        catalog.lost.runs[NodeId(from_proto(loss.node()))] = Incarnation(loss.up_to());
    for (const pb::Uuid& node : in->drained()) catalog.drained.emplace(from_proto(node));
    for (const pb::RequestId& id : in->last_requests()) {
        catalog.last_requests[NodeId(from_proto(id.node()))] = number_from(id);
    }
    return catalog;
}

pb::Claim to_proto(const Claim& claim) {
    pb::Claim out;
    out.set_vdi(claim.vdi.value);
    out.set_tenure(claim.tenure.value);
    out.set_epoch(claim.epoch.value);
    return out;
}

Claim from_proto(const pb::Claim& claim) {
    return {.vdi = VdiId(claim.vdi()), .tenure = Tenure(claim.tenure()), .epoch = Epoch(claim.epoch())};
}

pb::Change to_proto(const Change& change) {
    pb::Change out;
    put(change.origin, change.number, *out.mutable_id());
    out.set_kind(static_cast<pb::Change::Kind>(change.action.index()));
    std::visit([&out](const auto& action) { put_action(action, out); }, change.action);
    return out;
}

Result<Change> from_proto(const pb::Change& change) {
    if (!pb::Change::Kind_IsValid(change.kind()))
        return fail(Code::corrupt, "unknown kind of catalog change");
    return Change{.origin = NodeId(from_proto(change.id().node())),
                  .number = number_from(change.id()),
                  .action = kReaders.at(change.kind())(change)};
}

}  // namespace sheepfold::catalog

#include "catalog/codec.h"

#include "proto/convert.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::catalog {
namespace {

using sheepfold::from_proto;
using sheepfold::to_proto;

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
    out.set_size(vdi.size);
    out.set_copies(vdi.copies);
    out.set_layer(vdi.layer.value);
    out.set_created_microseconds(vdi.created.time_since_epoch().count());
    put(vdi.owner, *out.mutable_owner());
    out.set_tenure(vdi.tenure.value);
}

Vdi vdi_from(const pb::Vdi& vdi) {
    return {.id = VdiId(vdi.id()),
            .name = vdi.name(),
            .size = vdi.size(),
            .copies = static_cast<std::uint8_t>(vdi.copies()),
            .layer = LayerId(vdi.layer()),
            .created = WallTime(WallTime::duration(vdi.created_microseconds())),
            .owner = owner_from(vdi.owner()),
            .tenure = Tenure(vdi.tenure())};
}

void put(const CreateVdi& create, pb::Change& out) {
    put(Vdi{.name = create.name, .size = create.size, .created = create.time}, *out.mutable_create());
    out.mutable_create()->set_copies(create.copies);
}

void put(const DeleteVdi& remove, pb::Change& out) {
    out.set_remove(remove.name);
}

void put(const SetOwner& change, pb::Change& out) {
    out.mutable_set_owner()->set_vdi(change.vdi.value);
    out.mutable_set_owner()->set_from_tenure(change.from.value);
    put(change.owner, *out.mutable_set_owner()->mutable_owner());
}

void put(const Set& set, pb::Change& out) {
    out.mutable_set()->set_key(set.key);
    out.mutable_set()->set_value(set.value);
}

void put(const DeclareLost& declare, pb::Change& out) {
    *out.mutable_declare_lost() = to_proto(declare.node);
}

void put(const Erase& erase, pb::Change& out) {
    out.mutable_erase()->set_copies(erase.copies);
    out.mutable_erase()->set_min_copies(erase.min_copies);
}

Result<Action> action_from(const pb::Change& change) {
    switch (change.action_case()) {
        case pb::Change::kCreate: {
            const Vdi vdi = vdi_from(change.create());
            return CreateVdi{
                .name = vdi.name, .size = vdi.size, .copies = change.create().copies(), .time = vdi.created};
        }
        case pb::Change::kRemove: return DeleteVdi{.name = change.remove()};
        case pb::Change::kSetOwner:
            return SetOwner{.vdi = VdiId(change.set_owner().vdi()),
                            .from = Tenure(change.set_owner().from_tenure()),
                            .owner = owner_from(change.set_owner().owner())};
        case pb::Change::kSet: return Set{.key = change.set().key(), .value = change.set().value()};
        case pb::Change::kDeclareLost: return DeclareLost{.node = NodeId(from_proto(change.declare_lost()))};
        case pb::Change::kErase:
            return Erase{.copies = change.erase().copies(), .min_copies = change.erase().min_copies()};
        case pb::Change::ACTION_NOT_SET: break;
    }
    return fail(Code::corrupt, "unknown kind of catalog change");
}

}  // namespace

std::string encode(const Catalog& catalog) {
    pb::Catalog out;
    out.set_format_version(kCatalogVersion);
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
    for (const auto& [key, value] : catalog.settings) {
        pb::Setting& entry = *out.add_settings();
        entry.set_key(key);
        entry.set_value(value);
    }
    for (const NodeId node : catalog.lost) *out.add_lost() = to_proto(node);
    for (const auto& [node, number] : catalog.last_requests) put(node, number, *out.add_last_requests());
    return out.SerializeAsString();
}

Result<Catalog> decode_catalog(const std::string& bytes) {
    const auto in = wire::parse<pb::Catalog>(bytes);
    if (!in) return pass_on(in);
    if (in->format_version() != kCatalogVersion) {
        return fail(Code::failed, "the catalog has format version {}; this sheep reads only version {}",
                    in->format_version(), kCatalogVersion);
    }
    const auto malformed = [] { return fail(Code::corrupt, "the catalog is malformed"); };
    Catalog catalog{.position = from_proto(in->position()),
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
    if (!catalog.redundancies.contains(catalog.default_copies)) return malformed();
    for (const pb::Vdi& entry : in->vdis()) {
        Vdi vdi = vdi_from(entry);
        if (!catalog.redundancies.contains(vdi.copies) || vdi.size > kMaxVdiBytes ||
            catalog.vdis.contains(vdi.id)) {
            return malformed();
        }
        catalog.insert(std::move(vdi));
    }
    for (const pb::Setting& entry : in->settings()) catalog.settings[entry.key()] = entry.value();
    for (const pb::Uuid& node : in->lost()) catalog.lost.emplace(from_proto(node));
    for (const pb::RequestId& id : in->last_requests()) {
        catalog.last_requests[NodeId(from_proto(id.node()))] = number_from(id);
    }
    return catalog;
}

pb::Change to_proto(const Change& change) {
    pb::Change out;
    put(change.origin, change.number, *out.mutable_id());
    std::visit([&out](const auto& action) { put(action, out); }, change.action);
    return out;
}

Result<Change> from_proto(const pb::Change& change) {
    auto action = action_from(change);
    if (!action) return pass_on(action);
    return Change{.origin = NodeId(from_proto(change.id().node())),
                  .number = number_from(change.id()),
                  .action = std::move(*action)};
}

}  // namespace sheepfold::catalog

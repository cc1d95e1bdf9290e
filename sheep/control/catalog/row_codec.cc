#include "control/catalog/row_codec.h"

#include "control/catalog/codec.h"

namespace sheepfold::catalog {

pb::Vdi to_proto(const Vdi& vdi) {
    pb::Vdi out;
    out.set_id(vdi.id.value);
    out.set_name(vdi.name);
    out.set_tag(vdi.tag);
    out.set_size(vdi.size);
    out.set_copies(vdi.copies);
    out.set_layer(vdi.layer.value);
    out.set_created_microseconds(vdi.created.time_since_epoch().count());
    if (vdi.owner.node || vdi.owner.start) *out.mutable_owner() = to_proto(vdi.owner);
    out.set_generation(vdi.generation.value);
    out.set_identity(vdi.identity.value);
    out.set_stage(vdi.stage.value);
    out.set_former_copies(vdi.former_copies);
    return out;
}

std::optional<Vdi> from_proto(const pb::Vdi& vdi) {
    if (vdi.id() == 0 || vdi.copies() < 1 || std::max(vdi.copies(), vdi.former_copies()) > kMaxCopies ||
        vdi.size() > kMaxVdiBytes)
        return std::nullopt;
    return Vdi{.id = VdiId(vdi.id()),
               .name = vdi.name(),
               .tag = vdi.tag(),
               .size = vdi.size(),
               .copies = static_cast<std::uint8_t>(vdi.copies()),
               .layer = LayerId(vdi.layer()),
               .created = WallTime(WallTime::duration(vdi.created_microseconds())),
               .owner = from_proto(vdi.owner()),
               .generation = OwnerGeneration(vdi.generation()),
               .identity = Identity(vdi.identity()),
               .stage = StageId(vdi.stage()),
               .former_copies = static_cast<std::uint8_t>(vdi.former_copies())};
}

pb::Layer to_proto(const Layer& layer) {
    pb::Layer out;
    out.set_id(layer.id.value);
    out.set_parent(layer.parent.value);
    out.set_family(layer.family.value);
    out.set_copies(layer.copies);
    out.set_work(static_cast<std::uint32_t>(layer.work));
    out.set_born(layer.born.value);
    out.set_changed(layer.changed.value);
    return out;
}

pb::Gap to_proto(const Gap& gap) {
    pb::Gap out;
    out.set_epoch(gap.epoch.value);
    out.set_copies(gap.copies);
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
            .copies = static_cast<std::uint8_t>(in.copies()),
            .buckets = {in.buckets().begin(), in.buckets().end()}};
    std::ranges::sort(gap.buckets);
    for (const pb::Gap::Reach& reach : in.layers())
        gap.layers[LayerId(reach.layer())] = std::min(reach.blocks(), kMaxVdiBytes / kBlockBytes);
    return std::make_shared<Gap>(std::move(gap));
}

std::optional<Layer> from_proto(const pb::Layer& layer) {
    constexpr auto kThinning = std::to_underlying(Layer::Work::thinning);
    if (layer.id() == 0 || layer.copies() < 1 || layer.copies() > kMaxCopies || layer.work() > kThinning ||
        (layer.work() != 0 && layer.work() != kThinning && layer.parent() == 0))
        return std::nullopt;
    return Layer{.id = LayerId(layer.id()),
                 .parent = LayerId(layer.parent()),
                 .family = VdiId(layer.family()),
                 .copies = static_cast<std::uint8_t>(layer.copies()),
                 .work = static_cast<Layer::Work>(layer.work()),
                 .born = Epoch(layer.born()),
                 .changed = Epoch(layer.changed())};
}

}  // namespace sheepfold::catalog

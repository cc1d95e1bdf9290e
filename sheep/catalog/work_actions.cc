// The orders that begin and end background work on a VDI's layers.

#include <set>

#include "catalog/actions.h"
#include "catalog/layer_tree.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

/// The layers that the VDI or one of its snapshots reads.
std::set<LayerId> layers_read_by(const Catalog& catalog, const Vdi& vdi) {
    std::vector<const Vdi*> readers = catalog.snapshots_of(vdi.name);
    readers.push_back(&vdi);
    std::set<LayerId> layers;
    for (const Vdi* reader : readers) {
        for (LayerId at = reader->layer; at && layers.insert(at).second;) at = catalog.layers.at(at).parent;
    }
    return layers;
}

void set_copies(Catalog& catalog, Vdi& vdi, std::uint8_t copies) {
    vdi.copies = copies;
    for (const Vdi* snapshot : catalog.snapshots_of(vdi.name))
        catalog.vdis.edit(snapshot->id).copies = copies;
    if (catalog.level < kLevel2) return;

    // The newest layer is the last to be converted, and new writes must not wait for that.
    if (catalog.layers.at(vdi.layer).copies != copies ||
        catalog.layers.at(vdi.layer).work != Layer::Work::none)
        push_layer(catalog, vdi);
    // Blocks stop sinking into a layer that has the wrong copies now. It is converted first.
    Tree tree(catalog);
    for (const LayerId id : layers_read_by(catalog, vdi)) {
        const Layer layer = catalog.layers.at(id);
        if (layer.work != Layer::Work::sinking ||
            catalog.layers.at(layer.parent).copies == tree[id].wanted_copies)
            continue;
        catalog.layers.edit(id).work = Layer::Work::none;
        touch_layer(catalog, id);
        touch_layer(catalog, layer.parent);
    }
}

/// The layer that is being filled for this VDI, and not for a snapshot of another that it rests on.
LayerId find_filling(const Catalog& catalog, const Vdi& vdi) {
    Tree tree(catalog);
    for (const Layer& layer : catalog.chain(vdi.layer)) {
        if (const Vdi* named = tree[layer.id].named; named != nullptr && named->name != vdi.name) break;
        if (layer.work == Layer::Work::filling) return layer.id;
    }
    return {};
}

}  // namespace

bool is_changing_copies(const Catalog& catalog, const Vdi& vdi) {
    if (vdi.former_copies == 0 || vdi.former_copies == vdi.copies) return false;
    Tree tree(catalog);
    return std::ranges::any_of(layers_read_by(catalog, vdi), [&](LayerId id) {
        return catalog.layers.at(id).copies == vdi.former_copies &&
               tree[id].wanted_copies != vdi.former_copies;
    });
}

/// The new layer goes below the VDI's own snapshots, so that they come free of the origin too.
Result<> perform(Catalog& catalog, const Flatten& flatten) {
    const auto found = catalog.find(flatten.name);
    if (!found) return pass_on(found);
    const Vdi& vdi = **found;
    std::set<LayerId> foreign;
    for (const auto& [id, other] : catalog.vdis) {
        if (other.name == vdi.name) continue;
        for (LayerId at = other.layer; at && foreign.insert(at).second;) at = catalog.layers.at(at).parent;
    }
    Tree tree(catalog);
    const std::vector<Layer> chain = catalog.chain(vdi.layer);
    // Clones of this VDI read its own snapshots too, which does not make those foreign.
    auto lowest = chain.begin();
    for (auto layer = chain.begin(); layer != chain.end(); ++layer) {
        const Vdi* named = tree[layer->id].named;
        if (named != nullptr && named->name != vdi.name) break;
        if (named != nullptr) lowest = layer;
    }
    while (lowest->parent && (lowest->work == Layer::Work::sinking || !foreign.contains(lowest->parent)))
        ++lowest;
    if (!lowest->parent || lowest->work == Layer::Work::filling) return {};

    const LayerId added = add_layer(catalog, lowest->parent, lowest->family, tree[lowest->id].wanted_copies);
    catalog.layers.edit(added).work = Layer::Work::filling;
    catalog.layers.edit(lowest->id).parent = added;
    return {};
}

Result<> perform(Catalog& catalog, const AlterCopies& alter) {
    const auto found = catalog.find_writable(alter.name);
    if (!found) return pass_on(found);
    if (auto checked = check_copies(alter.copies, 1); !checked) return checked;
    if (catalog.level >= kLevel2) {
        if (alter.claim.vdi != (*found)->id) return fail(Code::retry, "the VDI has changed meanwhile");
        if (const auto claimed = check_claim(catalog, alter.claim); !claimed) return pass_on(claimed);
    }
    add_redundancy(catalog, alter.copies);
    Vdi& vdi = catalog.vdis.edit(catalog.names.at(alter.name));
    if (catalog.level >= kLevel2 && !is_changing_copies(catalog, vdi)) vdi.former_copies = vdi.copies;
    set_copies(catalog, vdi, static_cast<std::uint8_t>(alter.copies));
    return {};
}

Result<> perform(Catalog& catalog, const CancelWork& cancel) {
    const auto found = check_claim(catalog, cancel.claim);
    if (!found) return pass_on(found);
    Vdi& vdi = **found;
    const LayerId filling = find_filling(catalog, vdi);
    const bool converting = is_changing_copies(catalog, vdi);
    if (!filling && !converting)
        return fail(Code::failed, "{} is neither being flattened nor given other copies",
                    quoted_text(vdi.name));

    if (filling) {
        const LayerId below = catalog.layers.at(filling).parent;
        for (const auto before = catalog.layers; const auto& [id, layer] : before) {
            if (layer.parent == filling) catalog.layers.edit(id).parent = below;
        }
        prune_layers(catalog);
    }
    if (converting) set_copies(catalog, vdi, std::exchange(vdi.former_copies, 0));
    return {};
}

}  // namespace sheepfold::catalog

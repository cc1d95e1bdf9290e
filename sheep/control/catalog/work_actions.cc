// The orders that begin and end background work on a VDI's layers.

#include <set>

#include "control/catalog/actions.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

/// The layers that the VDI or one of its snapshots reads.
std::set<LayerId> layers_read_by(const Catalog& catalog, const Vdi& vdi) {
    std::vector<const Vdi*> readers = catalog.own_snapshots(vdi);
    readers.push_back(&vdi);
    std::set<LayerId> layers;
    for (const Vdi* reader : readers) {
        for (LayerId at = reader->layer; at && layers.insert(at).second;) at = catalog.layers.at(at).parent;
    }
    return layers;
}

void set_scheme(Catalog& catalog, Vdi vdi, Scheme scheme) {
    std::vector<Vdi> snapshots;
    for (const Vdi* snapshot : catalog.own_snapshots(vdi)) snapshots.push_back(*snapshot);
    for (Vdi& snapshot : snapshots) {
        snapshot.scheme = scheme;
        catalog.put(std::move(snapshot));
    }
    vdi.scheme = scheme;
    catalog.put(vdi);
    if (catalog.level < kLevel2) return;

    // The newest layer is the last to be converted, and new writes must not wait for that.
    if (catalog.layers.at(vdi.layer).scheme != scheme ||
        catalog.layers.at(vdi.layer).work != Layer::Work::none)
        rebase(catalog, vdi, vdi.layer);
    // Blocks stop sinking into a layer that has the wrong scheme now. It is converted first.
    catalog.layers.settle();
    for (const LayerId id : layers_read_by(catalog, vdi)) {
        const LayerTree::Node layer = catalog.layers.at(id);
        if (layer.work != Layer::Work::sinking || catalog.layers.at(layer.parent).scheme == layer.wanted)
            continue;
        set_work(catalog, id, Layer::Work::none);
        touch_layer(catalog, id);
        touch_layer(catalog, layer.parent);
    }
}

/// Whether they are one VDI, or snapshots of it.
bool are_kin(const Catalog& catalog, const Vdi& one, const Vdi& other) {
    if (one.is_trashed() || other.is_trashed()) return vdi_of(catalog, one) == vdi_of(catalog, other);
    return one.name == other.name && one.lineage() == other.lineage();
}

/// Null if no VDI or snapshot has it as its newest.
const Vdi* named_by(const Catalog& catalog, LayerId layer) {
    return catalog.find(catalog.layers.at(layer).named);
}

/// The layer that is being filled for this VDI, and not for a snapshot of another that it rests on.
LayerId find_filling(const Catalog& catalog, const Vdi& vdi) {
    for (const Layer& layer : catalog.chain(vdi.layer)) {
        if (const Vdi* named = named_by(catalog, layer.id);
            named != nullptr && !are_kin(catalog, *named, vdi))
            break;
        if (layer.work == Layer::Work::filling) return layer.id;
    }
    return {};
}

/// How many layers from the top of a chain are read only by the kin of this VDI.
std::size_t count_private(const Catalog& catalog, std::span<const Layer> chain, const Vdi& vdi) {
    bool foreign = false;
    const auto is_own = [&](VdiId reader) {
        foreign = !are_kin(catalog, catalog.vdis.at(reader), vdi);
        return !foreign;
    };
    for (std::size_t i = 0; i < chain.size(); ++i) {
        catalog.layers.for_each_reader(chain[i].id, is_own, i == 0 ? LayerId() : chain[i - 1].id);
        if (foreign) return i;
    }
    return chain.size();
}

}  // namespace

bool is_changing_copies(const Catalog& catalog, const Vdi& vdi) {
    if (!vdi.former_scheme || vdi.former_scheme == vdi.scheme) return false;
    return std::ranges::any_of(layers_read_by(catalog, vdi), [&](LayerId id) {
        const LayerTree::Node& layer = catalog.layers.at(id);
        return layer.scheme == vdi.former_scheme && layer.wanted != vdi.former_scheme;
    });
}

/// The new layer goes below the VDI's own snapshots, so that they come free of the origin too.
Result<> perform(Catalog& catalog, const Flatten& flatten) {
    const auto found = catalog.find(flatten.name);
    if (!found) return pass_on(found);
    const Vdi& vdi = **found;
    const std::vector<Layer> chain = catalog.chain(vdi.layer);
    // Clones of this VDI read its own snapshots too, which does not make those foreign.
    auto lowest = chain.begin();
    for (auto layer = chain.begin(); layer != chain.end(); ++layer) {
        const Vdi* named = named_by(catalog, layer->id);
        if (named != nullptr && !are_kin(catalog, *named, vdi)) break;
        if (named != nullptr) lowest = layer;
    }
    const auto first_foreign = chain.begin() + count_private(catalog, chain, vdi);
    while (lowest->parent && (lowest->work == Layer::Work::sinking || lowest + 1 < first_foreign)) ++lowest;
    if (!lowest->parent || lowest->work == Layer::Work::filling) return {};

    const LayerId added =
        add_layer(catalog, lowest->parent, lowest->family, catalog.layers.at(lowest->id).wanted);
    set_work(catalog, added, Layer::Work::filling);
    set_parent(catalog, lowest->id, added);
    return {};
}

Result<> perform(Catalog& catalog, const AlterCopies& alter) {
    const auto found = catalog.find_writable(alter.name);
    if (!found) return pass_on(found);
    if (auto checked = check_copies(alter.copies, 1); !checked && alter.storage.empty()) return checked;
    if (catalog.level >= kLevel2) {
        if (alter.claim.vdi != (*found)->id) return fail(Code::retry, "the VDI has changed meanwhile");
        if (const auto claimed = check_claim(catalog, alter.claim); !claimed) return pass_on(claimed);
    }
    Vdi vdi = **found;
    const auto scheme = change_scheme(catalog, vdi.scheme, alter.copies, alter.storage);
    if (!scheme) return pass_on(scheme);
    if (catalog.level >= kLevel2 && !is_changing_copies(catalog, vdi)) vdi.former_scheme = vdi.scheme;
    set_scheme(catalog, std::move(vdi), *scheme);
    return {};
}

Result<> perform(Catalog& catalog, const CancelWork& cancel) {
    auto found = check_order(catalog, cancel.claim);
    if (!found) return pass_on(found);
    Vdi& vdi = *found;
    const LayerId filling = find_filling(catalog, vdi);
    const bool converting = is_changing_copies(catalog, vdi);
    if (!filling && !converting)
        return fail(Code::failed, "{} is neither being flattened nor given other copies",
                    quoted_text(vdi.name));

    if (filling) {
        const LayerId below = catalog.layers.at(filling).parent;
        for (const LayerId child : catalog.layers.children_of(filling)) set_parent(catalog, child, below);
    }
    if (converting) {
        const Scheme scheme = std::exchange(vdi.former_scheme, {});
        set_scheme(catalog, std::move(vdi), scheme);
    }
    return {};
}

}  // namespace sheepfold::catalog

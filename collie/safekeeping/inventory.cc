#include "safekeeping/inventory.h"

#include <set>

#include "commands/vdi.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {

Result<Inventory> Inventory::take(Session& session, bool with_usage) {
    admin::pb::VdiQuery query;
    query.set_with_usage(with_usage);
    auto list = list_vdis(session, query);
    if (!list) return pass_on(list);
    return Inventory(
        {std::move_iterator(list->mutable_vdis()->begin()), std::move_iterator(list->mutable_vdis()->end())});
}

Inventory::Inventory(std::vector<VdiInfo> images) : images_(std::move(images)) {
    std::ranges::sort(images_, {}, &VdiInfo::id);
    // One that is renamed between two pages may come twice.
    images_.erase(std::ranges::unique(images_, {}, &VdiInfo::id).begin(), images_.end());
    for (const VdiInfo& image : images_) by_name_[full_name(image)] = &image;
}

const VdiInfo* Inventory::find(std::uint64_t id) const {
    const auto found = std::ranges::lower_bound(images_, id, {}, &VdiInfo::id);
    return found != images_.end() && found->id() == id ? &*found : nullptr;
}

const VdiInfo* Inventory::find(const std::string& full_name) const {
    const auto found = by_name_.find(full_name);
    return found == by_name_.end() ? nullptr : found->second;
}

Inventory::Images Inventory::snapshots_named(const std::string& name) const {
    const std::string prefix = name + '@';
    Images snapshots;
    for (auto entry = by_name_.lower_bound(prefix);
         entry != by_name_.end() && entry->first.starts_with(prefix); ++entry)
        snapshots.push_back(entry->second);
    std::ranges::sort(snapshots, {}, &VdiInfo::id);
    return snapshots;
}

Inventory::Images Inventory::own_snapshots(const VdiInfo& vdi) const {
    Images snapshots = snapshots_named(vdi.name());
    std::erase_if(snapshots, std::mem_fn(&VdiInfo::orphaned));
    return snapshots;
}

Result<Inventory::Images> Inventory::select(const std::vector<std::string>& names) const {
    std::set<const VdiInfo*> named;
    for (const std::string& name : names) {
        const VdiInfo* vdi = name.starts_with('@')
                                 ? find(parse_number(name.substr(1), 1, UINT64_MAX).value_or(0))
                                 : find(name);
        if (vdi == nullptr) return fail(Code::missing, "there is no VDI named {}", quoted_text(name));
        if (!vdi->tag().empty())
            return fail(Code::invalid, "{} is a snapshot; name its VDI", quoted_text(name));
        named.insert(vdi);
    }
    Images vdis;
    for (const VdiInfo& image : images_) {
        if (names.empty() ? image.tag().empty() : named.contains(&image)) vdis.push_back(&image);
    }
    return vdis;
}

}  // namespace sheepfold::collie

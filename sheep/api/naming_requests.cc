// Deleting, the trash, and renaming.

#include "api/requests.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

constexpr std::size_t kTrashPageVdis = 2048;

/// What the caller sees of the trash, by name, after the place that `query` gives. With a name, also its
/// snapshots.
std::vector<const catalog::Vdi*> select_trashed(const catalog::Catalog& catalog, const pb::VdiQuery& query,
                                                const Caller& caller, std::size_t most) {
    std::vector<const catalog::Vdi*> vdis;
    const auto add = [&](const catalog::Vdi& vdi) {
        if (catalog.check_visible(caller.client, vdi.full_name())) vdis.push_back(&vdi);
    };
    if (query.name().starts_with('@')) {
        for (const catalog::Vdi* vdi : catalog.find_trashed(query.name())) add(*vdi);
        return vdis;
    }
    const std::string wanted = catalog::Catalog::name_key(query.name());
    std::pair<std::string, VdiId> from(wanted, VdiId());
    if (Decoder after(query.after()); after.into(from.second).ok())
        from = {std::string(after.raw(after.remaining())), from.second.next()};
    for (auto entry = catalog.trash.lower_bound(from); entry != catalog.trash.end() && vdis.size() < most;
         ++entry) {
        const auto& [key, id] = entry->first;
        if (query.has_name() && key != wanted && !key.starts_with(wanted + '\0')) break;
        add(catalog.vdis.at(id));
    }
    return vdis;
}

std::unexpected<Error> not_in_trash(const std::string& name) {
    return fail(Code::missing, "{} is not in the trash; see 'collie vdi list --trash'",
                quoted_text(name.substr(0, 2 * kMaxNameBytes + 1)));
}

}  // namespace

Task<Result<pb::Deleted>> vdi_delete(Context& context, const pb::VdiName& request, const Caller& caller) {
    pb::Removal removal;
    removal.set_name(request.name());
    co_return co_await vdi_remove(context, removal, caller);
}

Task<Result<pb::Deleted>> vdi_remove(Context& context, const pb::Removal& request, const Caller& caller) {
    const auto before = co_await context.current_catalog();
    if (!before) co_return pass_on(before);
    const auto vdi = (*before)->find(request.name());
    if (!vdi) co_return pass_on(vdi);
    catalog::Action remove = catalog::DeleteVdi{
        .name = request.name(), .trash = request.trash(), .purge = request.purge(), .time = wall_time()};
    if (auto done = co_await context.change(std::move(remove), caller); !done) co_return pass_on(done);
    const std::size_t snapshots = (*vdi)->is_snapshot() ? 0 : (*before)->own_snapshots(**vdi).size();
    pb::Deleted deleted;
    // Those of backups and mirrors go with their VDI.
    const catalog::Catalog& after = *context.membership.view().catalog;
    if (snapshots > 0 && !request.purge())
        deleted.set_snapshots_kept(std::ranges::count_if(
            (*before)->own_snapshots(**vdi),
            [&after](const catalog::Vdi* one) { return after.find(one->id) != nullptr; }));
    deleted.set_count(1 + snapshots - deleted.snapshots_kept());
    deleted.set_trashed(context.membership.view().catalog->find((*vdi)->id) != nullptr);
    co_return deleted;
}

Task<Result<pb::VdiInfo>> vdi_undelete(Context& context, const pb::VdiChange& request, const Caller& caller) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    if ((*current)->level < kLevel2) co_return catalog::needs_level(kLevel2);
    const std::vector<const catalog::Vdi*> found = (*current)->find_trashed(request.source());
    if (found.empty()) co_return not_in_trash(request.source());
    const VdiId id = found.front()->id;
    catalog::Action undelete = catalog::Undelete{.vdi = id, .new_name = request.name()};
    const auto done = co_await context.change(std::move(undelete), caller);
    if (!done && done.error().code == Code::exists)
        co_return fail(Code::exists, "{}; give it another name with 'collie vdi undelete NAME NEW'",
                       done.error().message);
    if (!done) co_return pass_on(done);
    co_return describe_vdi(context, id);
}

Task<Result<pb::VdiList>> vdi_trash(Context& context, const pb::VdiQuery& request, const Caller& caller) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    const std::vector<const catalog::Vdi*> page = select_trashed(**current, request, caller, kTrashPageVdis);
    if (page.empty() && request.has_name() && request.after().empty()) co_return not_in_trash(request.name());
    LayerUsage usage;
    if (request.with_usage() && !page.empty()) usage = co_await gather_layer_usage(context);
    catalog::Standings standings(**current, usage.blocks);
    pb::VdiList list;
    for (const catalog::Vdi* vdi : page) {
        pb::VdiInfo& info = *list.add_vdis() = info_of(context, *vdi);
        info.set_used(standings.of(*vdi).own_blocks * kBlockBytes);
        info.set_trashed(vdi->controls().trashed.time_since_epoch() / 1s);
        info.set_expires(info.trashed() + static_cast<std::int64_t>((*current)->get(kTrashTime)));
    }
    if (page.size() == kTrashPageVdis)
        list.set_next(encode_fields(page.back()->id) + catalog::Catalog::name_key(page.back()->full_name()));
    co_return list;
}

Task<Result<pb::Deleted>> vdi_empty_trash(Context& context, const pb::VdiQuery& request,
                                          const Caller& caller) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    catalog::EmptyTrash empty;
    for (const catalog::Vdi* vdi :
         select_trashed(**current, request, caller, catalog::EmptyTrash::kMostAtOnce)) {
        empty.vdis.push_back(vdi->id);
        empty.time = std::max(empty.time, vdi->controls().trashed);
    }
    pb::Deleted deleted;
    deleted.set_count(empty.vdis.size());
    if (empty.vdis.empty()) co_return deleted;
    catalog::Action action = std::move(empty);
    if (auto done = co_await context.change(std::move(action), caller); !done) co_return pass_on(done);
    co_return deleted;
}

Task<Result<pb::VdiInfo>> vdi_rename(Context& context, const pb::VdiChange& request, const Caller& caller) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    const auto vdi = (*current)->find(request.source());
    if (!vdi) co_return pass_on(vdi);
    catalog::Action rename = catalog::Rename{.name = request.source(), .new_name = request.name()};
    if (auto done = co_await context.change(std::move(rename), caller); !done) co_return pass_on(done);
    co_return describe_vdi(context, (*vdi)->id);
}

}  // namespace sheepfold::api

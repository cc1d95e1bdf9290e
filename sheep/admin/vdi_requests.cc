#include "admin/requests.h"

namespace sheepfold::admin {
namespace {

pb::VdiInfo info_of(const Context& context, const catalog::Vdi& vdi) {
    pb::VdiInfo info;
    info.set_name(vdi.name);
    info.set_id(vdi.id.value);
    info.set_size(vdi.size);
    info.set_copies(vdi.copies);
    info.set_unix_seconds(vdi.created.time_since_epoch() / 1s);
    if (const Member* owner = vdi.owner_in(context.membership.log().latest()))
        info.set_owner(to_string(owner->address));
    return info;
}

}  // namespace

wire::Reply describe_vdi(const Context& context, const std::string& name) {
    const auto vdi = context.membership.view().catalog->find(name);
    if (!vdi) return pass_on(vdi);
    return wire::to_message(info_of(context, **vdi));
}

Task<wire::Reply> vdi_create(Context& context, const pb::CreateVdi& request) {
    catalog::Action create = catalog::CreateVdi{
        .name = request.name(), .size = request.size(), .copies = request.copies(), .time = wall_time()};
    if (auto done = co_await context.change(std::move(create)); !done) co_return pass_on(done);
    co_return describe_vdi(context, request.name());
}

Task<wire::Reply> vdi_list(Context& context, const pb::VdiName& request) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    const catalog::Catalog& catalog = **current;
    pb::VdiList list;
    if (request.has_name()) {
        const auto vdi = catalog.find(request.name());
        if (!vdi) co_return pass_on(vdi);
        *list.add_vdis() = info_of(context, **vdi);
    } else {
        for (const auto& [name, id] : catalog.names) *list.add_vdis() = info_of(context, *catalog.find(id));
    }
    co_return wire::to_message(list);
}

Task<wire::Reply> vdi_delete(Context& context, const pb::VdiName& request) {
    catalog::Action remove = catalog::DeleteVdi{.name = request.name()};
    if (auto done = co_await context.change(std::move(remove)); !done) co_return pass_on(done);
    co_return wire::Message();
}

}  // namespace sheepfold::admin

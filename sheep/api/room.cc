#include "api/room.h"

#include "api/requests.h"
#include "control/catalog/vetting.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

using BytesByAddress = std::map<std::string, double>;

/// What each member holds of these blocks.
BytesByAddress spread(const catalog::ClassBlocks& blocks, const catalog::Catalog& catalog,
                      const EpochRecord& record) {
    BytesByAddress bytes;
    for (const auto& [copies, count] : blocks) {
        const Placement placement(record, catalog.redundancies.at(copies));
        std::map<const Member*, unsigned> shards;
        for (std::uint16_t bucket = 0; bucket < record.charter.buckets && count > 0; ++bucket) {
            for (const Member* holder : placement.holders(bucket).nodes) ++shards[holder];
        }
        for (const auto& [holder, held] : shards)
            bytes[to_string(holder->address)] +=
                static_cast<double>(count * kBlockBytes) * held / record.charter.buckets;
    }
    return bytes;
}

/// What each member will hold once all work that the catalog calls for is done.
BytesByAddress foresee(const catalog::Catalog& catalog, const catalog::BlockCounts& blocks,
                       EpochRecord record) {
    for (Member& member : record.members) {
        if (catalog.drained.contains(member.id)) member.weight = 0;
    }
    return spread(catalog::count_by_class(catalog, blocks, catalog::Moment::after_work), catalog, record);
}

}  // namespace

Task<Result<>> check_work(Context& context, catalog::Action action, std::uint64_t new_bytes) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    const catalog::Catalog& before = **current;
    const EpochRecord record = context.membership.log().latest();
    if (auto safe = catalog::vet(before, record.members, action); !safe) co_return safe;
    const auto* stage = std::get_if<catalog::Stage>(&action);
    if (stage != nullptr && new_bytes == 0) co_return {};

    if (auto* alter = std::get_if<catalog::AlterCopies>(&action)) {
        const auto vdi = before.find_writable(alter->name);
        if (!vdi) co_return pass_on(vdi);
        alter->claim = {.vdi = (*vdi)->id, .tenure = (*vdi)->tenure, .epoch = before.position.epoch};
    }
    catalog::Catalog after = before;
    if (auto applied = after.apply({.action = action}); !applied) co_return applied;

    catalog::BlockCounts blocks = (co_await gather_layer_usage(context)).blocks;
    pb::UsageQuery query;
    query.set_settle(true);
    const auto usage = wire::parse_reply<pb::Usage>(co_await node_usage(context, query));
    if (!usage) co_return pass_on(usage);

    BytesByAddress held =
        spread(catalog::count_by_class(before, blocks, catalog::Moment::at_present), before, record);
    BytesByAddress without = foresee(before, blocks, record);
    if (stage != nullptr)
        blocks[after.vdis.at(after.staged.at(stage->stage)).layer] = new_bytes / kBlockBytes;
    BytesByAddress with = foresee(after, blocks, record);
    for (const pb::NodeUsage& node : usage->nodes()) {
        const std::string& address = node.address();
        const std::uint64_t spare =
            node.room() - std::min(node.room(), guest_margin(node.size()) * kBlockBytes);
        const double growth = with[address] - held[address];
        if (!node.has_room() || with[address] <= without[address] || growth <= static_cast<double>(spare))
            continue;
        co_return fail(Code::full,
                       "the cluster is too full: this would put about {} more on {}, which has {} to spare "
                       "beside its guests. Add a node or delete data first",
                       format_size(static_cast<std::uint64_t>(growth)), address, format_size(spare));
    }
    co_return {};
}

}  // namespace sheepfold::api

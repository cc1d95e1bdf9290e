#include "api/room.h"

#include "api/requests.h"
#include "control/catalog/vetting.h"
#include "sheepfold/base/units.h"
#include "sheepfold/health/findings.h"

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
        for (std::uint16_t bucket = 0; bucket < record.parameters.buckets && count > 0; ++bucket) {
            for (const Member* holder : placement.holders(bucket).nodes) ++shards[holder];
        }
        for (const auto& [holder, held] : shards)
            bytes[to_string(holder->address)] +=
                static_cast<double>(count * kBlockBytes) * held / record.parameters.buckets;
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

std::uint64_t spare_of(std::uint64_t room, std::uint64_t size) {
    return room - std::min(room, guest_margin(size) * kBlockBytes);
}

/// On the disks that take new shards, beside the guests' margins.
std::uint64_t spare_on(const pb::NodeUsage& node) {
    if (node.disks().empty()) return spare_of(node.room(), node.size());
    std::uint64_t spare = 0;
    for (const pb::Disk& disk : node.disks())
        spare += disk.state() == pb::Disk::OK ? spare_of(disk.room(), disk.size()) : 0;
    return spare;
}

std::unexpected<Error> too_full(double growth, const std::string& address, std::uint64_t spare) {
    return fail(Code::full,
                "the cluster is too full: this would put about {} more on {}, which has {} to spare beside "
                "its guests. Add a node or a disk, or delete data first",
                format_size(static_cast<std::uint64_t>(growth)), address, format_size(spare));
}

Task<Result<pb::Usage>> settled_usage(Context& context) {
    pb::UsageQuery query;
    query.set_settle(true);
    co_return co_await node_usage(context, query);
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
        alter->claim = {.vdi = (*vdi)->id, .generation = (*vdi)->generation, .epoch = before.position.epoch};
    }
    catalog::Catalog after = before;
    if (auto applied = after.apply({.action = action}); !applied) co_return applied;

    catalog::BlockCounts blocks = (co_await gather_layer_usage(context)).blocks;
    const auto usage = co_await settled_usage(context);
    if (!usage) co_return pass_on(usage);

    BytesByAddress held =
        spread(catalog::count_by_class(before, blocks, catalog::Moment::at_present), before, record);
    BytesByAddress without = foresee(before, blocks, record);
    if (stage != nullptr)
        blocks[after.vdis.at(after.staged.at(stage->stage)).layer] = new_bytes / kBlockBytes;
    BytesByAddress with = foresee(after, blocks, record);
    for (const pb::NodeUsage& node : usage->nodes()) {
        const std::string& address = node.address();
        const std::uint64_t spare = spare_on(node);
        const double growth = with[address] - held[address];
        if (!node.has_room() || with[address] <= without[address] || growth <= static_cast<double>(spare))
            continue;
        co_return too_full(growth, address, spare);
    }
    co_return {};
}

std::uint64_t writable_bytes(const Context& context, const pb::Usage& usage, std::uint8_t copies) {
    const catalog::Catalog& catalog = *context.membership.view().catalog;
    if (!catalog.redundancies.contains(copies)) return 0;
    const BytesByAddress of_a_block = spread({{copies, 1}}, catalog, context.membership.log().latest());
    std::optional<double> blocks;
    for (const pb::NodeUsage& node : usage.nodes()) {
        const auto share = of_a_block.find(node.address());
        if (share == of_a_block.end() || !node.error().empty()) continue;
        const double fitting = static_cast<double>(health::space_of(node).room) / share->second;
        blocks = std::min(blocks.value_or(fitting), fitting);
    }
    return static_cast<std::uint64_t>(blocks.value_or(0)) * kBlockBytes;
}

Task<Result<>> check_unplug(Context& context, std::string path) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    EpochRecord record = context.membership.log().latest();
    const catalog::BlockCounts blocks = (co_await gather_layer_usage(context)).blocks;
    auto usage = co_await settled_usage(context);
    if (!usage) co_return pass_on(usage);

    BytesByAddress held = foresee(**current, blocks, record);
    Member& self = *std::ranges::find(record.members, context.membership.self().id, &Member::id);
    const std::string address = to_string(self.address);
    for (pb::NodeUsage& node : *usage->mutable_nodes()) {
        for (pb::Disk& disk : *node.mutable_disks()) {
            if (node.address() != address || disk.state() == pb::Disk::MISSING ||
                disk.state() == pb::Disk::FAILED)
                continue;
            if (disk.path() == path) {
                self.weight -= std::min(self.weight, disk.size());
                disk.set_state(pb::Disk::DRAINING);
            }
            if (disk.state() == pb::Disk::DRAINING) held[address] -= static_cast<double>(disk.used());
        }
    }
    BytesByAddress with = foresee(**current, blocks, record);
    for (const pb::NodeUsage& node : usage->nodes()) {
        const double growth = with[node.address()] - held[node.address()];
        if (node.has_room() && growth > static_cast<double>(spare_on(node)))
            co_return too_full(growth, node.address(), spare_on(node));
    }
    co_return {};
}

}  // namespace sheepfold::api

#include "api/room.h"

#include "api/requests.h"
#include "control/catalog/vetting.h"
#include "sheepfold/base/units.h"
#include "sheepfold/health/findings.h"

namespace sheepfold::api {
namespace {

using BytesByAddress = std::map<std::string, double>;

/// What each member holds of these blocks: on the disks of a class or, without one, in all.
BytesByAddress spread(const catalog::PoolBlocks& blocks, const catalog::Catalog& catalog,
                      const EpochRecord& record, std::string_view disk_class) {
    BytesByAddress bytes;
    for (const auto& [id, count] : blocks) {
        const Redundancy& pool = catalog.redundancies.at(id);
        if (count == 0 || (!disk_class.empty() && pool.disk_class != disk_class)) continue;
        const Placement placement(record, pool);
        std::map<const Member*, unsigned> shards;
        for (std::uint16_t bucket = 0; bucket < record.parameters.buckets; ++bucket) {
            for (const Member* holder : placement.holders(bucket).nodes) ++shards[holder];
        }
        const unsigned parts = record.parameters.buckets / pool.width() * pool.needed_to_read();
        for (const auto& [holder, held] : shards)
            bytes[to_string(holder->address)] += static_cast<double>(count * kBlockBytes) * held / parts;
    }
    return bytes;
}

/// What each member will hold once all work that the catalog calls for is done.
BytesByAddress foresee(const catalog::Catalog& catalog, const catalog::BlockCounts& blocks,
                       EpochRecord record, std::string_view disk_class) {
    for (Member& member : record.members) {
        if (catalog.drained.contains(member.id)) member.weight = 0;
    }
    return spread(catalog::count_by_pool(catalog, blocks, catalog::Moment::after_work), catalog, record,
                  disk_class);
}

/// With the empty one.
std::set<std::string> classes_of(const catalog::Catalog& catalog) {
    std::set<std::string> classes{""};
    for (const auto& [id, pool] : catalog.redundancies) classes.insert(pool.disk_class);
    return classes;
}

bool takes_shards_of(const pb::Disk& disk, std::string_view disk_class) {
    return disk.state() == pb::Disk::OK && (disk_class.empty() || disk.disk_class() == disk_class);
}

std::uint64_t spare_of(std::uint64_t room, std::uint64_t size) {
    return room - std::min(room, guest_margin(size) * kBlockBytes);
}

/// On the disks that take new shards, beside the guests' margins.
std::uint64_t spare_on(const pb::NodeUsage& node, std::string_view disk_class) {
    if (node.disks().empty()) return spare_of(node.room(), node.size());
    std::uint64_t spare = 0;
    for (const pb::Disk& disk : node.disks())
        spare += takes_shards_of(disk, disk_class) ? spare_of(disk.room(), disk.size()) : 0;
    return spare;
}

std::unexpected<Error> too_full(double growth, const std::string& address, std::uint64_t spare) {
    return fail(Code::full,
                "the cluster is too full: this would put about {} more on {}, which has {} to spare beside "
                "its guests. Add a node or a disk, or delete data first",
                format_size(static_cast<std::uint64_t>(growth)), address, format_size(spare));
}

void take_weight(Member& node, const pb::Disk& disk) {
    node.weight -= std::min(node.weight, disk.size());
    for (ClassShare& share : node.classes) {
        if (share.name == disk.disk_class()) share.weight -= std::min(share.weight, disk.size());
    }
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

    const catalog::BlockCounts blocks = (co_await gather_layer_usage(context)).blocks;
    const auto usage = co_await settled_usage(context);
    if (!usage) co_return pass_on(usage);

    catalog::BlockCounts then = blocks;
    if (stage != nullptr) then[after.vdis.at(after.staged.at(stage->stage)).layer] = new_bytes / kBlockBytes;
    for (const std::string& disk_class : classes_of(after)) {
        BytesByAddress held = spread(catalog::count_by_pool(before, blocks, catalog::Moment::at_present),
                                     before, record, disk_class);
        BytesByAddress without = foresee(before, blocks, record, disk_class);
        BytesByAddress with = foresee(after, then, record, disk_class);
        for (const pb::NodeUsage& node : usage->nodes()) {
            const std::string& address = node.address();
            const std::uint64_t spare = spare_on(node, disk_class);
            const double growth = with[address] - held[address];
            if (!node.has_room() || with[address] <= without[address] || growth <= static_cast<double>(spare))
                continue;
            co_return too_full(growth, address, spare);
        }
    }
    co_return {};
}

std::uint64_t writable_bytes(const Context& context, const pb::Usage& usage, const catalog::Scheme& scheme) {
    const catalog::Catalog& catalog = *context.membership.view().catalog;
    if (!catalog.has_pools_of(scheme)) return 0;
    const std::string disk_class = catalog.layout_of(scheme).disk_class;
    const BytesByAddress of_a_block =
        spread({{scheme.final_pool(), 1}}, catalog, context.membership.log().latest(), disk_class);
    std::optional<double> blocks;
    for (const pb::NodeUsage& node : usage.nodes()) {
        const auto share = of_a_block.find(node.address());
        if (share == of_a_block.end() || !node.error().empty()) continue;
        std::uint64_t room = disk_class.empty() ? health::space_of(node).room : 0;
        for (const pb::Disk& disk : node.disks())
            room += !disk_class.empty() && takes_shards_of(disk, disk_class) ? disk.room() : 0;
        const double fitting = static_cast<double>(room) / share->second;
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

    const EpochRecord before = record;
    Member& self = *std::ranges::find(record.members, context.membership.self().id, &Member::id);
    const std::string address = to_string(self.address);
    // By class.
    std::map<std::string, double> leaving;
    std::string own_class;
    for (pb::NodeUsage& node : *usage->mutable_nodes()) {
        for (pb::Disk& disk : *node.mutable_disks()) {
            if (node.address() != address || disk.state() == pb::Disk::MISSING ||
                disk.state() == pb::Disk::FAILED)
                continue;
            if (disk.path() == path) {
                take_weight(self, disk);
                own_class = disk.disk_class();
                disk.set_state(pb::Disk::DRAINING);
            }
            if (disk.state() != pb::Disk::DRAINING) continue;
            for (const std::string& name : std::set<std::string>{"", disk.disk_class()})
                leaving[name] += static_cast<double>(disk.used());
        }
    }
    if (!own_class.empty()) {
        if (auto safe = catalog::vet_loss(**current, before.members, record.members, quoted_text(path));
            !safe)
            co_return safe;
    }
    for (const std::string& disk_class : std::set<std::string>{"", own_class}) {
        BytesByAddress held = foresee(**current, blocks, before, disk_class);
        held[address] = std::max(held[address] - leaving[disk_class], 0.0);
        BytesByAddress with = foresee(**current, blocks, record, disk_class);
        for (const pb::NodeUsage& node : usage->nodes()) {
            const double growth = with[node.address()] - held[node.address()];
            const std::uint64_t spare = spare_on(node, disk_class);
            if (node.has_room() && growth > static_cast<double>(spare))
                co_return too_full(growth, node.address(), spare);
        }
    }
    co_return {};
}

}  // namespace sheepfold::api

#include "sim/checks/inventory.h"

#include "coding/generation.h"
#include "control/membership/storage.h"
#include "sim/world/host.h"
#include "storage/store/store.h"

namespace sheepfold::sim {
namespace {

/// By a vote of three words, bit by bit.
Stamp stamp_despite_rot(Bytes bytes) {
    std::array<Stamp, 3> words{};
    std::memcpy(words.data(), bytes.data(), sizeof words);
    return (words[0] & words[1]) | (words[1] & words[2]) | (words[0] & words[2]);
}

Task<Result<>> examine(store::Store& store, SimFile& data, ObjectId object, Inventory::Copy& copy) {
    auto blocks = co_await store.describe(object, kWholeObject);
    if (!blocks) co_return pass_on(blocks);
    copy.blocks = std::move(*blocks);
    for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
        if (copy.blocks[block].state != BlockState::data) continue;
        (void)data.take_last_read();
        const auto read = co_await store.read(object, {.first = block, .count = 1});
        if (!read) co_return pass_on(read);
        const Bytes bytes = read->data.bytes();
        Inventory::Spot& spot = copy.spots[block];
        spot.in_data_file = data.take_last_read();
        spot.stamps = {stamp_despite_rot(bytes), stamp_despite_rot(bytes.subspan(kBlockBytes / 2))};
        spot.damaged = block_checksum(object, block, bytes) != copy.blocks[block].checksum;
        copy.damaged += spot.damaged ? 1 : 0;
    }
    co_return {};
}

Task<Result<Inventory>> examine(Disk& disk, store::Store::Options options,
                                std::optional<std::uint32_t> objects, Inventory inventory,
                                std::optional<store::Store>& store) {
    store.emplace(disk.files(), std::move(options));
    if (auto opened = co_await store->open(); !opened) co_return pass_on(opened);
    if (!objects) {
        if (auto done = co_await store->checkpoint(); !done) co_return pass_on(done);
    }
    for (const auto& [shard, state] : store->table().shards()) inventory.activations[shard] = state.activated;
    inventory.used_bytes = store->used_bytes();
    for (const auto& [object, state] : store->table().objects()) {
        const bool is_fragment = static_cast<bool>(inventory.catalog.code_of(object.shard.pool));
        if (objects && (is_fragment ? coding::object_index(object) : object.index) >= *objects) continue;
        Inventory::Copy& copy = inventory.copies[object];
        copy.state = state;
        if (auto done = co_await examine(*store, disk.data, object, copy); !done) co_return pass_on(done);
    }
    co_return inventory;
}

Result<Inventory> look_at_a_copy(Inventory inventory, const store::Store::Options& options,
                                 std::optional<std::uint32_t> objects) {
    World world(Seed(1));
    Disk copy(world);
    copy.copy_from(*inventory.disk);
    // A checkpoint of the copy would move blocks to places that they do not have on the disk.
    if (objects) copy.data.slow_writes_by(24h);
    std::optional<store::Store> store;
    Host host(world, "look");
    return host.finish(examine(copy, options, objects, std::move(inventory), store), 1h).value();
}

template <typename T>
Result<T> load_from_a_copy(const Machine& machine, Task<Result<T>> (*load)(KeyValue&)) {
    World world(Seed(1));
    Disk copy(world);
    copy.epochs.rows() = machine.disk().epochs.rows();
    return Host(world, "look").finish(load(copy.epochs)).value();
}

/// The first has no disk, so that there is one even for a gateway.
Result<std::vector<Inventory>> look_at_disks(const Machine& machine, std::optional<std::uint32_t> objects,
                                             const std::set<DiskId>& gone) {
    const auto stored = load_from_a_copy(machine, membership::load);
    if (!stored) return pass_on(stored);
    if (stored->log.empty()) return fail(Code::missing, "a member has no epoch log");
    std::vector<Inventory> all{{.node = stored->node,
                                .latest = stored->log.at(stored->log.epoch()),
                                .catalog = *stored->catalog.held}};
    disks::Roster roster = roster_on(machine);
    if (roster.empty()) roster.push_back({.size = machine.config.capacity});
    for (const auto& disk : machine.folders().all()) {
        const DiskId id = disk->label ? disk->label->disk : DiskId();
        const auto entry = std::ranges::find(roster, id, &disks::RosterEntry::id);
        if (disk->index.rows().empty() || gone.contains(id) || entry == roster.end() || !entry->is_in_use())
            continue;
        Inventory blank = all.front();
        blank.disk = disk.get();
        auto found = look_at_a_copy(
            std::move(blank), {.owner = id ? NodeId(id.value) : stored->node, .capacity_bytes = entry->size},
            objects);
        if (!found) return pass_on(found);
        all.push_back(std::move(*found));
    }
    return all;
}

}  // namespace

disks::Roster roster_on(const Machine& machine) {
    return load_from_a_copy(machine, disks::load_roster).value();
}

Result<Inventory> take_inventory(const Machine& machine) {
    auto disks = look_at_disks(machine, std::nullopt, {});
    if (!disks) return pass_on(disks);
    Inventory node = disks->front();
    for (const Inventory& disk : *disks) {
        node.used_bytes += disk.used_bytes;
        for (const auto& [shard, epoch] : disk.activations)
            node.activations[shard] = std::max(node.activations[shard], epoch);
    }
    for (Inventory& disk : *disks) {
        for (auto& [object, copy] : disk.copies) {
            if (disk.activations[object.shard] == node.activations[object.shard] &&
                !node.copies.contains(object)) {
                node.copies.emplace(object, std::move(copy));
            } else {
                node.leftovers.emplace(object, std::move(copy));
            }
        }
    }
    return node;
}

Result<std::vector<Inventory>> survey_disks(const Machine& machine, std::uint32_t objects,
                                            const std::set<DiskId>& gone) {
    auto disks = look_at_disks(machine, objects, gone);
    if (disks && disks->size() > 1) disks->erase(disks->begin());
    return disks;
}

}  // namespace sheepfold::sim

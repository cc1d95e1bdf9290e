#include "sim/checks/inventory.h"

#include "membership/storage.h"
#include "sim/world/host.h"
#include "store/store.h"

namespace sheepfold::sim {
namespace {

/// By a vote of three words, bit by bit.
Stamp stamp_despite_rot(Bytes bytes) {
    std::array<Stamp, 3> words{};
    std::memcpy(words.data(), bytes.data(), sizeof words);
    return (words[0] & words[1]) | (words[1] & words[2]) | (words[0] & words[2]);
}

Task<Result<>> examine(store::Store& store, SimFile& data, ObjectId object, Inventory::Copy& copy) {
    auto blocks = co_await store.describe(object, store::kWholeObject);
    if (!blocks) co_return pass_on(blocks);
    copy.blocks = std::move(*blocks);
    for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
        if (copy.blocks[block].state != store::BlockState::data) continue;
        (void)data.take_last_read();
        const auto read = co_await store.read(object, {.first = block, .count = 1});
        if (!read) co_return pass_on(read);
        const Bytes bytes = read->data.bytes();
        Inventory::Spot& spot = copy.spots[block];
        spot.in_data_file = data.take_last_read();
        spot.stamps = {stamp_despite_rot(bytes), stamp_despite_rot(bytes.subspan(kBlockBytes / 2))};
        spot.damaged = store::block_checksum(object, block, bytes) != copy.blocks[block].checksum;
        copy.damaged += spot.damaged ? 1 : 0;
    }
    co_return {};
}

Task<Result<Inventory>> examine(Disk& disk, std::uint64_t capacity, std::optional<std::uint32_t> objects,
                                std::optional<store::Store>& store) {
    auto stored = co_await membership::load(disk.epochs);
    if (!stored) co_return pass_on(stored);
    if (stored->log.empty()) co_return fail(Code::missing, "a member has no epoch log");
    Inventory inventory{
        .node = stored->node, .latest = stored->log.at(stored->log.epoch()), .catalog = stored->catalog};
    if (disk.index.rows().empty()) co_return inventory;

    store.emplace(disk.index, disk.journal, disk.data,
                  store::Store::Options{.owner = stored->node, .capacity_bytes = capacity});
    if (auto opened = co_await store->open(); !opened) co_return pass_on(opened);
    if (!objects) {
        if (auto done = co_await store->checkpoint(); !done) co_return pass_on(done);
    }
    for (const auto& [shard, state] : store->table().shards()) inventory.activations[shard] = state.activated;
    inventory.used_bytes = store->used_bytes();
    for (const auto& [object, state] : store->table().objects()) {
        if (objects && object.index >= *objects) continue;
        Inventory::Copy& copy = inventory.copies[object];
        copy.state = state;
        if (auto done = co_await examine(*store, disk.data, object, copy); !done) co_return pass_on(done);
    }
    co_return inventory;
}

Result<Inventory> look_at_a_copy(const Disk& disk, std::uint64_t capacity,
                                 std::optional<std::uint32_t> objects) {
    World world(Seed(1));
    Disk copy(world);
    copy.copy_from(disk);
    // A checkpoint of the copy would move blocks to places that they do not have on the disk.
    if (objects) copy.data.slow_writes_by(24h);
    std::optional<store::Store> store;
    Host host(world, "look");
    return host.finish(examine(copy, capacity, objects, store), 1h).value();
}

}  // namespace

Result<Inventory> take_inventory(const Disk& disk, std::uint64_t capacity) {
    return look_at_a_copy(disk, capacity, std::nullopt);
}

Result<Inventory> survey_disk(const Disk& disk, std::uint64_t capacity, std::uint32_t objects) {
    return look_at_a_copy(disk, capacity, objects);
}

}  // namespace sheepfold::sim

#include "sim/checks/inventory.h"

#include "membership/storage.h"
#include "sim/world/host.h"
#include "store/store.h"

namespace sheepfold::sim {
namespace {

Task<Result<Inventory::Copy>> examine(store::Store& store, ObjectId object) {
    auto blocks = co_await store.describe(object, store::kWholeObject);
    if (!blocks) co_return pass_on(blocks);
    Inventory::Copy copy{.state = store.table().find(object),
                         .activated = store.table().shard(object.shard).activated,
                         .blocks = std::move(*blocks)};
    for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
        if (copy.blocks[block].state != store::BlockState::data) continue;
        const auto read = co_await store.read(object, {.first = block, .count = 1});
        if (!read) co_return pass_on(read);
        if (store::block_checksum(object, block, read->data.bytes()) != copy.blocks[block].checksum)
            ++copy.damaged;
    }
    co_return copy;
}

Task<Result<Inventory>> examine(Disk& disk, std::uint64_t capacity, std::optional<store::Store>& store) {
    auto stored = co_await membership::load(disk.epochs);
    if (!stored) co_return pass_on(stored);
    if (stored->log.empty()) co_return fail(Code::missing, "a member has no epoch log");
    Inventory inventory{
        .node = stored->node, .latest = stored->log.at(stored->log.epoch()), .catalog = stored->catalog};
    if (disk.index.rows().empty()) co_return inventory;

    store.emplace(disk.index, disk.journal, disk.data,
                  store::Store::Options{.owner = stored->node, .capacity_bytes = capacity});
    if (auto opened = co_await store->open(); !opened) co_return pass_on(opened);
    if (auto done = co_await store->checkpoint(); !done) co_return pass_on(done);
    inventory.used_bytes = store->used_bytes();
    for (const auto& [object, state] : store->table().objects()) {
        auto copy = co_await examine(*store, object);
        if (!copy) co_return pass_on(copy);
        inventory.copies[object] = std::move(*copy);
    }
    co_return inventory;
}

}  // namespace

Result<Inventory> take_inventory(const Disk& disk, std::uint64_t capacity) {
    World world(Seed(1));
    Disk copy(world);
    copy.copy_from(disk);
    std::optional<store::Store> store;
    Host host(world, "look");
    return host.finish(examine(copy, capacity, store), 1h).value();
}

}  // namespace sheepfold::sim

// Changes to where an object's blocks are, which bring no new bytes.
#include <algorithm>

#include "storage/store/store.h"

namespace sheepfold::store {
namespace {

/// An object in fewer pieces reads nearly as fast as one that is whole.
constexpr std::size_t kScatteredFrom = 48;
/// Of the capacity: a store with less room leaves its objects as they are.
constexpr std::uint64_t kRoomShareToDefragment = 16;

std::size_t count_breaks(std::span<const Entry> entries) {
    std::size_t breaks = 0;
    for (std::size_t i = 1; i < entries.size(); ++i) {
        const Place before = entries[i - 1].place;
        if (before.has_data() && entries[i].place.has_data() && entries[i].place != before.plus(1)) ++breaks;
    }
    return breaks;
}

bool has_fresh_blocks(std::span<const Entry> entries) {
    return std::ranges::any_of(entries, &Place::is_fresh, &Entry::place);
}

}  // namespace

bool Store::is_queued(const ObjectId& object) const {
    return std::ranges::any_of(queue_,
                               [&](const Queued* queued) { return queued->transaction.touches(object); }) ||
           std::ranges::any_of(in_frame_,
                               [&](const Transaction& transaction) { return transaction.touches(object); });
}

Task<Result<>> Store::settle(ObjectId object) {
    if (is_queued(object)) {
        if (auto synced = co_await sync(); !synced) co_return synced;
    }
    const auto entries = co_await locate(object, kWholeObject);
    if (!entries) co_return pass_on(entries);
    if (!has_fresh_blocks(*entries)) co_return {};
    co_return co_await checkpoint();
}

Task<Result<>> Store::adopt(Adoption adoption) {
    Queued queued;
    {
        const auto turn = co_await admission_.acquire();
        const bool may_change = is_queued(adoption.source());
        const auto entries = co_await locate(adoption.source(), kWholeObject);
        if (!entries) co_return pass_on(entries);
        const auto source = latest_state(adoption.source(), adoption.from_version);
        if (!source) co_return pass_on(source);
        const auto own = latest_state(adoption.object, adoption.follows);
        if (!own) co_return pass_on(own);
        if (may_change || has_fresh_blocks(*entries))
            co_return fail(Code::retry, "the blocks have not settled yet");

        Extents extents;
        BlockSet taken;
        for (std::uint32_t block = 0; const Entry& entry : *entries) {
            const LayerId origin = entry.origin ? entry.origin : adoption.from;
            append(extents,
                   {{.first = block, .count = 1}, entry.place, entry.place.has_data() ? origin : LayerId()});
            taken[block++] = entry.place.kind != Place::Kind::absent;
        }
        Update& update = queued.transaction.updates.emplace_back();
        update.object = adoption.object;
        update.state = {.version = adoption.makes,
                        .marks = share({.lost = (own->lost() & ~taken) | source->lost(),
                                        .bad = (own->bad() & ~taken) | source->bad()})};
        for (const Extent& extent : extents)
            update.runs.push_back(
                {.range = extent.range(), .place = extent.place(), .origin = extent.origin()});
        enqueue(queued);
    }
    co_return co_await finish(queued, adoption.object);
}

Task<Result<bool>> Store::defragment(ObjectId object) {
    const ObjectState state = table_.find(object);
    const auto entries = co_await locate(object, kWholeObject);
    if (!entries) co_return pass_on(entries);
    if (count_breaks(*entries) < kScatteredFrom || state.lacking() || state.marks ||
        room() < geometry_.data / kRoomShareToDefragment + kBlocksPerObject)
        co_return false;

    const auto found = co_await read(object, kWholeObject);
    if (!found) co_return pass_on(found);
    std::vector<std::uint32_t> blocks;
    std::vector<std::uint64_t> checksums;
    for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
        const BlockInfo& info = found->infos[block];
        if (info.state != BlockState::data) continue;
        if (info.checksum != block_checksum(object, block, block_at(found->data, block))) co_return false;
        if (blocks.size() != block)
            copy_bytes(block_at(found->data, block), block_at(found->data, blocks.size()));
        blocks.push_back(block);
        checksums.push_back(info.checksum);
    }
    if (blocks.empty()) co_return false;
    // What a merge frees is as scattered as what it leaves.
    if (!allocator_.has_span_of(blocks.size())) {
        const auto turn = co_await growth_.acquire();
        if (allocator_.backed() + blocks.size() > data_limit()) co_return false;
        const auto fresh = co_await back_more(blocks.size());
        if (!fresh) co_return false;
        allocator_.aim_at(fresh->first);
    }

    Queued queued;
    Update& update = queued.transaction.updates.emplace_back(object, state);
    const Buffer data = found->data.slice(0, blocks.size() * kBlockBytes);
    if (auto staged = co_await stage(update, blocks, checksums, data); !staged) co_return pass_on(staged);
    {
        const auto turn = co_await admission_.acquire();
        const ObjectState current = table_.find(object);
        if (!takes_changes() || is_queued(object) || current != state || current.marks) {
            discard(update);
            co_return false;
        }
        enqueue(queued);
    }
    if (auto done = co_await finish(queued, object); !done) co_return pass_on(done);
    co_return true;
}

}  // namespace sheepfold::store

#include "storage/replica/mender.h"

#include "base/log.h"
#include "storage/replica/transfer.h"

namespace sheepfold::replica {
namespace {

/// Puts good bytes in place of one block, or without data only sets its mark, unless a client has replaced it
/// meanwhile.
Task<Result<>> replace(ReplicaEpoch& serving, ObjectId object, std::uint32_t block, std::uint64_t checksum,
                       Buffer data, Write::Mark mark = Write::Mark::none) {
    const BlockInfo expected{.state = BlockState::data, .checksum = checksum};
    const BlockRange range{.first = block, .count = 1};
    // Writes that come from now on wait, and keep their order.
    const auto turn = co_await serving.write_order.acquire();
    if (auto synced = co_await serving.store->sync(); !synced) co_return synced;
    const auto infos = co_await serving.store->describe(object, range);
    if (!infos) co_return pass_on(infos);
    if (serving.ended || infos->front() != expected || serving.is_deleted(object.layer))
        co_return serving.check_current();

    const Version version = serving.store->table().find(object).version;
    Write write{.object = object,
                .range = range,
                .follows = version,
                .makes = version,
                .data = std::move(data),
                .mark = mark};
    if (write.data.empty()) {
        write.filler = Write::Filler::unchanged;
    } else {
        write.checksums.push_back(checksum);
    }
    co_return co_await serving.store->write(std::move(write));
}

struct Verified {
    std::uint64_t bytes_read = 0;
    std::vector<std::uint32_t> bad;
    /// Those that the bad blocks should have.
    std::vector<std::uint64_t> checksums;
};

Task<Result<Verified>> verify(ReplicaEpoch& serving, ObjectId object, BlockRange range, Repair repair) {
    const auto own = co_await serving.store->read(object, range);
    if (!own) co_return pass_on(own);
    const BlockSet marked = serving.store->table().find(object).bad();
    Verified verified;
    for (std::uint32_t i = 0; i < range.count; ++i) {
        const BlockInfo& info = own->infos[i];
        const std::uint32_t block = range.first + i;
        if (info.state != BlockState::data) continue;
        verified.bytes_read += kBlockBytes;
        if (block_checksum(object, block, block_at(own->data, i)) != info.checksum) {
            verified.bad.push_back(block);
            verified.checksums.push_back(info.checksum);
        } else if (marked[block] && repair == Repair::mend) {
            // The disk could not read it for a while.
            if (auto done = co_await replace(serving, object, block, info.checksum, Buffer()); !done)
                co_return pass_on(done);
        }
    }
    co_return verified;
}

}  // namespace

Task<Result<Inspection>> inspect(ReplicaEpoch& serving, ObjectId object, BlockRange range, Repair repair) {
    Inspection inspection;
    if (!serving.open.contains(object.shard) || serving.store->table().find(object).lacking())
        co_return inspection;
    const auto verified = co_await verify(serving, object, range, repair);
    if (!verified) co_return pass_on(verified);
    inspection.bytes_read = verified->bytes_read;
    const std::vector<std::uint32_t>& blocks = verified->bad;
    const std::vector<std::uint64_t>& checksums = verified->checksums;
    if (blocks.empty()) co_return inspection;

    serving.counters.bad_blocks += blocks.size();
    const auto pulled = co_await pull_blocks(serving, object, blocks, checksums, nullptr);
    if (!pulled) co_return pass_on(pulled);
    const auto infos = co_await serving.store->describe(object, range);
    if (!infos) co_return pass_on(infos);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
        // A client has replaced it meanwhile.
        if ((*infos)[blocks[i] - range.first].checksum != checksums[i]) continue;
        if (std::ranges::binary_search(pulled->bad, i)) {
            const ObjectState state = serving.store->table().find(object);
            // Older bytes under a lost block are no further damage.
            if (state.lost()[blocks[i]] || blocks[i] < serving.catalog().lost_in_gap(object, state.version))
                continue;
            inspection.lost.push_back(blocks[i]);
            if (repair == Repair::only_report || serving.level() < kLevel2 || state.bad()[blocks[i]])
                continue;
            const auto marked =
                co_await replace(serving, object, blocks[i], checksums[i], Buffer(), Write::Mark::bad);
            if (!marked) co_return pass_on(marked);
        } else if (repair == Repair::only_report) {
            inspection.mendable.push_back(blocks[i]);
        } else {
            const auto done = co_await replace(serving, object, blocks[i], checksums[i],
                                               pulled->data.slice(i * kBlockBytes, kBlockBytes));
            if (!done && done.error().code != Code::full) co_return pass_on(done);
            (done ? inspection.mended : inspection.mendable).push_back(blocks[i]);
        }
    }
    serving.counters.mended_blocks += inspection.mended.size();
    log::warning("{} has {} bad blocks here: {} mended, {} without a good copy", to_string(object),
                 blocks.size(), inspection.mended.size(), inspection.lost.size());
    co_return inspection;
}

}  // namespace sheepfold::replica

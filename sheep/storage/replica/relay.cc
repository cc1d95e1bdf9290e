#include "storage/replica/relay.h"

#include "storage/replica/transfer.h"

namespace sheepfold::replica {
namespace {

Task<Result<Findings>> look_up_elsewhere(ReplicaEpoch& serving, ObjectId object, BlockRange range,
                                         bool with_data) {
    const Version wanted = serving.store->table().find(object).wanted;
    const auto original = co_await find_original(serving, object, wanted);
    if (!original) co_return pass_on(original);
    const BlockSet lost = original->lost | set_of({.count = serving.catalog().lost_in_gap(object, wanted)});

    Findings findings;
    std::vector<std::uint32_t> blocks;
    std::vector<std::uint64_t> checksums;
    for (std::uint32_t block = range.first; block < range.end(); ++block) {
        const BlockInfo& info = original->infos[block];
        findings.blocks.push_back({.info = info,
                                   .layer = info.state == BlockState::absent ? LayerId() : object.layer,
                                   .lost = lost[block]});
        if (!with_data || info.state != BlockState::data) continue;
        blocks.push_back(block);
        checksums.push_back(info.checksum);
    }
    if (blocks.empty()) co_return findings;

    const auto pulled = co_await pull_blocks(serving, object, blocks, checksums, original->node);
    if (!pulled) co_return pass_on(pulled);
    // A source that has moved on, or has been told to delete its copy, must not pass for a rotten one.
    if (!pulled->bad.empty() && !serving.store->table().find(object).lacking())
        co_return fail(Code::retry, "the object has arrived meanwhile");
    findings.data = Buffer::zeroed(range.count * kBlockBytes);
    for (std::size_t i = 0; i < blocks.size(); ++i)
        copy_bytes(block_at(pulled->data, i), block_at(findings.data, blocks[i] - range.first));
    co_return findings;
}

}  // namespace

Task<Result<Findings>> relay_query(ReplicaEpoch& serving, const protocol::Query& query, bool with_data) {
    Findings findings{.blocks = std::vector<Finding>(query.range.count)};
    for (const LayerId& layer : query.layers) {
        const BlockRange open = findings.gap();
        if (open.count == 0) break;
        const BlockRange range{.first = query.range.first + open.first, .count = open.count};
        const ObjectId object = query.object(layer);
        auto step = serving.store->table().find(object).lacking()
                        ? look_up_elsewhere(serving, object, range, with_data)
                        : serving.store->look_up(object, std::span(&layer, 1), range, with_data,
                                                 serving.gap_finder());
        auto found = co_await step;
        if (!found) co_return fail(Code::retry, "{}", found.error().message);
        findings.lay_under(open.first, std::move(*found));
    }
    co_return findings;
}

}  // namespace sheepfold::replica

#include "volume/reader.h"

#include "peering.pb.h"
#include "protocol/holder_history.h"
#include "volume/coded_reads.h"

namespace sheepfold::volume {
namespace {

using protocol::Query;

constexpr std::size_t kMaxMendsUnderWay = 16;

bool is_good(const Query& query, const Findings& findings, std::uint32_t i) {
    const Finding& block = findings.blocks[i];
    return block.info.state != BlockState::data ||
           block.info.checksum ==
               block_checksum(query.object(block.layer), query.range.first + i, block_at(findings.data, i));
}

Task<> have_mended(GatewayEpochPointer serving, const Member& holder, wire::Message query) {
    ++serving->mends_under_way;
    (void)co_await serving->peers.call(holder, wire::Method::mend, query);
    --serving->mends_under_way;
}

/// Takes what is good in `copy` for the blocks that are still `bad`, and has the holder mend the rest.
void take_good_blocks(const GatewayEpochPointer& serving, const Member& holder, const Query& query,
                      const Findings& copy, Findings& result, std::vector<std::uint32_t>& bad) {
    const bool first = &copy == &result;
    std::vector<std::uint32_t> still_bad;
    const std::size_t count = first ? copy.blocks.size() : bad.size();
    for (std::uint32_t k = 0; k < count; ++k) {
        const std::uint32_t i = first ? k : bad[k];
        if (!is_good(query, copy, i)) {
            still_bad.push_back(i);
        } else if (!first) {
            result.blocks[i] = copy.blocks[i];
            fill_zeros(block_at(result.data, i));
            if (!copy.data.empty()) copy_bytes(block_at(copy.data, i), block_at(result.data, i));
        }
    }
    bad = std::move(still_bad);
    if (!bad.empty()) ask_to_mend(serving, holder, query);
}

struct Answer {
    Findings findings;
    /// Positions of the blocks that are bad on every holder.
    std::vector<std::uint32_t> bad;
};

std::uint64_t offset_of(std::uint32_t index, std::uint32_t block) {
    return index * kObjectBytes + block * kBlockBytes;
}

/// A bad block does not matter where `above` already has one from a higher layer.
Task<Result<Answer>> ask_holders(const GatewayEpochPointer& serving, Query& query,
                                 std::span<const Finding> above, bool with_data) {
    const Holders* holders = serving->map.holders(query.shard);
    if (holders == nullptr || holders->nodes.empty()) co_return fail(Code::retry, "no holder is present");
    const std::vector<const Member*>& nodes = holders->nodes;
    const auto local = std::ranges::find(nodes, serving->cluster.self().id, &Member::id);
    const std::size_t start = local == nodes.end() ? 0 : local - nodes.begin();

    std::optional<Findings> result;
    std::vector<std::uint32_t> bad;
    std::size_t answers = 0;
    // In the second round, a holder that lacks the object fetches it.
    for (std::size_t turn = 0; turn < 2 * nodes.size() && !serving->ended; ++turn) {
        if (turn == nodes.size() && answers == nodes.size()) break;
        if (turn == nodes.size()) answers = 0;
        const Member& holder = *nodes[(start + turn) % nodes.size()];
        query.may_wait = turn >= nodes.size();
        const wire::Message message = protocol::encode(query);
        auto reply = co_await serving->peers.call(
            holder, with_data ? wire::Method::read : wire::Method::block_map, message);
        auto copy = protocol::decode_findings(std::move(reply), query.range.count, with_data);
        if (!copy && copy.error().code == Code::missing) co_return pass_on(copy);
        if (!copy) continue;
        if (!with_data) co_return Answer{.findings = std::move(*copy)};
        ++answers;
        const Findings& offered = result ? *copy : result.emplace(std::move(*copy));
        take_good_blocks(serving, holder, query, offered, *result, bad);
        std::erase_if(bad, [above](std::uint32_t i) { return static_cast<bool>(above[i].layer); });
        if (bad.empty()) co_return Answer{.findings = std::move(*result)};
    }
    if (answers < nodes.size()) co_return fail(Code::retry, "no holder can serve the read yet");
    co_return Answer{.findings = std::move(*result), .bad = std::move(bad)};
}

/// Takes over where no holder has a good copy of some blocks. Fails unless none is to be had.
Task<Result<Answer>> look_further(const GatewayEpochPointer& serving, Query& query,
                                  std::span<const Finding> above) {
    // A member that is no holder may still have one.
    const wire::Message message = protocol::encode(query);
    const Member& holder = *serving->map.holders(query.shard)->nodes.front();
    const wire::Reply mended = co_await serving->peers.call(holder, wire::Method::mend, message);
    auto answer = co_await ask_holders(serving, query, above, true);
    if (!answer || answer->bad.empty() ||
        (mended && !serving->ended && !misses_a_node(*serving, query.shard)))
        co_return answer;
    if (!serving->ended) co_await sleep_for(kAbsentCopyPause);
    co_return fail(Code::retry, "a node that is away may have a good copy");
}

/// Leaves no bad bytes in the findings.
Task<Result<Findings>> settle_bad_blocks(const GatewayEpochPointer& serving, Query& query,
                                         std::span<const Finding> above, Answer answer, bool takes_lost) {
    const auto matters = [&](std::uint32_t i) { return !above[i].lost && !answer.findings.blocks[i].lost; };
    if (std::ranges::any_of(answer.bad, matters)) {
        auto again = co_await look_further(serving, query, above);
        if (!again) co_return pass_on(again);
        answer = std::move(*again);
    }
    for (const std::uint32_t i : answer.bad) {
        if (matters(i) && !takes_lost)
            co_return fail(Code::corrupt, "no good copy is left of the block at offset {}",
                           offset_of(query.index, query.range.first + i));
        answer.findings.blocks[i].info = {.state = BlockState::zero};
        answer.findings.blocks[i].lost = true;
        fill_zeros(block_at(answer.findings.data, i));
    }
    co_return std::move(answer.findings);
}

}  // namespace

void ask_to_mend(const GatewayEpochPointer& serving, const Member& holder, const Query& query) {
    if (serving->mends_under_way < kMaxMendsUnderWay)
        spawn(have_mended(serving, holder, protocol::encode(query)));
}

/// Only nodes that the status names count, so that the operator knows whom to start or to give up.
bool misses_a_node(GatewayEpoch& serving, ShardId shard) {
    const bool named = serving.map.record().level >= kLevel2 || !serving.map.holders(shard)->is_full_set();
    return named &&
           !protocol::absent_keepers(serving.cluster.log(), *serving.cluster.view().catalog, shard).empty();
}

Task<Result<BlockSet>> held_everywhere(GatewayEpochPointer serving, catalog::Layer layer,
                                       std::uint32_t index) {
    const Query query{.epoch = serving->epoch(),
                      .shard = layer.object(index, serving->buckets()).shard,
                      .index = index,
                      .range = kWholeObject,
                      .may_wait = true,
                      .layers = {layer.id}};
    const Holders* holders = serving->map.holders(query.shard);
    if (holders == nullptr || !holders->writable) co_return fail(Code::retry, "too few zones are present");
    const wire::Message message = protocol::encode(query);
    BlockSet held = set_of(kWholeObject);
    for (const Member* holder : holders->nodes) {
        if (held.none()) break;
        auto reply = co_await serving->peers.call(*holder, wire::Method::block_map, message);
        const auto map = protocol::decode_findings(std::move(reply), kBlocksPerObject, false);
        if (!map) co_return fail(Code::retry, "{}", map.error().message);
        for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
            if (!map->blocks[block].layer) held.reset(block);
        }
    }
    co_return held;
}

Task<Result<Findings>> look_up(GatewayEpochPointer serving, std::span<const catalog::Layer> layers,
                               Lookup lookup) {
    const std::span<const catalog::Layer> all = layers;
    bool any_coded = false;
    Findings findings{.blocks = std::vector<Finding>(lookup.range.count)};
    for (BlockRange gap = findings.gap(); gap.count > 0 && !layers.empty(); gap = findings.gap()) {
        const catalog::Layer& top = layers.front();
        Query query{.epoch = serving->epoch(),
                    .shard = top.object(lookup.index, serving->buckets()).shard,
                    .index = lookup.index,
                    .range = {.first = lookup.range.first + gap.first, .count = gap.count}};
        for (; !layers.empty() && layers.front().family == top.family &&
               layers.front().scheme.pool == top.scheme.pool;
             layers = layers.subspan(1)) {
            query.layers.push_back(layers.front().id);
            any_coded |= static_cast<bool>(layers.front().scheme.code);
        }
        const auto settled = std::span(findings.blocks).subspan(gap.first, gap.count);
        auto answer = co_await ask_holders(serving, query, settled, lookup.with_data);
        if (!answer) co_return pass_on(answer);
        Result<Findings> found;
        if (answer->bad.empty()) {
            found = std::move(answer->findings);
        } else {
            found =
                co_await settle_bad_blocks(serving, query, settled, std::move(*answer), lookup.takes_lost);
        }
        if (!found) co_return found;
        findings.lay_under(gap.first, std::move(*found));
        if (!lookup.with_data || lookup.takes_lost) continue;
        if (const auto lost = std::ranges::find_if(findings.blocks, &Finding::lost);
            lost != findings.blocks.end()) {
            const auto position = static_cast<std::uint32_t>(lost - findings.blocks.begin());
            co_return fail(Code::corrupt, "the block at offset {} is lost",
                           offset_of(lookup.index, lookup.range.first + position));
        }
    }
    if (!any_coded || lookup.shows_references) co_return findings;
    if (!lookup.with_data) {
        for (Finding& block : findings.blocks) {
            if (block.info.state == BlockState::coded) block.info = {.state = BlockState::data};
        }
    } else if (auto read = co_await read_coded(serving, all, lookup, findings, Search::everywhere); !read) {
        co_return pass_on(read);
    }
    co_return findings;
}

Task<Result<std::vector<std::uint32_t>>> list_objects(GatewayEpochPointer serving,
                                                      std::span<const catalog::Layer> layers,
                                                      Selection selection) {
    if (count_zones(serving->map.record().members) == 0) co_return fail(Code::retry, "no holder is present");
    std::map<PoolId, pb::LayerRequest> requests;
    for (const catalog::Layer& layer : layers) {
        // Where one shard of a pool has a holder, all have.
        const Holders* holders = serving->map.holders({.pool = layer.scheme.pool});
        if (holders == nullptr || holders->nodes.empty()) co_return fail(Code::retry, "no holder is present");
        pb::LayerRequest& request = requests[layer.scheme.pool];
        request.set_epoch(serving->epoch().value);
        request.set_pool(layer.scheme.pool.value);
        request.add_layers(layer.id.value);
        request.set_skip_empty(selection.skip_empty);
        request.set_first_index(selection.first);
        request.set_count(selection.count);
    }
    std::vector<std::uint32_t> indexes;
    for (const auto& [pool, request] : requests) {
        const wire::Message message = wire::to_message(request);
        std::vector<Task<wire::Reply>> calls;
        for (const Member& member : serving->map.record().members)
            calls.push_back(serving->peers.call(member, wire::Method::list_layers, message));
        const std::vector<wire::Reply> replies = co_await when_all(std::move(calls));
        for (const wire::Reply& reply : replies) {
            const auto found = wire::parse_reply<pb::Indexes>(reply);
            if (!found && found.error().code == Code::corrupt) co_return pass_on(found);
            if (!found) co_return fail(Code::retry, "{}", found.error().message);
            indexes.insert(indexes.end(), found->indexes().begin(), found->indexes().end());
        }
    }
    std::ranges::sort(indexes);
    indexes.erase(std::ranges::unique(indexes).begin(), indexes.end());
    co_return indexes;
}

}  // namespace sheepfold::volume

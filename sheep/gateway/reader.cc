#include "gateway/reader.h"

#include "membership/absentees.h"
#include "peering.pb.h"
#include "replica/data_messages.h"

namespace sheepfold::gateway {
namespace {

using replica::Query;
using store::Findings;

constexpr std::size_t kMaxMendsUnderWay = 16;
/// Each try makes the holders look for a good copy, and log that there is none.
constexpr Duration kAbsentCopyPause = 1s;

bool is_good(const Query& query, const Findings& findings, std::uint32_t i) {
    const store::Finding& block = findings.blocks[i];
    return block.info.state != store::BlockState::data ||
           block.info.checksum == store::block_checksum(query.object(block.layer), query.range.first + i,
                                                        store::block_at(findings.data, i));
}

Task<> ask_to_mend(RoutePointer route, const Member& holder, wire::Message query) {
    ++route->mends_under_way;
    (void)co_await route->peers.call(holder, wire::Method::mend, query);
    --route->mends_under_way;
}

/// Takes what is good in `copy` for the blocks that are still `bad`, and has the holder mend the rest.
void take_good_blocks(const RoutePointer& route, const Member& holder, const Query& query,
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
            fill_zeros(store::block_at(result.data, i));
            if (!copy.data.empty())
                copy_bytes(store::block_at(copy.data, i), store::block_at(result.data, i));
        }
    }
    bad = std::move(still_bad);
    if (!bad.empty() && route->mends_under_way < kMaxMendsUnderWay)
        spawn(ask_to_mend(route, holder, replica::encode(query)));
}

/// Only nodes that the status names count, so that the operator knows whom to start or to give up.
bool misses_a_node(const membership::Cluster& cluster, const Holders& holders) {
    if (!holders.complete) return true;
    return !holders.writable && !membership::absentees(cluster.log(), *cluster.view().catalog).empty();
}

/// A bad block does not matter where `above` already has one from a higher layer.
Task<Result<Findings>> ask_holders(const RoutePointer& route, Query& query,
                                   std::span<const store::Finding> above, bool with_data) {
    const Holders* holders = route->map.holders(query.shard);
    if (holders == nullptr || holders->nodes.empty()) co_return fail(Code::retry, "no holder is present");
    const std::vector<const Member*>& nodes = holders->nodes;
    const auto local = std::ranges::find(nodes, route->cluster.self().id, &Member::id);
    const std::size_t start = local == nodes.end() ? 0 : local - nodes.begin();

    std::optional<Findings> result;
    std::vector<std::uint32_t> bad;
    std::size_t answers = 0;
    // In the second round, a holder that lacks the object fetches it.
    for (std::size_t turn = 0; turn < 2 * nodes.size() && !route->ended; ++turn) {
        if (turn == nodes.size() && answers == nodes.size()) break;
        if (turn == nodes.size()) answers = 0;
        const Member& holder = *nodes[(start + turn) % nodes.size()];
        query.may_wait = turn >= nodes.size();
        const wire::Message message = replica::encode(query);
        auto reply = co_await route->peers.call(
            holder, with_data ? wire::Method::read : wire::Method::block_map, message);
        auto copy = replica::decode_findings(std::move(reply), query.range.count, with_data);
        if (!copy && copy.error().code == Code::missing) co_return copy;
        if (!copy) continue;
        if (!with_data) co_return copy;
        ++answers;
        const Findings& offered = result ? *copy : result.emplace(std::move(*copy));
        take_good_blocks(route, holder, query, offered, *result, bad);
        std::erase_if(bad, [above](std::uint32_t i) { return static_cast<bool>(above[i].layer); });
        if (bad.empty()) co_return std::move(*result);
    }
    if (answers < nodes.size()) co_return fail(Code::retry, "no holder can serve the read yet");
    if (misses_a_node(route->cluster, *holders)) {
        co_await sleep_for(kAbsentCopyPause);
        co_return fail(Code::retry, "a node that is away may have a good copy");
    }
    const std::uint64_t offset = query.index * kObjectBytes + (query.range.first + bad.front()) * kBlockBytes;
    co_return fail(Code::corrupt, "no good copy is left of the block at offset {}", offset);
}

}  // namespace

Task<Result<Findings>> look_up(RoutePointer route, std::span<const catalog::Layer> layers, Lookup lookup) {
    Findings findings{.blocks = std::vector<store::Finding>(lookup.range.count)};
    for (store::BlockRange gap = findings.gap(); gap.count > 0 && !layers.empty(); gap = findings.gap()) {
        const catalog::Layer& top = layers.front();
        Query query{.epoch = route->epoch(),
                    .shard = top.object(lookup.index, route->buckets()).shard,
                    .index = lookup.index,
                    .range = {.first = lookup.range.first + gap.first, .count = gap.count}};
        for (; !layers.empty() && layers.front().family == top.family && layers.front().copies == top.copies;
             layers = layers.subspan(1)) {
            query.layers.push_back(layers.front().id);
        }
        const auto settled = std::span(findings.blocks).subspan(gap.first, gap.count);
        auto found = co_await ask_holders(route, query, settled, lookup.with_data);
        if (!found) co_return found;
        findings.lay_under(gap.first, std::move(*found));
    }
    co_return findings;
}

Task<Result<std::vector<std::uint32_t>>> list_objects(RoutePointer route,
                                                      std::span<const catalog::Layer> layers) {
    std::map<std::uint8_t, pb::LayerRequest> requests;
    for (const catalog::Layer& layer : layers) {
        pb::LayerRequest& request = requests[layer.copies];
        request.set_epoch(route->epoch().value);
        request.set_copies(layer.copies);
        request.add_layers(layer.id.value);
    }
    std::vector<std::uint32_t> indexes;
    for (const auto& [copies, request] : requests) {
        const wire::Message message = wire::to_message(request);
        for (const Member& member : route->map.record().members) {
            const auto found = wire::parse_reply<pb::Indexes>(
                co_await route->peers.call(member, wire::Method::list_layers, message));
            if (!found) co_return fail(Code::retry, "{}", found.error().message);
            indexes.insert(indexes.end(), found->indexes().begin(), found->indexes().end());
        }
    }
    std::ranges::sort(indexes);
    indexes.erase(std::ranges::unique(indexes).begin(), indexes.end());
    co_return indexes;
}

}  // namespace sheepfold::gateway

#include "gateway/moving.h"

#include "gateway/reader.h"

namespace sheepfold::gateway {
namespace {

using catalog::Layer;
using store::BlockRange;
using store::BlockState;

/// How much of a full store's reserve a merge borrows at a time.
constexpr std::uint32_t kSqueezeBlocks = 64;

struct Run {
    BlockRange range;
    /// Empty for zero markers.
    Buffer data;
};

/// The runs of blocks in one state, other than absent, of at most `longest` blocks.
std::vector<Run> runs_of(const store::Findings& findings, std::uint32_t longest) {
    std::vector<Run> runs;
    for (std::uint32_t first = 0, end = 0; first < findings.blocks.size(); first = end) {
        const BlockState state = findings.blocks[first].info.state;
        while (end < findings.blocks.size() && end - first < longest &&
               findings.blocks[end].info.state == state)
            ++end;
        if (state == BlockState::absent) continue;
        Run& run = runs.emplace_back(BlockRange{.first = first, .count = end - first});
        if (state == BlockState::data)
            run.data = findings.data.slice(first * kBlockBytes, run.range.count * kBlockBytes);
    }
    return runs;
}

enum class Room : std::uint8_t { ask, borrow };

Task<Result<>> write_run(Writer& writer, ObjectId object, const Run& run, Room room) {
    const bool asks = room == Room::ask && !run.data.empty();
    const auto ticket = co_await writer.prepare(object, asks ? run.range.count : 0);
    if (!ticket) co_return pass_on(ticket);
    co_return co_await writer.send(*ticket, run.range, run.data, false);
}

Task<Result<>> write_runs(Writer& writer, ObjectId object, const std::vector<Run>& runs) {
    std::vector<Task<Result<>>> writes;
    writes.reserve(runs.size());
    for (const Run& run : runs) writes.push_back(write_run(writer, object, run, Room::ask));
    return all_succeed(std::move(writes));
}

Task<Result<>> clear(Writer& writer, ObjectId object, BlockRange range) {
    const auto ticket = co_await writer.prepare(object, 0);
    if (!ticket) co_return pass_on(ticket);
    co_return co_await writer.send(*ticket, range, Buffer(), true);
}

bool gains_no_holder(Route& route, ShardId from, ShardId to) {
    const Holders* before = route.map.holders(from);
    const Holders* after = route.map.holders(to);
    return before != nullptr && after != nullptr &&
           std::ranges::all_of(after->nodes, [&](const Member* node) { return before->contains(node->id); });
}

/// A block is cleared only once it is below, so that a read on its way down meets it in one or the other.
Task<Result<>> sink(const RoutePointer& route, Writer& writer, std::span<const Layer> chain, Lookup whole) {
    const auto found = co_await look_up(route, chain.first(1), whole);
    if (!found) co_return pass_on(found);
    const ObjectId from = chain[0].object(whole.index, route->buckets());
    const ObjectId to = chain[1].object(whole.index, route->buckets());
    const std::vector<Run> runs = runs_of(*found, kBlocksPerObject);
    if (runs.empty()) co_return {};
    auto written = co_await write_runs(writer, to, runs);
    if (written) co_return co_await clear(writer, from, store::kWholeObject);
    if (written.error().code != Code::full || !gains_no_holder(*route, from.shard, to.shard))
        co_return written;

    // Deleting a snapshot must free space on a full cluster too. Each step gives back what it borrows.
    for (const Run& run : runs_of(*found, kSqueezeBlocks)) {
        if (auto done = co_await write_run(writer, to, run, Room::borrow); !done) co_return done;
        if (auto done = co_await clear(writer, from, run.range); !done) co_return done;
    }
    co_return {};
}

Task<Result<>> fill(const RoutePointer& route, Writer& writer, std::span<const Layer> chain, Lookup whole) {
    auto found = co_await look_up(route, chain, whole);
    if (!found) co_return pass_on(found);
    for (store::Finding& block : found->blocks) {
        if (block.layer == chain[0].id || block.info.state == BlockState::zero) block = {};
    }
    const std::vector<Run> runs = runs_of(*found, kBlocksPerObject);
    co_return co_await write_runs(writer, chain[0].object(whole.index, route->buckets()), runs);
}

}  // namespace

Task<Result<>> move_object(const RoutePointer& route, Writer& writer, std::span<const Layer> chain,
                           std::uint32_t index) {
    const Lookup whole{.index = index, .range = store::kWholeObject};
    return chain[0].work == Layer::Work::sinking ? sink(route, writer, chain, whole)
                                                 : fill(route, writer, chain, whole);
}

}  // namespace sheepfold::gateway

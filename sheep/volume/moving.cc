#include "volume/moving.h"

#include "volume/reader.h"
#include "volume/runs.h"

namespace sheepfold::volume {
namespace {

using catalog::Layer;

/// How much of a full store's reserve a merge borrows at a time.
constexpr std::uint32_t kSqueezeBlocks = 64;

/// Without a priority it asks for no room, and borrows from the reserve.
Task<Result<>> write_run(Writer& writer, ObjectId object, const Run& run, std::optional<Priority> priority) {
    const std::uint32_t blocks = priority && !run.data.empty() ? run.range.count : 0;
    const auto ticket = co_await writer.prepare(object, blocks, priority.value_or(Priority::guest));
    if (!ticket) co_return pass_on(ticket);
    co_return co_await writer.send(*ticket, run.range, run.data, run.filler, run.mark);
}

Task<Result<>> write_runs(Writer& writer, ObjectId object, const std::vector<Run>& runs, Priority priority) {
    std::vector<Task<Result<>>> writes;
    writes.reserve(runs.size());
    for (const Run& run : runs) writes.push_back(write_run(writer, object, run, priority));
    return all_succeed(std::move(writes));
}

Task<Result<>> clear(Writer& writer, ObjectId object, BlockRange range) {
    const auto ticket = co_await writer.prepare(object, 0);
    if (!ticket) co_return pass_on(ticket);
    co_return co_await writer.send(*ticket, range, Buffer(), Write::Filler::nothing);
}

bool gains_no_holder(GatewayEpoch& serving, ShardId from, ShardId to) {
    const Holders* before = serving.map.holders(from);
    const Holders* after = serving.map.holders(to);
    return before != nullptr && after != nullptr &&
           std::ranges::all_of(after->nodes, [&](const Member* node) { return before->contains(node->id); });
}

/// Whether the two layers keep their blocks alike, and on disks of one class.
bool are_kept_alike(const catalog::Catalog& catalog, const Layer& from, const Layer& to) {
    if (!catalog.has_pools_of(from.scheme) || !catalog.has_pools_of(to.scheme)) return false;
    return catalog.layout_of(from.scheme).write_class == catalog.layout_of(to.scheme).write_class &&
           (!from.scheme.code || from.scheme.fragments == to.scheme.fragments);
}

/// A block is cleared only once it is below, so that a read on its way down meets it in one or the other.
Task<Result<>> sink(const GatewayEpochPointer& serving, Writer& writer, std::span<const Layer> chain,
                    Lookup whole) {
    const ObjectId from = chain[0].object(whole.index, serving->buckets());
    // The work may be called off meanwhile, and another node write to the layer. Holders then refuse to clear
    // it, since the version is from before the read.
    const auto version_before = co_await writer.prepare(from, 0);
    if (!version_before) co_return pass_on(version_before);
    const ObjectId to = chain[1].object(whole.index, serving->buckets());
    // Copying reads every block, and so waits for an absent good copy and turns a bad block into a lost one.
    if (may_sink_in_place(*serving, chain) && version_before->is_sound() &&
        !misses_a_node(*serving, from.shard)) {
        const auto lower = co_await writer.prepare(to, 0);
        if (!lower) co_return pass_on(lower);
        if (lower->is_sound()) {
            if (auto adopted = co_await writer.adopt(*lower, *version_before); !adopted) co_return adopted;
            co_return co_await clear(writer, from, kWholeObject);
        }
    }
    const auto found = co_await look_up(serving, chain.first(1), whole);
    if (!found) co_return pass_on(found);
    const std::vector<Run> runs = runs_of(*found, kBlocksPerObject);
    if (runs.empty()) co_return {};
    // Work that gives back at least what it takes need not leave the guests their margin.
    const bool alike = are_kept_alike(*serving->cluster.view().catalog, chain[0], chain[1]);
    const bool in_place = alike && gains_no_holder(*serving, from.shard, to.shard);
    const bool frees = in_place || (alike && chain[1].scheme.copies < chain[0].scheme.copies);
    auto written = co_await write_runs(writer, to, runs, frees ? Priority::guest : Priority::background);
    if (written) co_return co_await clear(writer, from, kWholeObject);
    if (written.error().code != Code::full || !in_place) co_return written;

    // Deleting a snapshot must free space on a full cluster too. Each step gives back what it borrows.
    for (const Run& run : runs_of(*found, kSqueezeBlocks)) {
        if (auto done = co_await write_run(writer, to, run, std::nullopt); !done) co_return done;
        if (auto done = co_await clear(writer, from, run.range); !done) co_return done;
    }
    co_return {};
}

Task<Result<>> fill(const GatewayEpochPointer& serving, Writer& writer, std::span<const Layer> chain,
                    Lookup whole) {
    const auto is_done = [&](const Finding& block) {
        return !block.lost && (block.layer == chain[0].id || block.info.state != BlockState::data);
    };
    // So that work which was interrupted does not read again what it has copied.
    const Lookup only_map{.index = whole.index, .range = whole.range, .with_data = false};
    auto found = co_await look_up(serving, chain, only_map);
    if (found && std::ranges::all_of(found->blocks, is_done)) co_return {};
    if (found) found = co_await look_up(serving, chain, whole);
    if (!found) co_return pass_on(found);
    for (Finding& block : found->blocks) {
        if (is_done(block)) block = {};
    }
    const std::vector<Run> runs = runs_of(*found, kBlocksPerObject);
    co_return co_await write_runs(writer, chain[0].object(whole.index, serving->buckets()), runs,
                                  Priority::background);
}

}  // namespace

bool may_sink_in_place(const GatewayEpoch& serving, std::span<const Layer> chain) {
    return serving.map.record().level >= kLevel2 && chain[0].work == Layer::Work::sinking &&
           chain[0].family == chain[1].family && chain[0].scheme == chain[1].scheme && !chain[0].scheme.code;
}

Task<Result<>> move_object(const GatewayEpochPointer& serving, Writer& writer, std::span<const Layer> chain,
                           std::uint32_t index) {
    const Lookup whole{
        .index = index, .range = kWholeObject, .takes_lost = serving->map.record().level >= kLevel2};
    return chain[0].work == Layer::Work::sinking ? sink(serving, writer, chain, whole)
                                                 : fill(serving, writer, chain, whole);
}

}  // namespace sheepfold::volume

#include "volume/coded_reads.h"

#include "coding/gathering.h"

namespace sheepfold::volume {
namespace {

using coding::Reference;

/// The blocks of a lookup that lie in one fragment.
class FragmentRead {
public:
    FragmentRead(const GatewayEpochPointer& serving, const catalog::Layer& layer, Lookup lookup,
                 Findings& findings, Reference first)
        : serving_(serving), layer_(layer), lookup_(lookup), findings_(findings), first_(first) {}

    /// Later blocks of an object are in later rows.
    bool takes(std::uint32_t i) {
        Reference next = reference(i);
        const std::uint32_t row = std::exchange(next.row, first_.row);
        if (findings_.blocks[i].layer != layer_.id || next.packed() != first_.packed() ||
            row < first_.row + rows_)
            return false;
        rows_ = row + 1 - first_.row;
        blocks_.push_back(i);
        return true;
    }

    Task<Result<>> run(Search search) {
        const auto stripe = coding::Stripe::of(layer_, lookup_.index, first_.slot, serving_->buckets());
        coding::Gathering gathering(serving_->map, serving_->peers,
                                    {.stripe = stripe,
                                     .stamp = first_.stamp,
                                     .position = first_.position,
                                     .rows = {.first = first_.row, .count = rows_},
                                     .for_client = true});
        co_await gathering.ask_its_holder();
        if (!gathering.has_all()) co_await gathering.ask_other_holders();
        report_rot(stripe, gathering.rotten);
        if (!gathering.has_all()) {
            if (search == Search::among_holders)
                co_return fail(Code::retry, "the holders have too few fragments");
            if (auto settled = co_await search_everywhere(stripe, gathering); !settled) co_return settled;
        }
        deliver(gathering);
        co_return {};
    }

private:
    [[nodiscard]] Reference reference(std::uint32_t i) const {
        return Reference::unpack(findings_.blocks[i].info.checksum);
    }
    [[nodiscard]] std::uint32_t row_of(std::uint32_t i) const { return reference(i).row - first_.row; }

    void report_rot(const coding::Stripe& stripe, std::span<const unsigned> positions) {
        for (const unsigned position : positions) {
            const ObjectId fragment = stripe.fragment(position);
            ask_to_mend(serving_, *serving_->map.holders(fragment.shard)->nodes.front(),
                        {.epoch = serving_->epoch(),
                         .shard = fragment.shard,
                         .index = fragment.index,
                         .range = kWholeObject,
                         .layers = {layer_.id}});
        }
    }

    /// A generation is dropped only after the map has moved on, so one that it still names is really missing.
    Task<Result<>> check_still_named() {
        const Lookup only_map{
            .index = lookup_.index, .range = lookup_.range, .with_data = false, .shows_references = true};
        const auto map = co_await look_up(serving_, std::span(&layer_, 1), only_map);
        if (!map) co_return pass_on(map);
        const auto is_unchanged = [&](std::uint32_t i) {
            return map->blocks[i].info == findings_.blocks[i].info;
        };
        if (std::ranges::all_of(blocks_, is_unchanged)) co_return {};
        co_return fail(Code::retry, "the object has been encoded anew meanwhile");
    }

    /// After a success, what is still missing is lost, and may be passed on as such.
    Task<Result<>> search_everywhere(const coding::Stripe& stripe, coding::Gathering& gathering) {
        if (auto named = co_await check_still_named(); !named) co_return named;
        if (auto searched = co_await gathering.ask_all_members(); !searched) co_return searched;
        const auto missing = std::ranges::find_if(
            blocks_, [&](std::uint32_t i) { return !gathering.has(row_of(i)) && !findings_.blocks[i].lost; });
        if (missing == blocks_.end()) co_return {};
        if (auto named = co_await check_still_named(); !named) co_return named;
        if (serving_->ended || misses_a_node(*serving_, stripe.first.shard)) {
            if (!serving_->ended) co_await sleep_for(kAbsentCopyPause);
            co_return fail(Code::retry, "a node that is away may have the fragments");
        }
        if (lookup_.takes_lost) co_return {};
        co_return fail(Code::corrupt, "too few fragments are left of the block at offset {}",
                       lookup_.index * kObjectBytes + (lookup_.range.first + *missing) * kBlockBytes);
    }

    void deliver(const coding::Gathering& gathering) {
        const Buffer rows = gathering.data();
        const bool is_all = blocks_.size() == findings_.blocks.size() && rows_ == blocks_.size();
        if (is_all) findings_.data = rows;
        if (findings_.data.empty()) findings_.data = Buffer::zeroed(findings_.blocks.size() * kBlockBytes);
        for (const std::uint32_t i : blocks_) {
            Finding& block = findings_.blocks[i];
            const std::uint32_t row = row_of(i);
            if (!is_all) copy_bytes(block_at(rows, row), block_at(findings_.data, i));
            block.decoded = gathering.has(row);
            block.lost |= !block.decoded;
            block.info = {.state = block.decoded ? BlockState::data : BlockState::zero};
        }
    }

    const GatewayEpochPointer& serving_;
    const catalog::Layer& layer_;
    Lookup lookup_;
    Findings& findings_;
    Reference first_;
    std::uint32_t rows_ = 0;
    /// Positions in the findings.
    std::vector<std::uint32_t> blocks_;
};

}  // namespace

Task<Result<>> read_coded(GatewayEpochPointer serving, std::span<const catalog::Layer> layers, Lookup lookup,
                          Findings& findings, Search search) {
    std::vector<FragmentRead> reads;
    for (std::uint32_t i = 0; i < findings.blocks.size(); ++i) {
        const Finding& block = findings.blocks[i];
        if (block.info.state != BlockState::coded ||
            std::any_of(reads.rbegin(), reads.rend(), [i](FragmentRead& read) { return read.takes(i); }))
            continue;
        const auto layer = std::ranges::find(layers, block.layer, &catalog::Layer::id);
        const Reference first = Reference::unpack(block.info.checksum);
        if (layer == layers.end() || first.position >= layer->scheme.code.data || first.row == 0 ||
            first.row > first.rows)
            co_return fail(Code::corrupt, "a holder has sent a malformed reference");
        reads.emplace_back(serving, *layer, lookup, findings, first).takes(i);
    }
    if (reads.size() == 1) co_return co_await reads.front().run(search);
    std::vector<Task<Result<>>> runs;
    runs.reserve(reads.size());
    for (FragmentRead& read : reads) runs.push_back(read.run(search));
    co_return co_await all_succeed(std::move(runs));
}

}  // namespace sheepfold::volume

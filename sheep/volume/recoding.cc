#include "volume/recoding.h"

#include "coding/generation.h"
#include "volume/runs.h"

namespace sheepfold::volume {
namespace {

using coding::Verdict;

constexpr Duration kAdmissionPatience = 1s;

class Recoding {
public:
    Recoding(const LayerWriter& as, const catalog::Layer& layer, std::uint32_t index)
        : as_(as), serving_(*as.serving), layer_(layer), index_(index) {
        watch_.object = layer.object(index, serving_.buckets());
    }

    Task<Result<>> run(coding::Heat heat) {
        {
            const auto turn = co_await take_turn();
            if (!turn) co_return pass_on(turn);
            if (!turn->ticket.is_unsettled()) co_return {};
        }
        as_.writer->watch(watch_);
        const Lookup only_map{
            .index = index_, .range = kWholeObject, .with_data = false, .shows_references = true};
        const auto map = co_await look_up(as_.serving, std::span(&layer_, 1), only_map);
        if (!map) co_return pass_on(map);
        for (const Finding& block : map->blocks) {
            if (block.info.state == BlockState::coded)
                slot_in_use_ = coding::Reference::unpack(block.info.checksum).slot;
        }
        // From here on no peering can bring back a reference that the map has not shown.
        if (auto fenced = co_await mark(Write::Encoding::due); !fenced) co_return fenced;

        const Verdict verdict = coding::judge(layer_.scheme.code, coding::Census::of(*map), heat);
        if (verdict != Verdict::keep) {
            const Lookup whole{.index = index_, .range = kWholeObject, .takes_lost = true};
            auto found = co_await look_up(as_.serving, std::span(&layer_, 1), whole);
            if (!found) co_return pass_on(found);
            Task<Result<>> change = verdict == Verdict::encode ? encode(*found) : copy(*map, *found);
            if (auto done = co_await change; !done) co_return done;
        }
        for (std::uint32_t slot = 0; slot < coding::kSlots; ++slot) {
            if (slot == slot_in_use_) continue;
            if (auto dropped = co_await drop(slot); !dropped) co_return dropped;
        }
        const bool may_pay_later = verdict == Verdict::keep && heat == coding::Heat::hot;
        co_return co_await mark(may_pay_later ? Write::Encoding::put_off : Write::Encoding::done);
    }

private:
    /// The right to send one write at once.
    struct Turn {
        std::optional<Gate::Pass> pass;
        Writer::Ticket ticket;
    };

    /// Only if nobody else has written to the layer since the work began, unseen by the watch.
    Task<Result<Turn>> take_turn(std::uint32_t data_blocks = 0) {
        std::optional<Gate::Pass> pass;
        if (as_.shared) {
            const Client client{.takes_over = false, .deadline = now() + kAdmissionPatience};
            const auto access = co_await as_.shared->ownership().admit(client);
            if (!access || (*access)->writer != as_.writer)
                co_return fail(Code::retry, "the VDI has changed meanwhile");
            pass.emplace(as_.shared->ownership().passes());
        }
        auto ticket = co_await as_.writer->prepare(watch_.object, data_blocks);
        if (!ticket) co_return pass_on(ticket);
        co_return Turn{std::move(pass), std::move(*ticket)};
    }

    /// Blocks that have been written since the map was read keep what they have.
    Task<Result<>> mark(Write::Encoding encoding, std::vector<std::uint64_t> references = {}) {
        const auto turn = co_await take_turn();
        if (!turn) co_return pass_on(turn);
        for (std::uint32_t block = 0; block < references.size(); ++block) {
            if (watch_.written[block]) references[block] = Write::kKeepBlock;
        }
        if (encoding == Write::Encoding::done && watch_.written.any()) encoding = Write::Encoding::put_off;
        has_sent_references_ |= !references.empty();
        const auto version =
            co_await as_.writer->send_references(turn->ticket, std::move(references), encoding);
        if (!version) co_return pass_on(version);
        last_write_ = *version;
        co_return {};
    }

    Task<Result<>> encode(const Findings& found) {
        std::vector<Bytes> blocks;
        for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
            if (found.blocks[block].info.state == BlockState::data)
                blocks.emplace_back(block_at(found.data, block));
        }
        const std::uint32_t slot = slot_in_use_ == 0U ? 1 : 0;
        coding::Generation generation;
        if (!blocks.empty())
            generation = coding::make_generation(stripe(slot), coding::generation_after(last_write_), blocks);
        if (auto stored = co_await put(std::move(generation.fragments)); !stored) {
            (void)co_await drop(slot);
            co_return stored;
        }

        std::vector<std::uint64_t> references(kBlocksPerObject, Write::kKeepBlock);
        auto next = generation.references.begin();
        for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
            const Finding& one = found.blocks[block];
            if (one.info.state == BlockState::data) references[block] = *next++;
            if (one.info.state == BlockState::zero && one.lost) references[block] = Write::kLoseBlock;
        }
        // If it fails once it is sent, nobody knows yet which generation counts. The next try finds out.
        if (auto committed = co_await mark(Write::Encoding::due, std::move(references)); !committed) {
            if (!has_sent_references_) (void)co_await drop(slot);
            co_return committed;
        }
        slot_in_use_ = blocks.empty() ? std::nullopt : std::optional(slot);
        co_return {};
    }

    /// Back into copies.
    Task<Result<>> copy(const Findings& map, Findings& found) {
        for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
            if (map.blocks[block].info.state != BlockState::coded) found.blocks[block] = {};
        }
        for (const Run& run : runs_of(found, kBlocksPerObject)) {
            const auto turn = co_await take_turn(run.data.empty() ? 0 : run.range.count);
            if (!turn) co_return pass_on(turn);
            if ((watch_.written & set_of(run.range)).any())
                co_return fail(Code::retry, "a guest has written to the object meanwhile");
            if (auto sent =
                    co_await as_.writer->send(turn->ticket, run.range, run.data, run.filler, run.mark);
                !sent)
                co_return sent;
        }
        // A guest's write may have taken the place of a reference, and has to last too.
        if (auto fenced = co_await mark(Write::Encoding::due); !fenced) co_return fenced;
        slot_in_use_.reset();
        co_return {};
    }

    Task<Result<>> drop(std::uint32_t slot) {
        std::vector<Write> vacancies;
        vacancies.reserve(layer_.scheme.code.fragments());
        for (unsigned position = 0; position < layer_.scheme.code.fragments(); ++position) {
            vacancies.push_back({.object = stripe(slot).fragment(position),
                                 .range = kWholeObject,
                                 .makes = coding::vacancy_after(last_write_),
                                 .filler = Write::Filler::nothing});
        }
        return put(std::move(vacancies));
    }

    Task<Result<>> put(std::vector<Write> fragments) {
        std::vector<Task<Result<>>> calls;
        calls.reserve(fragments.size());
        for (Write& fragment : fragments) calls.push_back(put_one(std::move(fragment)));
        return all_succeed(std::move(calls));
    }

    Task<Result<>> put_one(Write fragment) {
        const Member& holder = *serving_.map.holders(fragment.object.shard)->nodes.front();
        wire::Message message =
            protocol::encode(protocol::WriteOrder{.epoch = serving_.epoch(), .write = std::move(fragment)});
        message.is_vouched_for = true;
        const wire::Reply reply = co_await serving_.peers.call(holder, wire::Method::put_fragment, message);
        if (reply) co_return {};
        co_return fail(reply.error().code == Code::full ? Code::full : Code::retry, "{}",
                       reply.error().message);
    }

    [[nodiscard]] coding::Stripe stripe(std::uint32_t slot) const {
        return coding::Stripe::of(layer_, index_, slot, serving_.buckets());
    }

    const LayerWriter& as_;
    GatewayEpoch& serving_;
    const catalog::Layer& layer_;
    std::uint32_t index_;
    Writer::Watch watch_;
    std::optional<std::uint32_t> slot_in_use_;
    /// The last of its own that every holder has.
    Version last_write_;
    bool has_sent_references_ = false;
};

}  // namespace

bool can_encode(GatewayEpoch& serving, const catalog::Layer& layer, std::uint32_t index) {
    const Holders* holders =
        serving.map.holders(coding::Stripe::of(layer, index, 0, serving.buckets()).first.shard);
    return holders != nullptr && holders->writable;
}

Task<Result<>> recode(const LayerWriter& as, catalog::Layer layer, std::uint32_t index, coding::Heat heat) {
    if (!layer.scheme.code || !can_encode(*as.serving, layer, index)) co_return {};
    Recoding recoding(as, layer, index);
    co_return co_await recoding.run(heat);
}

}  // namespace sheepfold::volume

#include "sim/random/model.h"

namespace sheepfold::sim {
namespace {

bool concerns(const Ledger::Reset& reset, std::string_view vdi) {
    return reset.vdi.empty() || reset.vdi == vdi;
}

/// When it can last have begun to take effect, as far as a later write is concerned.
Position end_of(const Call& call) {
    return call.outcome == Access::Outcome::unknown ? UINT64_MAX : call.end;
}

}  // namespace

Model::Model(const Ledger& ledger) : ledger_(ledger) {
    for (const Call& call : ledger.calls_) {
        if (ledger.snapshots_.contains(call.vdi)) continue;
        for (std::uint64_t piece = 0; piece < call.pieces; ++piece)
            calls_[{call.vdi, call.first_piece + piece}].push_back(&call);
    }
    for (const auto& [name, snapshot] : ledger.snapshots_) {
        for (const auto& [piece, stamp] : snapshot.found) calls_.try_emplace({snapshot.vdi, piece});
    }
}

Result<> Model::check() const {
    for (const Call& call : ledger_.calls_) {
        if (call.open()) return fail(Code::failed, "call {} was never answered", call.begin);
    }
    for (const auto& [spot, calls] : calls_) {
        if (const auto checked = check_bytes(spot); !checked)
            return fail(Code::corrupt, "in piece {} of {}, {}", spot.second, spot.first,
                        checked.error().message);
    }
    for (const Call& call : ledger_.calls_) {
        if (auto checked = call.unreadable ? check_eio(call) : Result<>(); !checked) return checked;
    }
    return {};
}

const std::vector<const Call*>& Model::calls_on(const Spot& spot) const {
    static const std::vector<const Call*> none;
    const auto found = calls_.find(spot);
    return found == calls_.end() ? none : found->second;
}

Result<> Model::check_bytes(const Spot& spot) const {
    const auto [vdi, piece] = spot;
    const bool rotted = std::ranges::count(ledger_.rots_, piece / 2, &Ledger::Rot::block) > 0;
    std::vector<Access> history;
    for (const Call* call : calls_on(spot)) {
        Access& access = history.emplace_back(*call);
        if (!call->found.empty()) access.stamp = call->found[piece - call->first_piece];
        // Rather than be undone by a rotten copy, it takes effect after all.
        if (rotted && access.outcome == Access::Outcome::orphaned)
            access.outcome = Access::Outcome::abandoned;
    }
    for (const auto& [name, snapshot] : ledger_.snapshots_) {
        if (snapshot.vdi != vdi) continue;
        if (const auto found = snapshot.found.find(piece); found != snapshot.found.end())
            history.push_back({.stamp = found->second, .begin = snapshot.begin, .end = snapshot.end});
    }
    for (const Ledger::Reset& reset : ledger_.resets_) {
        if (!concerns(reset, vdi)) continue;
        Access& access = history.emplace_back(
            Access{.write = true, .begin = reset.begin, .end = reset.end, .outcome = reset.outcome});
        const Contents brought = brought_by(reset, spot, UINT64_MAX);
        access.choices.assign(brought.stamps.begin(), brought.stamps.end());
        if (reset.base.empty()) continue;
        const Contents base = contents_of_snapshot({reset.base, piece}, UINT64_MAX);
        access.onto.assign(base.stamps.begin(), base.stamps.end());
    }
    return check_linearizable(std::move(history));
}

/// A write needs only the blocks of which it keeps a part.
Result<> Model::check_eio(const Call& call) const {
    const std::uint64_t end = call.first_piece + call.pieces;
    for (std::uint64_t block = call.first_piece / 2; block * 2 < end; ++block) {
        if (call.write && block * 2 >= call.first_piece && block * 2 + 2 <= end) continue;
        if (may_be_lost(call.vdi, block, {.begin = call.begin, .end = call.end})) return {};
    }
    return fail(Code::corrupt, "call {} gave EIO, although nothing in pieces {} to {} of {} can be lost",
                call.begin, call.first_piece, end - 1, call.vdi);
}

bool Model::may_be_lost(std::string_view image, std::uint64_t block, Span span) const {
    const std::array halves{contents_of({image, block * 2}, span), contents_of({image, block * 2 + 1}, span)};
    if (halves[0].in_gap && halves[1].in_gap) return true;
    const bool frozen_over_write = halves[0].frozen_over_write || halves[1].frozen_over_write;
    return std::ranges::any_of(ledger_.rots_, [&](const Ledger::Rot& rot) {
        // Such a write replaces the good copies, and a frozen layer cannot keep it.
        return rot.block == block && rot.at < span.end && (!rot.mendable || frozen_over_write) &&
               halves[0].stamps.contains(rot.stamps[0]) && halves[1].stamps.contains(rot.stamps[1]) &&
               std::max(halves[0].oldest, halves[1].oldest) < rot.at;
    });
}

/// Whatever no write that ended before the span has replaced for certain.
Model::Contents Model::contents_of(const Spot& spot, Span span) const {
    if (ledger_.snapshots_.contains(spot.first)) return contents_of_snapshot(spot, span.end);
    Position last_write = 0;
    for (const Call* call : calls_on(spot)) {
        if (call->write && call->outcome == Access::Outcome::done && call->end < span.begin)
            last_write = call->begin;
    }
    Position horizon = last_write;
    for (const Ledger::Reset& reset : ledger_.resets_) {
        if (reset.vdi == spot.first && reset.outcome == Access::Outcome::done && reset.end < span.begin)
            horizon = std::max(horizon, reset.begin);
    }

    Contents contents{.in_gap = has_gap(spot, {.begin = horizon, .end = span.end})};
    if (horizon == 0) {
        contents.stamps.insert(0);
        contents.oldest = 0;
    }
    for (const Call* call : calls_on(spot)) {
        const bool lingers = call->outcome == Access::Outcome::abandoned;
        if (!call->write || call->begin > span.end || end_of(*call) < (lingers ? last_write : horizon))
            continue;
        contents.stamps.insert(call->stamp);
        contents.oldest = std::min(contents.oldest, call->begin);
        const auto freezes = [&](const auto& entry) {
            return entry.second.vdi == spot.first && entry.second.end > call->begin &&
                   entry.second.begin < span.end;
        };
        contents.frozen_over_write |=
            call->outcome != Access::Outcome::done &&
            (ledger_.rearranged_at_ < span.end || std::ranges::any_of(ledger_.snapshots_, freezes));
    }
    for (const Ledger::Reset& reset : ledger_.resets_) {
        if (!concerns(reset, spot.first) || reset.begin >= span.end || reset.end < horizon) continue;
        Contents brought = brought_by(reset, spot, span.end);
        contents.stamps.merge(brought.stamps);
        contents.in_gap |= brought.in_gap;
        contents.oldest = std::min(contents.oldest, brought.oldest);
        contents.frozen_over_write |= brought.frozen_over_write;
    }
    return contents;
}

Model::Contents Model::contents_of_snapshot(const Spot& spot, Position until) const {
    const Ledger::Snapshot& snapshot = ledger_.snapshots_.find(spot.first)->second;
    Contents contents = contents_of({snapshot.vdi, spot.second},
                                    {.begin = snapshot.begin, .end = std::min(snapshot.end, until)});
    if (const auto found = snapshot.found.find(spot.second); found != snapshot.found.end())
        contents.stamps = {found->second};
    contents.in_gap |= has_gap(spot, {.end = until});
    return contents;
}

Model::Contents Model::brought_by(const Ledger::Reset& reset, const Spot& spot, Position until) const {
    if (reset.vdi.empty()) return contents_of(spot, {.begin = reset.since, .end = reset.begin});
    return contents_of_snapshot({reset.snapshot, spot.second}, until);
}

bool Model::has_gap(const Spot& spot, Span span) const {
    const auto snapshot = ledger_.snapshots_.find(spot.first);
    return std::ranges::any_of(ledger_.gaps_, [&](const Ledger::Gap& gap) {
        if (gap.at < span.begin || gap.at > span.end || gap.object != spot.second / kPiecesPerObject)
            return false;
        if (gap.image.empty()) return spot.first.starts_with(Ledger::kStagedMark);
        const bool held_still = snapshot != ledger_.snapshots_.end() && snapshot->second.end < gap.since &&
                                ledger_.rearranged_at_ > gap.at;
        return gap.image == spot.first && !held_still;
    });
}

}  // namespace sheepfold::sim

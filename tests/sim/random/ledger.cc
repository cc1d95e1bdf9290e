#include "sim/random/ledger.h"

#include <fmt/format.h>

#include "sim/random/model.h"

namespace sheepfold::sim {
namespace {

constexpr std::array kOutcomeWords{"is done", "fails", "is abandoned", "is orphaned", "gets no clear answer"};

}  // namespace

Call& Ledger::begin(Call call, bool trim) {
    call.begin = mark();
    call.stamp = trim ? 0 : call.begin;
    const char* change = trim ? "trims" : "writes";
    world_.trace("call {} {} pieces {} to {} of {}", call.begin, call.write ? change : "reads",
                 call.first_piece, call.first_piece + call.pieces - 1, call.vdi);
    return calls_.emplace_back(std::move(call));
}

void Ledger::end(Call& call, Access::Outcome outcome) {
    if (!call.open()) return;
    call.end = mark();
    call.outcome = outcome;
    if (outcome == Access::Outcome::done) ++answered_;
    world_.trace("call {} {} {}", call.begin,
                 call.unreadable ? "gives EIO" : kOutcomeWords.at(std::to_underlying(outcome)),
                 fmt::join(call.found, " "));
}

void Ledger::end_read(Call& call, Bytes data) {
    const auto snapshot = snapshots_.find(call.vdi);
    for (std::uint64_t piece = 0; piece < call.pieces; ++piece) {
        const auto stamp = stamp_of(data.subspan(piece * kPieceBytes, kPieceBytes));
        if (!stamp) complain(fmt::format("call {} read bytes that nobody wrote", call.begin));
        call.found.push_back(stamp.value_or(0));
        if (snapshot == snapshots_.end()) continue;
        const auto first =
            snapshot->second.found.try_emplace(call.first_piece + piece, call.found.back()).first;
        if (first->second != call.found.back())
            complain(fmt::format("piece {} of {} has changed", first->first, call.vdi));
    }
    end(call, Access::Outcome::done);
}

void Ledger::end_unreadable(Call& call) {
    if (!call.open()) return;
    call.unreadable = true;
    ++unreadable_;
    end(call, Access::Outcome::failed);
}

void Ledger::begin_snapshot(const std::string& name, const std::string& vdi) {
    snapshots_[name] = {.vdi = vdi, .begin = mark()};
    world_.trace("call {} takes the snapshot {}", position_, name);
}

void Ledger::end_snapshot(const std::string& name) {
    Position& end = snapshots_.at(name).end;
    end = std::min(end, mark());
}

void Ledger::note_clone(const std::string& name, const std::string& snapshot) {
    world_.trace("{} is to be cloned from {}", name, snapshot);
    resets_.push_back(
        {.vdi = name, .snapshot = snapshot, .begin = 1, .end = 2, .outcome = Access::Outcome::done});
}

Ledger::Reset& Ledger::begin_reset(Reset reset) {
    reset.begin = mark();
    if (reset.vdi.empty()) {
        world_.trace("call {} may undo what came after call {}", reset.begin, reset.since);
    } else {
        world_.trace("call {} gives {} the contents of {}", reset.begin, reset.vdi, reset.snapshot);
    }
    return resets_.emplace_back(std::move(reset));
}

void Ledger::end_reset(Reset& reset, Access::Outcome outcome) {
    reset.outcome = outcome;
    if (outcome != Access::Outcome::unknown) reset.end = mark();
    world_.trace("call {} {}", reset.begin, kOutcomeWords.at(std::to_underlying(outcome)));
}

void Ledger::note(Gap gap) {
    gap.at = mark();
    world_.trace("object {} of {} may be lost, if it could change after call {}", gap.object, gap.image,
                 gap.since);
    gaps_.push_back(std::move(gap));
}

void Ledger::note(Rot rot) {
    const auto is_known = [&rot](const Rot& known) {
        return known.block == rot.block && known.stamps == rot.stamps && known.mendable == rot.mendable;
    };
    // Zeros can be written again, and other stamps cannot.
    if (rot.stamps != std::array<Stamp, 2>{} && std::ranges::any_of(rots_, is_known)) return;
    rot.at = mark();
    world_.trace("piece {} and the next, with the data of calls {}, {}", rot.block * 2,
                 fmt::join(rot.stamps, " and "), rot.mendable ? "can be mended" : "may be lost");
    rots_.push_back(rot);
}

void Ledger::complain(std::string what) {
    world_.trace("BROKEN: {}", what);
    if (complaint_.empty()) complaint_ = std::move(what);
}

Result<> Ledger::check() const {
    if (!complaint_.empty()) return fail(Code::failed, "{}", complaint_);
    return Model(*this).check();
}

}  // namespace sheepfold::sim

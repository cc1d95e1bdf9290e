#include "sim/random/ledger.h"

#include <fmt/format.h>

#include <array>

namespace sheepfold::sim {

Call& Ledger::begin(Call call, bool trim) {
    call.begin = ++position_;
    call.stamp = trim ? 0 : call.begin;
    const char* change = trim ? "trims" : "writes";
    world_.trace("call {} {} pieces {} to {} of {}", call.begin, call.write ? change : "reads",
                 call.first_piece, call.first_piece + call.pieces - 1, call.vdi);
    return calls_.emplace_back(std::move(call));
}

void Ledger::end(Call& call, Access::Outcome outcome) {
    static constexpr std::array kWords{"is done", "fails", "is abandoned", "is orphaned"};
    if (!call.open()) return;
    call.end = ++position_;
    call.outcome = outcome;
    if (outcome == Access::Outcome::done) ++answered_;
    world_.trace("call {} {} {}", call.begin, kWords.at(std::to_underlying(outcome)),
                 fmt::join(call.found, " "));
}

void Ledger::end_read(Call& call, Bytes data) {
    for (std::uint64_t piece = 0; piece < call.pieces; ++piece) {
        const auto stamp = stamp_of(data.subspan(piece * kPieceBytes, kPieceBytes));
        if (!stamp) complain(fmt::format("call {} read bytes that nobody wrote", call.begin));
        call.found.push_back(stamp.value_or(0));
        const auto snapshot = snapshots_.find(call.vdi);
        if (snapshot == snapshots_.end()) continue;
        const auto first =
            snapshot->second.found.try_emplace(call.first_piece + piece, call.found.back()).first;
        if (first->second != call.found.back())
            complain(fmt::format("piece {} of {} has changed", first->first, call.vdi));
    }
    end(call, Access::Outcome::done);
}

void Ledger::begin_snapshot(const std::string& name, const std::string& vdi) {
    snapshots_[name] = {.vdi = vdi, .taking = {.begin = ++position_}};
    world_.trace("call {} takes the snapshot {}", position_, name);
}

void Ledger::end_snapshot(const std::string& name) {
    Access& taking = snapshots_.at(name).taking;
    if (taking.end == 0) taking.end = ++position_;
}

void Ledger::note_clone(const std::string& name, const std::string& snapshot) {
    world_.trace("{} is to be cloned from {}", name, snapshot);
    clones_[name] = snapshot;
}

void Ledger::complain(std::string what) {
    world_.trace("BROKEN: {}", what);
    if (complaint_.empty()) complaint_ = std::move(what);
}

Result<> Ledger::check() const {
    if (!complaint_.empty()) return fail(Code::failed, "{}", complaint_);
    std::map<std::pair<std::string_view, std::uint64_t>, std::vector<Access>> histories;
    for (const Call& call : calls_) {
        if (call.open()) return fail(Code::failed, "call {} was never answered", call.begin);
        if (snapshots_.contains(call.vdi)) continue;
        for (std::uint64_t piece = 0; piece < call.pieces; ++piece) {
            Access& access = histories[{call.vdi, call.first_piece + piece}].emplace_back(call);
            if (!call.found.empty()) access.stamp = call.found[piece];
        }
    }
    for (const auto& [name, snapshot] : snapshots_) {
        for (const auto& [piece, stamp] : snapshot.found)
            histories[{snapshot.vdi, piece}].emplace_back(snapshot.taking).stamp = stamp;
    }
    for (auto& [place, history] : histories) {
        if (const auto clone = clones_.find(place.first); clone != clones_.end()) {
            const Stamp inherited = snapshots_.at(clone->second).found.at(place.second);
            history.push_back({.write = true, .stamp = inherited, .begin = 1, .end = 2});
        }
        if (const auto checked = check_linearizable(std::move(history)); !checked) {
            return fail(Code::corrupt, "in piece {} of {}, {}", place.second, place.first,
                        checked.error().message);
        }
    }
    return {};
}

}  // namespace sheepfold::sim

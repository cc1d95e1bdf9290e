#include "sim/checks/linearizability.h"

#include <algorithm>
#include <bit>
#include <set>
#include <span>
#include <tuple>

#include "sheepfold/base/invariant.h"

namespace sheepfold::sim {
namespace {

using Outcome = Access::Outcome;

/// Whether `unanswered` can no longer take effect once `later` has.
bool settles(const Access& later, const Access& unanswered) {
    if (later.outcome != Outcome::done || later.begin < unanswered.end) return false;
    return unanswered.outcome == Outcome::orphaned ||
           (unanswered.outcome == Outcome::abandoned && later.write && later.choices.empty());
}

std::span<const Stamp> values_of(const Access& access) {
    return access.choices.empty() ? std::span(&access.stamp, 1) : std::span(access.choices);
}

/// A read without an answer tells nothing, and a write that nobody saw need not have happened.
void drop_irrelevant(std::vector<Access>& history) {
    std::set<Stamp> seen;
    for (const Access& access : history) {
        if (!access.write && access.outcome == Outcome::done) seen.insert(access.stamp);
        seen.insert(access.onto.begin(), access.onto.end());
    }
    std::erase_if(history, [&](const Access& access) {
        const auto is_seen = [&seen](Stamp stamp) { return seen.contains(stamp); };
        return access.outcome != Outcome::done &&
               (!access.write || std::ranges::none_of(values_of(access), is_seen));
    });
}

std::uint64_t last_chance(const Access& access, const std::vector<Access>& history) {
    if (access.outcome == Outcome::done || access.outcome == Outcome::failed) return access.end;
    std::uint64_t end = UINT64_MAX;
    for (const Access& later : history) {
        if (settles(later, access)) end = std::min(end, later.end);
    }
    return end;
}

/// Follows every state that the register could be in.
class Search {
public:
    void call(const Access& access) {
        const auto slot = std::ranges::find(open_, nullptr);
        if (slot == open_.end()) return open_.push_back(&access);
        *slot = &access;
    }

    /// False if no state is left.
    bool finish(const Access& access) {
        INVARIANT(open_.size() <= 64);
        const auto slot = std::ranges::find(open_, &access);
        const std::uint64_t bit = 1ULL << (slot - open_.begin());
        std::set<State> reached;
        for (const State& state : states_) explore(state, reached);
        states_.clear();
        for (const auto& [value, done] : reached) {
            if ((done & bit) != 0 || access.outcome != Outcome::done) states_.emplace(value, done & ~bit);
        }
        *slot = nullptr;
        return !states_.empty();
    }

private:
    /// The register's value, and a bit for each open access that has taken effect or no longer can.
    using State = std::pair<Stamp, std::uint64_t>;

    void explore(State state, std::set<State>& reached) const {
        if (!reached.insert(state).second) return;
        const auto [value, done] = state;
        for (std::size_t i = 0; i < open_.size(); ++i) {
            const Access* next = open_[i];
            if (next == nullptr || (done >> i & 1U) != 0 || (!next->write && next->stamp != value)) continue;
            if (!next->onto.empty() && std::ranges::find(next->onto, value) == next->onto.end()) continue;
            std::uint64_t now_done = done | 1ULL << i;
            for (std::size_t other = 0; other < open_.size(); ++other) {
                if (open_[other] != nullptr && settles(*next, *open_[other])) now_done |= 1ULL << other;
            }
            for (const Stamp stamp : values_of(*next)) explore({stamp, now_done}, reached);
        }
    }

    std::vector<const Access*> open_;
    std::set<State> states_{{0, 0}};
};

}  // namespace

Result<> check_linearizable(std::vector<Access> history) {
    drop_irrelevant(history);
    enum class Step : std::uint8_t { call, finish };
    std::vector<std::tuple<std::uint64_t, Step, const Access*>> steps;
    for (const Access& access : history) {
        steps.emplace_back(access.begin, Step::call, &access);
        steps.emplace_back(last_chance(access, history), Step::finish, &access);
    }
    std::ranges::sort(steps);

    Search search;
    for (const auto& [position, step, access] : steps) {
        if (step == Step::call) {
            search.call(*access);
        } else if (!search.finish(*access)) {
            return fail(Code::corrupt,
                        "call {} read the data of call {}, which no order of the calls explains",
                        access->begin, access->stamp);
        }
    }
    return {};
}

}  // namespace sheepfold::sim

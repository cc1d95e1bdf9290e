#include "repository/prune.h"

#include <ranges>

#include "repository/compaction.h"
#include "repository/in_order.h"
#include "repository/presence.h"
#include "repository/retention.h"

namespace sheepfold::repository {
namespace {

constexpr int kPruneAttempts = 10;
/// What a compaction writes before it frees anything.
constexpr std::uint64_t kCompactionStep = 64 * kGiB;

std::unexpected<Error> overtaken() {
    return fail(Code::retry, "the repository keeps changing; prune it again later");
}

/// All that some saves need.
struct Needs {
    Survey survey;
    std::set<std::uint32_t> wasteful_regions;
    /// The files that they do not need, with their sizes.
    std::map<File, std::uint64_t> garbage;
};

class Pruner {
public:
    Pruner(Repository& repository, std::uint64_t keep)
        : repository_(repository), store_(repository.store()), keep_(keep) {}

    Result<Pruned> foresee() {
        auto state = repository_.read_state();
        if (!state) return pass_on(state);
        state_ = std::move(*state);
        const auto kept = choose(pruned_.removed);
        return kept ? Result<Pruned>(pruned_) : pass_on(kept);
    }

    Result<Pruned> run() {
        Result<> outcome = overtaken();
        for (int attempt = 0; attempt < kPruneAttempts && !outcome && outcome.error().code == Code::retry;
             ++attempt) {
            outcome = try_once();
            compacting_.reset();
            // What another prune has taken meanwhile is no damage.
            if (!outcome && outcome.error().code == Code::corrupt && has_era_ended()) outcome = overtaken();
        }
        if (!outcome) return pass_on(outcome);
        pruned_.bytes_freed -= std::min(pruned_.bytes_freed, repository_.bytes_sent());
        return std::move(pruned_);
    }

private:
    bool has_era_ended() {
        const auto later = repository_.read_state();
        return later && later->era != state_.era;
    }

    Result<> try_once() {
        auto state = repository_.settled_state();
        if (!state) return pass_on(state);
        state_ = std::move(*state);
        std::vector<std::string> dropped;
        const auto kept = choose(dropped);
        if (!kept) return pass_on(kept);
        const auto needs = move_to(*kept);
        if (state_.saves == *kept)
            pruned_.removed.insert(pruned_.removed.end(), dropped.begin(), dropped.end());
        return needs ? compact_all(*needs) : pass_on(needs);
    }

    Result<std::vector<State::Entry>> choose(std::vector<std::string>& dropped) {
        Retention retention(keep_);
        std::vector<State::Entry> kept;
        for (const State::Entry& entry : state_.saves | std::views::reverse) {
            const auto save = repository_.read_save(entry.file);
            if (!save && save.error().code != Code::corrupt) return pass_on(save);
            if (save ? retention.keeps(*save) : retention.keeps_unreadable()) {
                kept.push_back(entry);
            } else {
                dropped.push_back(save ? save->header.tag() : entry.file.name());
            }
        }
        std::ranges::reverse(kept);
        std::ranges::reverse(dropped);
        pruned_.kept = kept.size();
        return kept;
    }

    /// Fails unless all of it is there, since an older save may then be the only one that is whole.
    Result<Needs> find_needs(std::span<const State::Entry> saves) {
        auto survey = take_survey(repository_, saves);
        if (!survey) return pass_on(survey);
        Needs needs{.garbage = survey->stock};
        const auto done = for_each_region(repository_, *survey, [&](const ChunkUse& use) -> Result<> {
            for (const Chunk& chunk : use | std::views::keys) {
                needs.garbage.erase(chunk.file);
                const auto found = survey->stock.find(chunk.file);
                if (found != survey->stock.end() &&
                    found->second >= std::uint64_t{chunk.offset} + chunk.stored_bytes)
                    continue;
                if (auto noted =
                        survey->note_damage(chunk.file, chunk.file.name() + " is missing or cut short");
                    !noted)
                    return noted;
            }
            if (!wasteful_files(use).empty()) needs.wasteful_regions.insert(use.begin()->first.file.region);
            return {};
        });
        if (!done) return pass_on(done);
        if (!survey->damage.empty())
            return fail(Code::corrupt,
                        "the prune has stopped, since a save that is to be kept is not whole: {}. See "
                        "'collie backup verify'",
                        survey->damage.begin()->second);
        for (const State::Entry& save : saves) needs.garbage.erase(save.file);
        for (const File& index : survey->indexes) needs.garbage.erase(index);
        for (const File& map : survey->maps) needs.garbage.erase(map);
        // Those of a later era are another command's, which has overtaken this one.
        std::erase_if(needs.garbage, [this](const auto& entry) { return entry.first.era > state_.era; });
        survey->stock.clear();
        needs.survey = std::move(*survey);
        return needs;
    }

    Result<> commit(const State& next) {
        auto written = repository_.append(next);
        if (!written && written.error().code == Code::full && repository_.trim_log(state_.number))
            written = repository_.append(next);
        if (!written) return written;
        auto later = repository_.read_state();
        if (!later) return pass_on(later);
        const bool sweeps = next.era != state_.era;
        const bool is_newest = later->era == next.era && later->saves == next.saves;
        if (sweeps ? later->sweeper != next.sweeper : !is_newest) return overtaken();
        // A save that has come since needs no older file that `next` does not, and defeats our next change.
        state_ = is_newest ? *later : next;
        return {};
    }

    /// The saves go first, so that none is ever left without what it names.
    Result<> sweep(const Needs& needs) {
        InOrder<std::uint64_t> jobs([this](std::uint64_t bytes) {
            pruned_.bytes_freed += bytes;
            return Result<>();
        });
        for (const bool of_saves : {true, false}) {
            for (const auto& entry : needs.garbage) {
                if ((entry.first.kind == File::Kind::save) != of_saves) continue;
                const auto remove = [this, &entry] {
                    const auto removed = store_.remove(entry.first.name());
                    return removed ? Result<std::uint64_t>(entry.second) : pass_on(removed);
                };
                if (auto added = jobs.add(remove); !added) return added;
            }
            if (auto drained = jobs.drain(); !drained) return drained;
        }
        return {};
    }

    /// Makes those the repository's saves, and frees the rest. While another is at work that has to wait, and
    /// nothing is returned as worth compacting.
    Result<Needs> move_to(const std::vector<State::Entry>& saves) {
        auto needs = find_needs(saves);
        if (!needs) return needs;
        const auto running = is_another_at_work(store_, compacting_);
        if (!running) return pass_on(running);
        State next = state_;
        next.saves = saves;
        if (*running) {
            if (auto done = saves == state_.saves ? Result<>() : commit(next); !done) return pass_on(done);
            pruned_.warnings.emplace_back(
                "a save or another prune is running, so space is left to the next prune to free");
            return Needs();
        }
        if (auto removed = store_.remove_unfinished(); !removed) return pass_on(removed);
        if (needs->garbage.empty() && saves == state_.saves) return needs;
        next.era = state_.era.next();
        next.sweeper = draw_number();
        if (auto done = commit(next); !done) return pass_on(done);
        if (auto swept = sweep(*needs); !swept) return pass_on(swept);
        return needs;
    }

    Result<> compact_all(Needs needs) {
        for (std::uint64_t step = kCompactionStep; !needs.wasteful_regions.empty();) {
            // Two prunes would otherwise sweep each other's work away, again and again.
            if (!compacting_) compacting_.emplace(store_);
            const std::uint64_t sent_before = repository_.bytes_sent();
            const auto compacted = compact(repository_, state_, needs.survey, needs.wasteful_regions, step);
            if (!compacted && compacted.error().code != Code::full) return pass_on(compacted);
            // If there was no room, this removes what has been written, and smaller steps may fit.
            auto later = move_to(compacted ? compacted->saves : state_.saves);
            if (!later) return pass_on(later);
            if (compacted && compacted->is_complete) break;
            if (!compacted) step = std::min(step, repository_.bytes_sent() - sent_before) / 2;
            if (step < kChunkBytes) {
                pruned_.warnings.emplace_back(
                    "the repository is too full to rewrite the files that are only partly needed");
                break;
            }
            needs = std::move(*later);
        }
        return {};
    }

    Repository& repository_;
    Store& store_;
    std::uint64_t keep_;
    State state_;
    Pruned pruned_;
    std::optional<Presence> compacting_;
};

}  // namespace

Result<Pruned> prune(Repository& repository, std::uint64_t keep, bool dry_run) {
    Pruner pruner(repository, keep);
    return dry_run ? pruner.foresee() : pruner.run();
}

}  // namespace sheepfold::repository

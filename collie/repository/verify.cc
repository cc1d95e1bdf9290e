#include "repository/verify.h"

#include "repository/in_order.h"
#include "repository/survey.h"

namespace sheepfold::repository {
namespace {

constexpr std::size_t kMostRanges = 100'000;
constexpr std::size_t kMostBadChunks = 1'000'000;
constexpr int kVerifyAttempts = 5;

using Ranges = std::vector<Verdict::Range>;

void add_range(Ranges& ranges, std::uint64_t offset, std::uint64_t length) {
    if (ranges.empty() || ranges.back().offset + ranges.back().length != offset)
        ranges.push_back({.offset = offset});
    ranges.back().length += length;
}

class Verifier {
public:
    Verifier(Repository& repository, const State& state) : repository_(repository), state_(state) {}

    Result<Verdict> run(const std::function<void(std::uint64_t, std::uint64_t)>& show) {
        verdict_.saves = state_.saves.size();
        if (repository_.uuid().empty())
            verdict_.damage[kLabelName] = fmt::format("{} is damaged or missing", kLabelName);
        if (!state_.damage.empty()) verdict_.damage[numbered(kLogFolder, state_.number)] = state_.damage;
        auto survey = take_survey(repository_, state_.saves);
        if (!survey) return pass_on(survey);
        survey_ = std::move(*survey);
        const std::uint64_t total = take_stock();
        if (auto checked = check_chunks([&](std::uint64_t done) { show(done, total); }); !checked)
            return pass_on(checked);

        for (const auto& [file, problem] : survey_.damage) verdict_.damage[file.name()] = problem;
        for (const State::Entry& entry :
             survey_.damage.empty() ? std::vector<State::Entry>() : state_.saves) {
            if (auto traced = trace_save(entry.file); !traced) return pass_on(traced);
        }
        return std::move(verdict_);
    }

private:
    /// Returns the bytes of data.
    std::uint64_t take_stock() {
        std::uint64_t total = 0;
        for (const auto& [file, bytes] : survey_.stock) {
            if (file.kind == File::Kind::data) total += bytes;
            if (file.kind == File::Kind::save &&
                std::ranges::count(state_.saves, file, &State::Entry::file) == 0)
                ++verdict_.unlisted_saves;
        }
        return total;
    }

    Result<> check_chunks(const std::function<void(std::uint64_t)>& show) {
        using Checked = std::pair<Chunk, std::string>;
        std::uint64_t done = 0;
        InOrder<Checked> jobs([&](const Checked& checked) -> Result<> {
            ++verdict_.chunks;
            show(done += checked.first.stored_bytes);
            if (checked.second.empty()) return {};
            if (bad_chunks_.size() == kMostBadChunks)
                return fail(Code::corrupt, "over {} chunks of the repository are not whole", kMostBadChunks);
            bad_chunks_.insert(checked.first);
            bad_regions_.insert(checked.first.file.region);
            return survey_.note_damage(checked.first.file, checked.second);
        });
        auto added = for_each_region(repository_, survey_, [&](const ChunkUse& use) -> Result<> {
            for (const auto& entry : use) {
                const auto check = [this, chunk = entry.first]() -> Result<Checked> {
                    const auto blocks = repository_.read_chunk(chunk);
                    if (!blocks && blocks.error().code != Code::corrupt) return pass_on(blocks);
                    return Checked(chunk, blocks ? "" : blocks.error().message);
                };
                if (auto begun = jobs.add(check); !begun) return begun;
            }
            return {};
        });
        return added ? jobs.drain() : added;
    }

    /// Adds what is lost in one region, by the file that is to blame.
    Result<> trace_region(const File& file, std::uint64_t size, std::map<File, Ranges>& lost) {
        const std::uint64_t start = file.region * kRegionBytes;
        if (survey_.damage.contains(file)) {
            add_range(lost[file], start, std::min(kRegionBytes, size - start));
            return {};
        }
        if (!bad_regions_.contains(file.region)) return {};
        const auto map = repository_.read_map(file);
        if (!map) return pass_on(map);
        for (std::uint32_t block = 0; block < kBlocksPerRegion && start + block * kBlockBytes < size;
             ++block) {
            const std::uint64_t offset = start + block * kBlockBytes;
            if (const Chunk* chunk = map->chunk_of(block); chunk != nullptr && bad_chunks_.contains(*chunk))
                add_range(lost[chunk->file], offset, std::min<std::uint64_t>(kBlockBytes, size - offset));
        }
        return {};
    }

    Result<> trace_image(const Save& save, const Image& image) {
        std::map<File, Ranges> lost;
        if (survey_.damage.contains(image.index())) {
            lost[image.index()] = {{.length = image.snapshot.size()}};
        } else {
            const auto index = repository_.read_index(image);
            if (!index) return pass_on(index);
            for (const Index::Entry& entry : index->regions) {
                if (auto traced = trace_region(entry.map, index->size, lost); !traced) return traced;
                if (!record(save, image, lost)) return {};
            }
        }
        record(save, image, lost);
        return {};
    }

    /// Empties `lost`. False once the list is as long as it may be.
    bool record(const Save& save, const Image& image, std::map<File, Ranges>& lost) {
        for (auto& [file, ranges] : std::exchange(lost, {})) {
            verdict_.is_cut_short = ranges_ >= kMostRanges;
            if (verdict_.is_cut_short) return false;
            ranges_ += ranges.size();
            verdict_.losses.push_back({.file = file.name(),
                                       .save = save.header.tag(),
                                       .name = image.snapshot.name(),
                                       .tag = image.snapshot.tag(),
                                       .ranges = std::move(ranges)});
        }
        return true;
    }

    Result<> trace_save(const File& file) {
        if (survey_.damage.contains(file)) {
            verdict_.losses.push_back({.file = file.name()});
            return {};
        }
        const auto save = repository_.read_save(file);
        if (!save) return pass_on(save);
        for (const Image& image : save->images) {
            if (auto traced = verdict_.is_cut_short ? Result<>() : trace_image(*save, image); !traced)
                return traced;
        }
        return {};
    }

    Repository& repository_;
    const State& state_;
    Survey survey_;
    std::set<Chunk> bad_chunks_;
    std::set<std::uint32_t> bad_regions_;
    std::size_t ranges_ = 0;
    Verdict verdict_;
};

}  // namespace

Result<Verdict> verify(Repository& repository,
                       const std::function<void(std::uint64_t, std::uint64_t)>& show) {
    for (int attempt = 0; attempt < kVerifyAttempts; ++attempt) {
        const auto state = repository.read_state();
        if (!state) return pass_on(state);
        auto verdict = Verifier(repository, *state).run(show);
        if (verdict ? verdict->damage.empty() : verdict.error().code != Code::corrupt) return verdict;
        // What a prune has taken meanwhile is no damage.
        const auto later = repository.read_state();
        if (!later) return pass_on(later);
        if (later->era == state->era) return verdict;
    }
    return fail(Code::unavailable, "the repository is pruned again and again");
}

}  // namespace sheepfold::repository

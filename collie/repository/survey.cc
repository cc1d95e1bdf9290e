#include "repository/survey.h"

#include "repository/in_order.h"

namespace sheepfold::repository {

namespace {

constexpr std::size_t kMostDamagedFiles = 100'000;
/// As many as 130,000 VDIs have that share nothing.
constexpr std::size_t kMostChunksInRegion = 4 * kMiB;

Result<> note_failure(Survey& survey, const File& file, const Error& error) {
    return error.code == Code::corrupt ? survey.note_damage(file, error.message) : std::unexpected(error);
}

Result<> survey_image(Repository& repository, const Image& image, Survey& survey) {
    if (!survey.indexes.insert(image.index()).second) return {};
    const auto index = repository.read_index(image);
    if (!index) return note_failure(survey, image.index(), index.error());
    for (const Index::Entry& region : index->regions) {
        if (survey.stock.contains(region.map)) {
            survey.maps.insert(region.map);
        } else if (auto noted = survey.note_damage(region.map, region.map.name() + " is missing"); !noted) {
            return noted;
        }
    }
    return {};
}

}  // namespace

Result<> Survey::note_damage(const File& file, const std::string& problem) {
    damage.emplace(file, problem);
    if (damage.size() <= kMostDamagedFiles) return {};
    return fail(Code::corrupt, "over {} files of the repository are not whole; the last that was seen: {}",
                kMostDamagedFiles, problem);
}

Result<Survey> take_survey(Repository& repository, std::span<const State::Entry> saves) {
    Survey survey;
    const Store::Visitor count = [&survey](const std::string& name, std::uint64_t bytes) {
        if (const std::optional<File> file = File::from_name(name)) survey.stock.emplace(*file, bytes);
        return Result<>();
    };
    for (const char* folder : {kSavesFolder, kImagesFolder}) {
        if (auto listed = repository.store().list(folder, count); !listed) return pass_on(listed);
    }
    for (const State::Entry& entry : saves) {
        const auto save = repository.read_save(entry.file);
        auto done = save ? Result<>() : note_failure(survey, entry.file, save.error());
        for (std::size_t i = 0; done && save && i < save->images.size(); ++i)
            done = survey_image(repository, save->images[i], survey);
        if (!done) return pass_on(done);
    }
    return survey;
}

Result<> for_each_map(Repository& repository, const std::set<File>& maps, const MapVisitor& visit) {
    using Loaded = std::pair<File, Result<RegionMap>>;
    InOrder<Loaded> jobs([&visit](const Loaded& loaded) { return visit(loaded.first, loaded.second); });
    for (const File& file : maps) {
        const auto load = [&repository, &file]() -> Result<Loaded> {
            auto map = repository.read_map(file);
            if (!map && map.error().code != Code::corrupt) return pass_on(map);
            return Loaded(file, std::move(map));
        };
        if (auto added = jobs.add(load); !added) return added;
    }
    return jobs.drain();
}

Result<> for_each_region(Repository& repository, Survey& survey,
                         const std::function<Result<>(const ChunkUse& use)>& visit) {
    ChunkUse use;
    const auto end_region = [&] { return use.empty() ? Result<>() : visit(std::exchange(use, {})); };
    auto done = for_each_map(
        repository, survey.maps, [&](const File& file, const Result<RegionMap>& map) -> Result<> {
            if (!use.empty() && use.begin()->first.file.region != file.region) {
                if (auto ended = end_region(); !ended) return ended;
            }
            if (!map) return survey.note_damage(file, map.error().message);
            if (use.size() > kMostChunksInRegion)
                return fail(Code::failed, "the repository has over {} chunks in one region",
                            kMostChunksInRegion);
            std::vector<std::bitset<kBlocksPerChunk>> slots(map->chunks.size() + 1);
            for (const RegionMap::Place place : map->places) slots[place.chunk].set(place.slot);
            for (std::size_t i = 0; i < map->chunks.size(); ++i) use[map->chunks[i]] |= slots[i + 1];
            return {};
        });
    return done ? end_region() : done;
}

}  // namespace sheepfold::repository

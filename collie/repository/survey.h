#pragma once

#include <bitset>
#include <map>
#include <set>

#include "repository/repository.h"

/// Finds what some saves need. Chunks are gone through region by region, so memory follows the number of
/// files.
namespace sheepfold::repository {

struct Survey {
    /// Fails once there is more damage than is worth a list, which also bounds what a repository can make up.
    Result<> note_damage(const File& file, const std::string& problem);

    /// All files that there are, with their sizes.
    std::map<File, std::uint64_t> stock;
    std::set<File> indexes;
    std::set<File> maps;
    /// The files that cannot be read, and why. What they name is not in here.
    std::map<File, std::string> damage;
};

/// The blocks that are needed of each chunk of one region.
using ChunkUse = std::map<Chunk, std::bitset<kBlocksPerChunk>>;
using MapVisitor = std::function<Result<>(const File& file, const Result<RegionMap>& map)>;

Result<Survey> take_survey(Repository& repository, std::span<const State::Entry> saves);
/// In their order. The visitor sees no other error than damage.
Result<> for_each_map(Repository& repository, const std::set<File>& maps, const MapVisitor& visit);
/// Adds to the survey's damage.
Result<> for_each_region(Repository& repository, Survey& survey,
                         const std::function<Result<>(const ChunkUse& use)>& visit);

}  // namespace sheepfold::repository

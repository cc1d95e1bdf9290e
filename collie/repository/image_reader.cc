#include "repository/image_reader.h"

#include <map>

namespace sheepfold::repository {
namespace {

struct Run {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    std::uint16_t slot = 0;
};

struct Delivery {
    std::vector<Piece> pieces;
    /// Set with the last of a region.
    std::uint64_t reached = 0;
};

bool is_same_block(const RegionMap& one, const RegionMap& other, std::uint32_t block) {
    const Chunk* chunk = one.chunk_of(block);
    const Chunk* other_chunk = other.chunk_of(block);
    if (chunk == nullptr || other_chunk == nullptr) return chunk == other_chunk;
    return *chunk == *other_chunk && one.places[block].slot == other.places[block].slot;
}

/// By the number of their chunk. Without a base, all blocks differ.
std::map<std::uint16_t, std::vector<Run>> differing_runs(const RegionMap& map, const RegionMap* base,
                                                         std::uint64_t start, std::uint64_t size) {
    std::map<std::uint16_t, std::vector<Run>> by_chunk;
    for (std::uint32_t block = 0; block < kBlocksPerRegion && start + block * kBlockBytes < size; ++block) {
        if (base != nullptr && is_same_block(map, *base, block)) continue;
        const RegionMap::Place place = map.places[block];
        const std::uint64_t offset = start + block * kBlockBytes;
        std::vector<Run>& runs = by_chunk[place.chunk];
        if (runs.empty() || runs.back().offset + runs.back().length != offset ||
            (place.chunk != 0 && runs.back().slot + runs.back().length / kBlockBytes != place.slot))
            runs.push_back({.offset = offset, .slot = place.slot});
        runs.back().length += std::min<std::uint64_t>(kBlockBytes, size - offset);
    }
    return by_chunk;
}

Result<Delivery> fetch_runs(Repository& repository, const std::optional<Chunk>& chunk,
                            const std::vector<Run>& runs, std::uint64_t reached) {
    const auto blocks = chunk ? repository.read_chunk(*chunk) : Buffer();
    if (!blocks) return pass_on(blocks);
    Delivery delivery{.reached = reached};
    for (const Run& run : runs)
        delivery.pieces.push_back(
            {.offset = run.offset,
             .length = run.length,
             .data = chunk ? blocks->slice(run.slot * kBlockBytes, run.length) : Buffer()});
    return delivery;
}

std::vector<std::uint32_t> differing_regions(const Index& image, const Index& base) {
    std::vector<std::uint32_t> regions;
    for (const Index::Entry& entry : image.regions) {
        if (const File* old = base.map_of(entry.map.region); old == nullptr || *old != entry.map)
            regions.push_back(entry.map.region);
    }
    for (const Index::Entry& entry : base.regions) {
        if (image.map_of(entry.map.region) == nullptr) regions.push_back(entry.map.region);
    }
    std::ranges::sort(regions);
    return regions;
}

}  // namespace

Result<> read_difference(Repository& repository, const Index& image, const Index& base, std::uint64_t from,
                         const DifferenceSink& sink) {
    InOrder<Delivery> jobs([&sink](const Delivery& delivery) {
        for (const Piece& piece : delivery.pieces) {
            if (auto taken = sink.take(piece); !taken) return taken;
        }
        return delivery.reached == 0 ? Result<>() : sink.reach(delivery.reached);
    });
    const auto map_in = [&repository](const Index& index, std::uint32_t region) {
        const File* file = index.map_of(region);
        return file != nullptr ? repository.read_map(*file) : RegionMap();
    };
    for (const std::uint32_t region : differing_regions(image, base)) {
        const std::uint64_t start = region * kRegionBytes;
        const std::uint64_t end = std::min(start + kRegionBytes, image.size);
        if (end <= from) continue;
        const auto map = map_in(image, region);
        if (!map) return pass_on(map);
        const auto old = map_in(base, region);
        if (!old && old.error().code != Code::corrupt) return pass_on(old);

        auto by_chunk = differing_runs(*map, old ? &*old : nullptr, start, image.size);
        for (std::size_t left = by_chunk.size(); auto& [number, runs] : by_chunk) {
            const auto chunk = number == 0 ? std::nullopt : std::optional(map->chunks[number - 1]);
            auto fetch = [&repository, chunk, wanted = std::move(runs), reached = --left == 0 ? end : 0] {
                return fetch_runs(repository, chunk, wanted, reached);
            };
            if (auto added = jobs.add(std::move(fetch)); !added) return added;
        }
    }
    return jobs.drain();
}

}  // namespace sheepfold::repository

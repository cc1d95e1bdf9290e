#include "repository/compaction.h"

namespace sheepfold::repository {
namespace {

constexpr std::size_t kLeastWastedBlocks = 16;

/// Where the needed blocks of an old chunk have gone.
struct Move {
    std::shared_ptr<const std::vector<Chunk>> chunks;
    /// Of its first one, among all blocks of those chunks.
    std::size_t position = 0;
    std::bitset<kBlocksPerChunk> slots;
};

class Compactor {
public:
    Compactor(Repository& repository, Era era) : repository_(repository), era_(era) {}

    Result<> compact_region(const std::set<File>& maps) {
        moves_.clear();
        Survey region{.maps = maps};
        auto moved = for_each_region(repository_, region, [this](const ChunkUse& use) -> Result<> {
            for (const File& file : wasteful_files(use)) {
                if (auto done = move_blocks(file, use); !done) return done;
            }
            return {};
        });
        if (!moved) return moved;
        return for_each_map(repository_, maps, [this](const File& file, const Result<RegionMap>& map) {
            return map ? follow_moves(file, *map) : pass_on(map);
        });
    }

    Result<> rewrite_index(const File& file) {
        auto index = repository_.read_index(file);
        if (!index) return pass_on(index);
        bool changed = false;
        for (Index::Entry& entry : index->regions) changed |= follow(entry.map);
        return changed ? replace(file, index->encode()) : Result<>();
    }

    Result<> rewrite_save(File& file) {
        auto save = repository_.read_save(file);
        if (!save) return pass_on(save);
        bool changed = false;
        for (Image& image : save->images) {
            File index = image.index();
            changed |= follow(index);
            image.set_index(index);
        }
        auto written = changed ? replace(file, save->encode()) : Result<>();
        follow(file);
        return written;
    }

private:
    /// Whether it has a successor, which it then becomes.
    bool follow(File& file) const {
        const auto found = successors_.find(file);
        if (found != successors_.end()) file = found->second;
        return found != successors_.end();
    }

    Result<> replace(const File& old, const std::string& encoded) {
        const File file = successors_[old] = File::fresh(old.kind, era_, old.identity, old.region);
        return repository_.write(file, encoded);
    }

    Result<> move_blocks(const File& file, const ChunkUse& use) {
        Buffer kept(kRegionBytes);
        std::size_t count = 0;
        std::map<Chunk, Move> moves;
        for (auto entry = use.lower_bound({.file = file}); entry != use.end() && entry->first.file == file;
             ++entry) {
            const auto& [chunk, slots] = *entry;
            const auto blocks = repository_.read_chunk(chunk);
            if (!blocks) return pass_on(blocks);
            moves[chunk] = {.position = count, .slots = slots};
            for (std::size_t slot = 0; slot < chunk.blocks; ++slot) {
                if (slots[slot])
                    copy_bytes(blocks->bytes().subspan(slot * kBlockBytes, kBlockBytes),
                               kept.bytes().subspan(count++ * kBlockBytes));
            }
        }
        std::vector<Buffer> pieces{kept.slice(0, count * kBlockBytes)};
        auto chunks =
            repository_.write_blocks(File::fresh(File::Kind::data, era_, file.identity, file.region), pieces);
        if (!chunks) return pass_on(chunks);
        const auto shared = std::make_shared<const std::vector<Chunk>>(std::move(*chunks));
        for (auto& [chunk, move] : moves) move.chunks = shared;
        moves_.merge(moves);
        return {};
    }

    Result<> follow_moves(const File& file, const RegionMap& old) {
        RegionMap map = old;
        std::map<Chunk, std::uint16_t> numbers;
        for (std::uint32_t block = 0; block < kBlocksPerRegion; ++block) {
            const auto found =
                old.chunk_of(block) == nullptr ? moves_.end() : moves_.find(*old.chunk_of(block));
            if (found == moves_.end()) continue;
            const Move& move = found->second;
            const std::size_t position =
                move.position + (move.slots << (kBlocksPerChunk - old.places[block].slot)).count();
            const Chunk& chunk = move.chunks->at(position / kBlocksPerChunk);
            const auto [number, is_new] =
                numbers.try_emplace(chunk, static_cast<std::uint16_t>(map.chunks.size() + 1));
            if (is_new) map.chunks.push_back(chunk);
            map.places[block] = {.chunk = number->second,
                                 .slot = static_cast<std::uint16_t>(position % kBlocksPerChunk)};
        }
        return numbers.empty() ? Result<>() : replace(file, map.encode());
    }

    Repository& repository_;
    Era era_;
    /// In the region at hand.
    std::map<Chunk, Move> moves_;
    std::map<File, File> successors_;
};

}  // namespace

std::set<File> wasteful_files(const ChunkUse& use) {
    struct Blocks {
        std::size_t needed = 0;
        std::size_t all = 0;
    };
    std::map<File, Blocks> files;
    for (const auto& [chunk, slots] : use) {
        files[chunk.file].needed += slots.count();
        files[chunk.file].all = chunk.file_blocks;
    }
    std::set<File> wasteful;
    for (const auto& [file, blocks] : files) {
        if (blocks.needed > 0 && blocks.needed + std::max(blocks.all / 3, kLeastWastedBlocks) <= blocks.all)
            wasteful.insert(file);
    }
    return wasteful;
}

Result<Compacted> compact(Repository& repository, const State& state, const Survey& survey,
                          const std::set<std::uint32_t>& regions, std::uint64_t most_bytes) {
    Compactor compactor(repository, state.era);
    Compacted compacted{.saves = state.saves};
    const std::uint64_t sent_before = repository.bytes_sent();
    for (const std::uint32_t region : regions) {
        compacted.is_complete = repository.bytes_sent() - sent_before < most_bytes;
        if (!compacted.is_complete) break;
        const std::set<File> maps(survey.maps.lower_bound({.kind = File::Kind::map, .region = region}),
                                  survey.maps.lower_bound({.kind = File::Kind::map, .region = region + 1}));
        if (auto done = compactor.compact_region(maps); !done) return pass_on(done);
    }
    for (const File& index : survey.indexes) {
        if (auto done = compactor.rewrite_index(index); !done) return pass_on(done);
    }
    for (State::Entry& save : compacted.saves) {
        if (auto done = compactor.rewrite_save(save.file); !done) return pass_on(done);
    }
    return compacted;
}

}  // namespace sheepfold::repository

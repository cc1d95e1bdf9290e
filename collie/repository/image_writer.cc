#include "repository/image_writer.h"

#include <map>

#include "sheepfold/base/units.h"

namespace sheepfold::repository {
namespace {

std::uint32_t region_of(const Index::Entry& entry) {
    return entry.map.region;
}

Buffer in_whole_blocks(Buffer data) {
    if (data.size() % kBlockBytes == 0) return data;
    Buffer padded = Buffer::zeroed(divide_up(data.size(), kBlockBytes) * kBlockBytes);
    copy_bytes(data.bytes(), padded.bytes());
    return padded;
}

/// Puts the pieces into the map, as if their blocks followed its chunks, and returns the blocks that are not
/// zeros.
std::vector<Buffer> lay_over(RegionMap& map, std::vector<Piece> pieces) {
    std::vector<Buffer> runs;
    std::size_t stored = 0;
    for (Piece& piece : pieces) {
        const std::size_t first = piece.offset % kRegionBytes / kBlockBytes;
        const std::size_t count = divide_up(piece.length, kBlockBytes);
        const Buffer data = in_whole_blocks(std::move(piece.data));
        for (std::size_t i = 0, run = 0; i <= count; ++i) {
            if (i < count && !data.empty() &&
                !is_all_zeros(data.bytes().subspan(i * kBlockBytes, kBlockBytes))) {
                map.places[first + i] = {
                    .chunk = static_cast<std::uint16_t>(map.chunks.size() + 1 + stored / kBlocksPerChunk),
                    .slot = static_cast<std::uint16_t>(stored % kBlocksPerChunk)};
                ++stored;
                continue;
            }
            if (run < i) runs.push_back(data.slice(run * kBlockBytes, (i - run) * kBlockBytes));
            if (i < count) map.places[first + i] = {};
            run = i + 1;
        }
    }
    return runs;
}

}  // namespace

Result<Leftovers> find_leftovers(Repository& repository, Era era, Identity identity) {
    Leftovers found;
    std::map<std::uint32_t, File> maps;
    auto listed = repository.store().list(
        folder_of_image(era, identity), [&](const std::string& name, std::uint64_t /*bytes*/) {
            const std::optional<File> file = File::from_name(name);
            if (file && file->kind == File::Kind::map && maps.size() < Index::kMostRegions)
                maps.emplace(file->region, *file);
            if (file && file->kind == File::Kind::index) found.index = file;
            return Result<>();
        });
    if (!listed) return pass_on(listed);
    if (found.index && repository.read_index(*found.index)) return found;
    found.index.reset();

    InOrder<Index::Entry> jobs([&found](const Index::Entry& entry) {
        if (entry.blocks > 0) found.regions.push_back(entry);
        return Result<>();
    });
    for (const auto& [region, file] : maps) {
        const auto count = [&repository, file]() -> Result<Index::Entry> {
            const auto map = repository.read_map(file);
            if (!map && map.error().code != Code::corrupt) return pass_on(map);
            return Index::Entry{.map = file, .blocks = map ? map->count_blocks() : std::uint16_t{0}};
        };
        if (auto added = jobs.add(count); !added) return pass_on(added);
    }
    if (auto drained = jobs.drain(); !drained) return pass_on(drained);
    return found;
}

ImageWriter::ImageWriter(Repository& repository, Era era, Identity identity, Index base,
                         std::vector<Index::Entry> finished)
    : repository_(repository),
      era_(era),
      identity_(identity),
      base_(std::move(base)),
      changed_(std::move(finished)),
      jobs_([this](const Written& written) {
          changed_.push_back(written.entry);
          return Result<>();
      }) {}

Result<> ImageWriter::add(const Piece& piece) {
    const std::uint64_t end = piece.offset + piece.length;
    if (piece.offset % kBlockBytes != 0 || end > base_.size || (end % kBlockBytes != 0 && end != base_.size))
        return fail(Code::failed, "the range at offset {} is not whole blocks of the snapshot", piece.offset);
    for (std::uint64_t offset = piece.offset, length = 0; offset < end; offset += length) {
        length = std::min(end - offset, kRegionBytes - offset % kRegionBytes);
        if (!pieces_.empty() && pieces_.front().offset / kRegionBytes != offset / kRegionBytes) {
            if (auto sent = submit(); !sent) return sent;
        }
        pieces_.push_back(
            {.offset = offset,
             .length = length,
             .data = piece.data.empty() ? Buffer() : piece.data.slice(offset - piece.offset, length)});
    }
    return {};
}

Result<> ImageWriter::submit() {
    if (pieces_.empty()) return {};
    const auto region = static_cast<std::uint32_t>(pieces_.front().offset / kRegionBytes);
    std::uint64_t bytes = 0;
    for (const Piece& piece : pieces_) bytes += piece.data.size();
    return jobs_.add(
        [this, region, pieces = std::exchange(pieces_, {})]() mutable {
            return write_region(region, std::move(pieces));
        },
        bytes);
}

/// The map comes after the data, so whoever finds it can use it.
Result<ImageWriter::Written> ImageWriter::write_region(std::uint32_t region,
                                                       std::vector<Piece> pieces) const {
    const File* base = base_.map_of(region);
    auto map = base != nullptr ? repository_.read_map(*base) : RegionMap();
    if (!map) return pass_on(map);
    std::vector<Buffer> blocks = lay_over(*map, std::move(pieces));
    const auto chunks =
        repository_.write_blocks(File::fresh(File::Kind::data, era_, identity_, region), blocks);
    if (!chunks) return pass_on(chunks);
    map->chunks.insert(map->chunks.end(), chunks->begin(), chunks->end());
    const Index::Entry entry{.map = File::fresh(File::Kind::map, era_, identity_, region),
                             .blocks = map->count_blocks()};
    if (auto written = entry.blocks == 0 ? Result<>() : repository_.write(entry.map, map->encode()); !written)
        return pass_on(written);
    return Written{.entry = entry, .spent = std::move(blocks)};
}

Result<File> ImageWriter::finish() {
    if (auto sent = submit(); !sent) return pass_on(sent);
    if (auto drained = jobs_.drain(); !drained) return pass_on(drained);
    std::ranges::sort(changed_, {}, region_of);
    Index index{.size = base_.size};
    // Where both have a region, this takes it from the first.
    std::ranges::set_union(changed_, base_.regions, std::back_inserter(index.regions), {}, region_of,
                           region_of);
    std::erase_if(index.regions, [](const Index::Entry& entry) { return entry.blocks == 0; });
    if (index.regions.size() > Index::kMostRegions)
        return fail(Code::failed, "a repository takes a snapshot whose data is spread over at most {}",
                    format_size(Index::kMostRegions * kRegionBytes));
    const File file = File::fresh(File::Kind::index, era_, identity_);
    if (auto written = repository_.write(file, index.encode()); !written) return pass_on(written);
    return file;
}

bool ImageWriter::give_up() {
    while (!jobs_.drain()) continue;
    return !changed_.empty();
}

}  // namespace sheepfold::repository

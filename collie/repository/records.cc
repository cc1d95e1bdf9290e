#include "repository/records.h"

#include <algorithm>

#include "repository/seal.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/cluster/settings.h"

namespace sheepfold::repository {
namespace {

constexpr std::size_t kMostEntryBytes = 2 * kMaxAttributeBytes;
constexpr std::int64_t kLatestSecond = 1LL << 40U;
constexpr int kMostSettings = 256;

void put_file(Encoder& out, const File& file) {
    out.put(file.era, file.identity, file.nonce);
}

File take_file(Decoder& in, File::Kind kind, std::uint32_t region) {
    File file{.kind = kind, .region = region};
    in.into(file.era, file.identity, file.nonce);
    return file;
}

/// It may go to a terminal as it is.
bool is_text(std::string_view text) {
    for (std::size_t i = 0; i < text.size(); ++i) {
        const auto byte = static_cast<unsigned char>(text[i]);
        if (byte < 0x20 || byte == 0x7f || (i > 0 && text[i - 1] == '\xc2' && byte < 0xa0)) return false;
    }
    return !text.empty() && text.size() <= kMaxNameBytes;
}

bool is_name(std::string_view text) {
    return is_text(text) && !text.contains('@');
}

bool is_time(std::int64_t seconds) {
    return seconds >= 0 && seconds <= kLatestSecond;
}

bool is_sound(const pb::Header& header) {
    return is_name(header.tag()) && is_text(header.cluster()) && is_time(header.time()) &&
           header.settings_size() <= kMostSettings &&
           std::ranges::all_of(header.settings(), is_text, &pb::Header::Setting::key);
}

bool is_sound(const pb::Snapshot& snapshot) {
    return is_name(snapshot.name()) && is_name(snapshot.tag()) && snapshot.size() >= 1 &&
           snapshot.size() <= kMaxVdiBytes && is_time(snapshot.time()) && is_time(snapshot.vdi().time()) &&
           snapshot.every() <= kSecondsPerYear &&
           std::cmp_less_equal(snapshot.vdi().schedules_size(), kMaxSchedules);
}

void put_entry(Encoder& out, const pb::Entry& entry) {
    const std::string bytes = entry.SerializeAsString();
    out.put(static_cast<std::uint32_t>(bytes.size())).raw(bytes);
}

std::optional<pb::Entry> take_entry(Decoder& in) {
    const std::string_view bytes = in.raw(in.get<std::uint32_t>());
    pb::Entry entry;
    if (!in.ok() || bytes.size() > kMostEntryBytes ||
        !entry.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
        return std::nullopt;
    return entry;
}

}  // namespace

std::uint16_t RegionMap::count_blocks() const {
    return static_cast<std::uint16_t>(kBlocksPerRegion - std::ranges::count(places, 0, &Place::chunk));
}

std::string RegionMap::encode() const {
    std::vector<std::uint16_t> numbers(chunks.size() + 1);
    std::uint16_t used = 0;
    Encoder table;
    Encoder runs;
    for (std::uint16_t first = 0, count = 0; first < kBlocksPerRegion; first += count) {
        const Place place = places[first];
        for (count = 1; first + count < std::ssize(places) && places[first + count].chunk == place.chunk &&
                        places[first + count].slot == place.slot + count;)
            ++count;
        if (place.chunk == 0) continue;
        if (numbers[place.chunk] == 0) {
            numbers[place.chunk] = ++used;
            const Chunk& chunk = chunks[place.chunk - 1];
            put_file(table, chunk.file);
            table.put(chunk.offset, chunk.stored_bytes, chunk.blocks, chunk.file_blocks);
        }
        runs.put(first, count, numbers[place.chunk], place.slot);
    }
    return encode_fields(used) + table.take() + runs.take();
}

std::optional<RegionMap> RegionMap::decode(Bytes bytes, std::uint32_t region) {
    Decoder in(bytes);
    RegionMap map;
    const auto chunks = in.get<std::uint16_t>();
    if (chunks > kBlocksPerRegion) return std::nullopt;
    map.chunks.resize(chunks);
    for (Chunk& chunk : map.chunks) {
        chunk.file = take_file(in, File::Kind::data, region);
        in.into(chunk.offset, chunk.stored_bytes, chunk.blocks, chunk.file_blocks);
        if (chunk.blocks < 1 || chunk.blocks > kBlocksPerChunk || chunk.file_blocks < chunk.blocks ||
            chunk.file_blocks > kBlocksPerRegion || chunk.stored_bytes < 1 ||
            chunk.stored_bytes > Seal::bound(chunk.blocks * kBlockBytes))
            return std::nullopt;
    }
    for (std::uint32_t end = 0; in.remaining() > 0;) {
        const std::uint32_t first = in.get<std::uint16_t>();
        const std::uint32_t count = in.get<std::uint16_t>();
        Place place;
        in.into(place.chunk, place.slot);
        if (first < end || count < 1 || first + count > kBlocksPerRegion || place.chunk < 1 ||
            place.chunk > chunks || place.slot + count > map.chunks[place.chunk - 1].blocks)
            return std::nullopt;
        for (end = first; end < first + count; ++end, ++place.slot) map.places[end] = place;
    }
    return in.ok() ? std::optional(std::move(map)) : std::nullopt;
}

const File* Index::map_of(std::uint32_t region) const {
    const auto found =
        std::ranges::lower_bound(regions, region, {}, [](const Entry& entry) { return entry.map.region; });
    return found != regions.end() && found->map.region == region ? &found->map : nullptr;
}

std::string Index::encode() const {
    Encoder out;
    out.put(size);
    for (const Entry& entry : regions) {
        out.put(entry.map.region, entry.blocks);
        put_file(out, entry.map);
    }
    return out.take();
}

std::optional<Index> Index::decode(Bytes bytes) {
    Decoder in(bytes);
    Index index{.size = in.get<std::uint64_t>()};
    if (index.size < 1 || index.size > kMaxVdiBytes) return std::nullopt;
    while (in.remaining() > 0) {
        const auto region = in.get<std::uint32_t>();
        const auto blocks = in.get<std::uint16_t>();
        if (region * kRegionBytes >= index.size || blocks > kBlocksPerRegion ||
            index.regions.size() == kMostRegions ||
            (!index.regions.empty() && region <= index.regions.back().map.region))
            return std::nullopt;
        index.regions.push_back({.map = take_file(in, File::Kind::map, region), .blocks = blocks});
    }
    return in.ok() ? std::optional(std::move(index)) : std::nullopt;
}

File Image::index() const {
    return {.kind = File::Kind::index,
            .era = Era(snapshot.index_era()),
            .identity = identity(),
            .nonce = snapshot.index_nonce()};
}

void Image::set_index(const File& index) {
    snapshot.set_index_era(index.era.value);
    snapshot.set_index_nonce(index.nonce);
}

std::string Save::encode() const {
    Encoder out;
    pb::Entry entry;
    *entry.mutable_header() = header;
    put_entry(out, entry);
    for (const Image& image : images) {
        *entry.mutable_snapshot() = image.snapshot;
        put_entry(out, entry);
        for (const auto& [key, value] : image.attributes) {
            entry.mutable_attribute()->set_key(key);
            entry.mutable_attribute()->set_value(value);
            put_entry(out, entry);
        }
    }
    return out.take();
}

std::optional<Save> Save::decode(Bytes bytes) {
    Decoder in(bytes);
    const std::optional<pb::Entry> first = take_entry(in);
    if (!first || !is_sound(first->header())) return std::nullopt;
    Save save{.header = first->header()};
    for (std::size_t attributes = 0; in.remaining() > 0;) {
        std::optional<pb::Entry> entry = take_entry(in);
        if (entry && entry->has_snapshot() && is_sound(entry->snapshot()) && save.images.size() < kMaxVdis) {
            save.images.push_back({.snapshot = std::move(*entry->mutable_snapshot())});
        } else if (entry && is_text(entry->attribute().key()) && !save.images.empty() &&
                   ++attributes <= 4 * kMaxVdis) {
            save.images.back().attributes.emplace_back(entry->attribute().key(), entry->attribute().value());
        } else {
            return std::nullopt;
        }
    }
    return save;
}

std::string State::encode() const {
    Encoder out;
    out.put(era, sweeper);
    for (const Entry& save : saves)
        out.put(save.file.era, save.file.nonce, save.id, save.cluster, save.newest);
    return out.take();
}

std::optional<State> State::decode(Bytes bytes) {
    Decoder in(bytes);
    State state;
    in.into(state.era, state.sweeper);
    while (in.remaining() > 0 && state.saves.size() < kMostSaves) {
        Entry& save = state.saves.emplace_back();
        in.into(save.file.era, save.file.nonce, save.id, save.cluster, save.newest);
    }
    return in.complete() && state.era.next() ? std::optional(std::move(state)) : std::nullopt;
}

}  // namespace sheepfold::repository

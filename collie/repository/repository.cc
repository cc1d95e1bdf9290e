#include "repository/repository.h"

#include "sheepfold/base/codec.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"

namespace sheepfold::repository {
namespace {

std::unexpected<Error> as_damage(const std::string& name, const Error& error) {
    if (error.code == Code::missing) return fail(Code::corrupt, "{} is missing", name);
    return std::unexpected(error);
}

template <typename Record>
Result<Record> decoded(const File& file, std::optional<Record> record) {
    if (record) return std::move(*record);
    return fail(Code::corrupt, "{} is malformed", file.name());
}

/// Takes that many bytes off the front of the pieces. It copies only if they span several.
Buffer take_bytes(std::span<Buffer>& pieces, std::size_t bytes) {
    const auto take = [&pieces](std::size_t most) {
        Buffer& piece = pieces.front();
        Buffer front = piece.slice(0, std::min(most, piece.size()));
        piece =
            front.size() == piece.size() ? Buffer() : piece.slice(front.size(), piece.size() - front.size());
        if (piece.empty()) pieces = pieces.subspan(1);
        return front;
    };
    if (pieces.front().size() >= bytes) return take(bytes);
    Buffer joined(bytes);
    for (MutableBytes rest = joined.bytes(); !rest.empty();) {
        const Buffer part = take(rest.size());
        copy_bytes(part.bytes(), rest);
        rest = rest.subspan(part.size());
    }
    return joined;
}

/// A file's bytes in buffers of the size in which a VDI is read, so that they take the place of those.
class Packer {
public:
    explicit Packer(std::size_t most_bytes) : part_bytes_(std::min<std::size_t>(most_bytes, kObjectBytes)) {}

    void append(Bytes bytes) {
        while (!bytes.empty()) {
            if (room_.empty()) room_ = parts_.emplace_back(part_bytes_).bytes();
            const std::size_t count = std::min(room_.size(), bytes.size());
            copy_bytes(bytes.first(count), room_);
            room_ = room_.subspan(count);
            bytes = bytes.subspan(count);
        }
    }

    std::vector<Buffer> finish() && {
        parts_.back() = parts_.back().slice(0, part_bytes_ - room_.size());
        return std::move(parts_);
    }

private:
    std::size_t part_bytes_;
    std::vector<Buffer> parts_;
    MutableBytes room_;
};

}  // namespace

Result<std::unique_ptr<Repository>> Repository::open(const Options& options, Intent intent) {
    constexpr std::string_view kScheme = "s3://";
    const std::string& location = options.location;
    const bool is_bucket = keyword(location).starts_with(kScheme);
    // Such a folder would pass for a backup in another place.
    if (location.empty() || location.size() > kMaxPathBytes ||
        (!is_bucket && (location.contains("://") || keyword(location).starts_with("s3:"))))
        return fail(Code::invalid, "a repository is a folder, of at most {} bytes, or s3://BUCKET/PREFIX",
                    kMaxPathBytes);
    auto repository = std::make_unique<Repository>(options);
    auto store =
        is_bucket ? open_bucket(trimmed(location).substr(kScheme.size()), options.timeout, repository->pacer_)
                  : open_folder(location, intent == Intent::create, repository->pacer_);
    if (!store) return pass_on(store);
    repository->store_ = std::move(*store);
    if (auto known = repository->check_label(options, intent); !known) return pass_on(known);
    return repository;
}

Result<Buffer> Repository::read_record(const std::string& name, std::size_t most) {
    auto record = store_->get(name, Seal::bound(most));
    if (!record) return as_damage(name, record.error());
    bytes_received_ += record->size();
    return seal_.open({.file = name}, std::move(*record), most);
}

Result<Save> Repository::read_save(const File& file) {
    const auto bytes = read_record(file.name(), Save::kMostBytes);
    return bytes ? decoded(file, Save::decode(bytes->bytes())) : pass_on(bytes);
}

Result<Index> Repository::read_index(const File& file) {
    const auto bytes = read_record(file.name(), Index::kMostBytes);
    return bytes ? decoded(file, Index::decode(bytes->bytes())) : pass_on(bytes);
}

Result<Index> Repository::read_index(const File& file, std::uint64_t size) {
    auto index = read_index(file);
    if (index && index->size != size)
        return fail(Code::corrupt, "{} is of another size than its snapshot", file.name());
    return index;
}

Result<RegionMap> Repository::read_map(const File& file) {
    const auto bytes = read_record(file.name(), RegionMap::kMostBytes);
    return bytes ? decoded(file, RegionMap::decode(bytes->bytes(), file.region)) : pass_on(bytes);
}

Result<Buffer> Repository::read_chunk(const Chunk& chunk) {
    const std::string name = chunk.file.name();
    auto record = store_->get_part(name, chunk.offset, chunk.stored_bytes);
    if (!record) return as_damage(name, record.error());
    bytes_received_ += record->size();
    auto blocks =
        seal_.open({.file = name, .offset = chunk.offset}, std::move(*record), chunk.blocks * kBlockBytes);
    if (blocks && blocks->size() != chunk.blocks * kBlockBytes)
        return fail(Code::corrupt, "{} is malformed", name);
    return blocks;
}

Result<> Repository::put(const std::string& name, std::span<const Buffer> parts, Store::Mode mode) {
    auto done = store_->put(name, parts, mode);
    for (const Buffer& part : parts) bytes_sent_ += done ? part.size() : 0;
    return done;
}

Result<> Repository::write(const File& file, const std::string& encoded) {
    const Buffer record = seal_.close({.file = file.name()}, as_bytes(encoded));
    return put(file.name(), {&record, 1}, Store::Mode::replace);
}

Result<std::vector<Chunk>> Repository::write_blocks(const File& file, std::vector<Buffer>& pieces) {
    std::size_t total = 0;
    for (const Buffer& piece : pieces) total += piece.size();
    std::vector<Chunk> chunks;
    if (total == 0) return chunks;
    Packer records(Seal::bound(total));
    Seal::Place place{.file = file.name()};
    for (std::span<Buffer> rest = pieces; chunks.size() * kChunkBytes < total;) {
        const Buffer blocks = take_bytes(rest, std::min(kChunkBytes, total - chunks.size() * kChunkBytes));
        const Buffer record = seal_.close(place, blocks.bytes());
        records.append(record.bytes());
        chunks.push_back({.file = file,
                          .offset = static_cast<std::uint32_t>(place.offset),
                          .stored_bytes = static_cast<std::uint32_t>(record.size()),
                          .blocks = static_cast<std::uint16_t>(blocks.size() / kBlockBytes),
                          .file_blocks = static_cast<std::uint16_t>(total / kBlockBytes)});
        place.offset += record.size();
    }
    pieces = std::move(records).finish();
    if (auto written = put(place.file, pieces, Store::Mode::replace); !written) return pass_on(written);
    return chunks;
}

}  // namespace sheepfold::repository

#include "coding/generation.h"

#include "coding/reed_solomon.h"

namespace sheepfold::coding {
namespace {

// The fields of a reference, from the lowest bit on. A store keeps 56.
constexpr unsigned kPositionShift = 10;
constexpr unsigned kSlotShift = 14;
constexpr unsigned kRowsShift = 15;
constexpr unsigned kStampShift = 25;
constexpr unsigned kReferenceBits = 56;

constexpr std::uint8_t kHeaderFormat = 1;
/// The only way in which rows are packed so far.
constexpr std::uint8_t kUncompressed = 0;

constexpr std::uint32_t bits_of(std::uint64_t word, unsigned first, unsigned end) {
    return static_cast<std::uint32_t>((word >> first) % (1ULL << (end - first)));
}

}  // namespace

std::uint64_t Reference::packed() const {
    return row | position << kPositionShift | slot << kSlotShift | rows << kRowsShift |
           std::uint64_t{stamp} << kStampShift;
}

Reference Reference::unpack(std::uint64_t packed) {
    return {.row = bits_of(packed, 0, kPositionShift),
            .position = bits_of(packed, kPositionShift, kSlotShift),
            .slot = bits_of(packed, kSlotShift, kRowsShift),
            .rows = bits_of(packed, kRowsShift, kStampShift),
            .stamp = bits_of(packed, kStampShift, kReferenceBits)};
}

Version generation_after(Version write) {
    return {.epoch = write.epoch, .sequence = 2 * write.sequence};
}

Version undoing(Version generation) {
    return {.epoch = generation.epoch, .sequence = generation.sequence | 1U};
}

Version vacancy_after(Version write) {
    return undoing(generation_after(write));
}

bool is_vacancy(Version version) {
    return version.sequence % 2 == 1;
}

std::uint32_t stamp_of(Version generation) {
    // Those of one epoch, which is as long as a gateway remembers them, differ for certain.
    return bits_of(mix(generation.epoch.value) + generation.sequence / 2, 0, kReferenceBits - kStampShift);
}

Stripe Stripe::of(const catalog::Layer& layer, std::uint32_t index, std::uint32_t slot,
                  std::uint16_t buckets) {
    const ErasureCode code = layer.scheme.code;
    const auto groups = static_cast<std::uint16_t>(buckets / code.fragments());
    ShardId shard = shard_of(layer.family, index, layer.scheme.fragments, groups);
    shard.bucket = static_cast<std::uint16_t>(shard.bucket * code.fragments());
    return {.code = code, .first = {.shard = shard, .layer = layer.id, .index = index * kSlots + slot}};
}

Stripe Stripe::around(const ObjectId& fragment, ErasureCode code) {
    Stripe stripe{.code = code, .first = fragment};
    stripe.first.shard.bucket -= static_cast<std::uint16_t>(fragment.shard.bucket % code.fragments());
    return stripe;
}

ObjectId Stripe::fragment(unsigned position) const {
    ObjectId object = first;
    object.shard.bucket += static_cast<std::uint16_t>(position);
    return object;
}

void Header::write(ErasureCode code, MutableBytes block) const {
    Encoder out;
    out.put(kHeaderFormat, kUncompressed, code.data, code.parity, version,
            static_cast<std::uint16_t>(checks.size()));
    for (const std::uint32_t check : checks) out.put(check);
    fill_zeros(block);
    copy_bytes(as_bytes(out.view()), block);
}

std::optional<Header> Header::read(ErasureCode code, Bytes block) {
    Decoder in(block);
    const std::string start = encode_fields(kHeaderFormat, kUncompressed, code.data, code.parity);
    if (in.raw(start.size()) != start) return std::nullopt;
    Header header{.version = in.get<Version>()};
    header.checks.resize(in.get<std::uint16_t>());
    for (std::uint32_t& check : header.checks) in.into(check);
    if (!in.ok() || header.checks.empty() || header.checks.size() > rows_for(code, kBlocksPerObject))
        return std::nullopt;
    return header;
}

std::uint32_t check_of(std::span<const std::uint64_t> checksums) {
    std::uint64_t check = 0;
    for (const std::uint64_t checksum : checksums) check = mix(check + checksum);
    return static_cast<std::uint32_t>(check);
}

Generation make_generation(const Stripe& stripe, Version version, std::span<const Bytes> blocks) {
    const ErasureCode code = stripe.code;
    const std::uint32_t rows = rows_for(code, static_cast<std::uint32_t>(blocks.size()));
    Generation made;
    std::vector<Part> parts;
    for (unsigned position = 0; position < code.fragments(); ++position) {
        const Write& fragment =
            made.fragments.emplace_back(Write{.object = stripe.fragment(position),
                                              .range = {.count = rows + 1},
                                              .makes = version,
                                              .checksums = std::vector<std::uint64_t>(rows + 1),
                                              .data = Buffer((rows + 1) * kBlockBytes)});
        parts.push_back({.position = position, .bytes = block_at(fragment.data, 1).data()});
    }
    // Each fragment takes one stretch of the object, so that most reads go to one holder.
    Reference reference{.slot = stripe.first.index % kSlots, .rows = rows, .stamp = stamp_of(version)};
    for (std::uint32_t i = 0; i < rows * code.data; ++i) {
        reference.position = i / rows;
        reference.row = 1 + i % rows;
        const MutableBytes place = block_at(made.fragments[reference.position].data, reference.row);
        if (i >= blocks.size()) {
            fill_zeros(place);
            continue;
        }
        copy_bytes(blocks[i], place);
        made.references.push_back(reference.packed());
    }
    derive(code, std::span(parts).first(code.data), std::span(parts).subspan(code.data), rows * kBlockBytes);

    Header header{.version = version};
    std::vector<std::uint64_t> of_row(code.fragments());
    for (std::uint32_t row = 1; row <= rows; ++row) {
        for (std::size_t position = 0; position < of_row.size(); ++position) {
            Write& fragment = made.fragments[position];
            of_row[position] = fragment.checksums[row] =
                block_checksum(fragment.object, row, block_at(fragment.data, row));
        }
        header.checks.push_back(check_of(std::span(of_row).first(code.data)));
    }
    for (Write& fragment : made.fragments) {
        header.write(code, block_at(fragment.data, 0));
        fragment.checksums[0] = block_checksum(fragment.object, 0, block_at(fragment.data, 0));
    }
    return made;
}

}  // namespace sheepfold::coding

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "control/catalog/layer_tree.h"
#include "protocol/blocks.h"

/// Erasure coding. An object of a coded layer is written as copies, like any other. Later its blocks are
/// packed into a *generation* of fragments, which never changes, and one write to the copies replaces them by
/// references into it. The copies thus stay the object's map, and say alone which generation counts.
///
/// An object has two *slots* for generations, so the next is written beside the last. policy.h says when.
/// gathering.h gets blocks of a fragment from the others, for gateways and holders alike.
namespace sheepfold::coding {

/// What a coded block has in its object's map. The next row of a fragment has the next number.
struct Reference {
    /// The block of the fragment, from 1 on, since its header comes first.
    std::uint32_t row = 0;
    std::uint32_t position = 0;
    std::uint32_t slot = 0;
    /// Of each fragment of the generation, without the header.
    std::uint32_t rows = 0;
    /// Tells the generation from the others that its slot has had.
    std::uint32_t stamp = 0;

    [[nodiscard]] std::uint64_t packed() const;
    static Reference unpack(std::uint64_t packed);
};

inline constexpr std::uint32_t kSlots = 2;

/// A generation takes its version from a write to the map, so no two get the same. One that is higher empties
/// the slot of all that were made up to that write.
Version generation_after(Version write);
Version vacancy_after(Version write);
/// The vacancy that directly follows a generation.
Version undoing(Version generation);
bool is_vacancy(Version version);
std::uint32_t stamp_of(Version generation);

/// The fragments in one slot of one object.
struct Stripe {
    ErasureCode code;
    /// That of position 0.
    ObjectId first;

    static Stripe of(const catalog::Layer& layer, std::uint32_t index, std::uint32_t slot,
                     std::uint16_t buckets);
    static Stripe around(const ObjectId& fragment, ErasureCode code);

    [[nodiscard]] ObjectId fragment(unsigned position) const;
};

/// The index that the object of a fragment has in its layer.
constexpr std::uint32_t object_index(const ObjectId& fragment) {
    return fragment.index / kSlots;
}

constexpr std::uint32_t rows_for(ErasureCode code, std::uint32_t blocks) {
    return static_cast<std::uint32_t>(divide_up(blocks, code.data));
}

/// The first block of every fragment of a generation.
struct Header {
    Version version;
    /// For each row, by which its decoded blocks are verified.
    std::vector<std::uint32_t> checks;

    void write(ErasureCode code, MutableBytes block) const;
    static std::optional<Header> read(ErasureCode code, Bytes block);
};

/// From the checksums of a row's blocks of plain data.
std::uint32_t check_of(std::span<const std::uint64_t> checksums);

struct Generation {
    /// By position.
    std::vector<Write> fragments;
    /// For each block that went in.
    std::vector<std::uint64_t> references;
};

Generation make_generation(const Stripe& stripe, Version version, std::span<const Bytes> blocks);

}  // namespace sheepfold::coding

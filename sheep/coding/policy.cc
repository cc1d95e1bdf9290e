#include "coding/policy.h"

#include "coding/generation.h"

namespace sheepfold::coding {
namespace {

/// A cold object is written anew if that frees one block for every so many that it writes. So one at rest
/// takes at most 2.5% more than it must.
constexpr std::uint32_t kMostWrittenForOneFreed = 40;

}  // namespace

Census Census::of(const Findings& map) {
    Census census;
    for (const Finding& block : map.blocks) {
        if (block.info.state == BlockState::data) ++census.copied;
        if (block.info.state != BlockState::coded) continue;
        ++census.coded;
        census.rows = Reference::unpack(block.info.checksum).rows;
    }
    return census;
}

Verdict judge(ErasureCode code, const Census& census, Heat heat) {
    const auto in_fragments = [code](std::uint32_t rows) {
        return rows == 0 ? 0 : (rows + 1) * code.fragments();
    };
    const std::uint32_t copies = code.parity + 1U;
    const std::uint32_t blocks = census.copied + census.coded;
    const std::uint32_t at_present = census.copied * copies + in_fragments(census.rows);
    const std::uint32_t encoded = in_fragments(rows_for(code, blocks));
    const std::uint32_t least = std::min(encoded, blocks * copies);
    if (least >= at_present) return Verdict::keep;

    // No more blocks are written again than have changed, however often a guest comes back to some.
    const std::uint32_t changed =
        std::max(census.copied, census.rows * code.data - std::min(census.coded, census.rows * code.data));
    const bool pays = heat == Heat::hot ? changed >= std::max(census.coded, kBlocksBetweenLooks)
                                        : (at_present - least) * kMostWrittenForOneFreed >= least ||
                                              at_present > blocks * copies;
    if (!pays) return Verdict::keep;
    return encoded < blocks * copies ? Verdict::encode : Verdict::copy;
}

}  // namespace sheepfold::coding

#include "protocol/blocks.h"

namespace sheepfold {

namespace {

void put_set(const BlockSet& blocks, Encoder& out) {
    for (std::size_t first = 0; first < blocks.size(); first += 64)
        out.put(std::uint64_t{(blocks >> first & BlockSet(UINT64_MAX)).to_ullong()});
}

BlockSet get_set(Decoder& in) {
    BlockSet blocks;
    for (std::size_t first = 0; first < blocks.size(); first += 64)
        blocks |= BlockSet(in.get<std::uint64_t>()) << first;
    return blocks;
}

}  // namespace

std::string encode_block_set(const BlockSet& blocks) {
    Encoder out;
    if (blocks.any()) put_set(blocks, out);
    return out.take();
}

Result<BlockSet> decode_block_set(std::string_view bytes) {
    Decoder in(bytes);
    const BlockSet blocks = bytes.empty() ? BlockSet() : get_set(in);
    if (!in.complete()) return fail(Code::corrupt, "malformed set of blocks");
    return blocks;
}

void Marks::encode(Encoder& out) const {
    put_set(lost, out);
    put_set(bad, out);
}

Marks Marks::decode(Decoder& in) {
    return {.lost = get_set(in), .bad = get_set(in)};
}

MarksPointer share(const Marks& marks) {
    return marks.lost.none() && marks.bad.none() ? nullptr : std::make_shared<Marks>(marks);
}

ObjectState ObjectState::after(const Write& write) const {
    const bool is_due = write.makes == write.follows ? unsettled
                                                     : write.encoding == Write::Encoding::due ||
                                                           write.encoding == Write::Encoding::put_off;
    if (write.filler == Write::Filler::coded) {
        Marks next{.lost = lost() | set_of({.count = write.lost_in_gap}), .bad = bad()};
        for (std::uint32_t block = write.range.first; const std::uint64_t change : write.checksums) {
            if (change != Write::kKeepBlock) next.bad.reset(block);
            if (change == Write::kLoseBlock) next.lost.set(block);
            ++block;
        }
        return {.version = write.makes, .marks = share(next), .unsettled = is_due};
    }
    if (!marks && write.mark == Write::Mark::none && write.lost_in_gap == 0)
        return {.version = write.makes, .unsettled = is_due};
    const BlockSet written = set_of(write.range);
    Marks next{.lost = lost(), .bad = bad() & ~written};
    // Mended bytes are as old as they were.
    if (write.makes != write.follows)
        next.lost = (next.lost | set_of({.count = write.lost_in_gap})) & ~written;
    if (write.mark == Write::Mark::lost) next.lost |= written;
    if (write.mark == Write::Mark::bad) next.bad |= written;
    return {.version = write.makes, .marks = share(next), .unsettled = is_due};
}

}  // namespace sheepfold

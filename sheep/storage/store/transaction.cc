#include "storage/store/transaction.h"

#include <algorithm>

namespace sheepfold::store {
namespace {

constexpr std::size_t kCountsBytes = 8;
constexpr std::size_t kUpdateBytes = 16 + 32 + 2;
constexpr std::size_t kRunBytes = 2 + 2 + 1 + 8;
constexpr std::size_t kActivationBytes = 4 + 8;
/// In an update's number of runs: its marks follow.
constexpr unsigned kHasMarks = 0x8000;
constexpr unsigned kIsUnsettled = 0x4000;

bool decode_run(Decoder& in, Run& run) {
    run.range = {.first = in.get<std::uint16_t>(), .count = in.get<std::uint16_t>()};
    const auto kind = static_cast<Place::Kind>(in.get<std::uint8_t>());
    run.place = Place::at(kind, in.get<std::uint64_t>());
    if (!run.range.valid() || kind > Place::Kind::coded) return false;
    if (kind == Place::Kind::settled) in.into(run.origin);
    run.checksums.resize(run.place.is_fresh() ? run.range.count : 0);
    for (auto& checksum : run.checksums) in.into(checksum);
    return in.ok();
}

}  // namespace

Update Update::removal(const ObjectId& object) {
    Update update{.object = object};
    update.runs.push_back({.range = kWholeObject});
    return update;
}

void Update::add_marker(std::uint32_t block, BlockInfo info) {
    Place place = Place::at(info.state == BlockState::zero ? Place::Kind::zero : Place::Kind::absent, 0);
    if (info.state == BlockState::coded) place = Place::at(Place::Kind::coded, info.checksum);
    if (runs.empty() || runs.back().place.plus(runs.back().range.count) != place ||
        runs.back().range.end() != block)
        runs.push_back({.range = {.first = block}, .place = place});
    ++runs.back().range.count;
}

bool Transaction::touches(const ObjectId& object) const {
    return std::ranges::find(updates, object, &Update::object) != updates.end();
}

std::uint64_t Transaction::inline_blocks() const {
    std::uint64_t blocks = 0;
    for (const Update& update : updates) {
        for (const Run& run : update.runs) {
            if (run.place.kind == Place::Kind::journal) blocks += run.range.count;
        }
    }
    return blocks;
}

std::size_t Transaction::encoded_bytes() const {
    std::size_t bytes = kCountsBytes + updates.size() * kUpdateBytes + activations.size() * kActivationBytes;
    for (const Update& update : updates) {
        if (update.state.marks) bytes += Marks::kEncodedBytes;
        for (const Run& run : update.runs) {
            bytes += kRunBytes + run.checksums.size() * sizeof(std::uint64_t);
            if (run.place.kind == Place::Kind::settled) bytes += sizeof run.origin;
        }
    }
    return bytes;
}

void Transaction::encode(Encoder& out) const {
    out.put(static_cast<std::uint32_t>(updates.size()), static_cast<std::uint32_t>(activations.size()));
    for (const Update& update : updates) {
        out.put(update.object, update.state.version, update.state.wanted,
                static_cast<std::uint16_t>(update.runs.size() | (update.state.marks ? kHasMarks : 0) |
                                           (update.state.unsettled ? kIsUnsettled : 0)));
        if (update.state.marks) update.state.marks->encode(out);
        for (const Run& run : update.runs) {
            out.put(static_cast<std::uint16_t>(run.range.first), static_cast<std::uint16_t>(run.range.count),
                    static_cast<std::uint8_t>(run.place.kind),
                    std::uint64_t{run.place.kind == Place::Kind::journal ? 0UL : run.place.block});
            if (run.place.kind == Place::Kind::settled) out.put(run.origin);
            for (const std::uint64_t checksum : run.checksums) out.put(checksum);
        }
    }
    for (const Activation& activation : activations) out.put(activation.shard, activation.epoch);
}

Result<Transaction> Transaction::decode(Decoder& in) {
    const auto malformed = [] { return fail(Code::corrupt, "the journal holds a malformed record"); };
    const std::size_t updates = in.get<std::uint32_t>();
    const std::size_t activations = in.get<std::uint32_t>();
    if (updates * kUpdateBytes + activations * kActivationBytes > in.remaining()) return malformed();

    Transaction transaction;
    transaction.updates.resize(updates);
    transaction.activations.resize(activations);
    for (Update& update : transaction.updates) {
        in.into(update.object, update.state.version, update.state.wanted);
        const unsigned runs = in.get<std::uint16_t>();
        if ((runs & kHasMarks) != 0) update.state.marks = share(Marks::decode(in));
        update.state.unsettled = (runs & kIsUnsettled) != 0;
        update.runs.resize(runs & ~(kHasMarks | kIsUnsettled));
        for (Run& run : update.runs) {
            if (!decode_run(in, run)) return malformed();
        }
    }
    for (Activation& activation : transaction.activations) in.into(activation.shard, activation.epoch);
    if (!in.ok()) return malformed();
    return transaction;
}

}  // namespace sheepfold::store

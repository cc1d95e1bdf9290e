// A store opens on a journal of any frames. Their hashes are made right here, or none would be parsed.
#include "fuzzer.h"
#include "sim/world/disk.h"
#include "sim/world/host.h"
#include "storage/store/store.h"

namespace sheepfold::fuzz {
namespace {

constexpr std::uint64_t kSecret = 7;
constexpr std::uint64_t kMostBlocks = 48;

/// Well-formed, so that the fuzzer's time goes into what the fields say.
std::string records_of(Decoder& input, std::uint32_t& inline_blocks) {
    const auto small = [&](unsigned bound) { return input.get<std::uint8_t>() % bound; };
    store::Transaction transaction;
    for (unsigned updates = small(4); updates > 0; --updates) {
        store::Update& update = transaction.updates.emplace_back();
        update.object = {.shard = ShardId::unpack(small(2)), .layer = LayerId(small(2)), .index = small(2)};
        update.state = {.version = {Epoch(small(3)), small(3)}, .wanted = {Epoch(small(2)), 0}};
        for (unsigned runs = small(4); runs > 0; --runs) {
            store::Run& run = update.runs.emplace_back();
            run.range = {.first = small(256) * 4, .count = small(4) + 1};
            const auto kind = static_cast<store::Place::Kind>(small(5));
            run.place = store::Place::at(kind, input.get<std::uint16_t>());
            run.checksums.resize(run.place.is_fresh() ? run.range.count : 0);
        }
    }
    if (small(4) == 1)
        transaction.activations.push_back({.shard = ShardId::unpack(small(2)), .epoch = Epoch(small(3))});
    inline_blocks = static_cast<std::uint32_t>(transaction.inline_blocks());
    Encoder records;
    transaction.encode(records);
    return records.take();
}

/// As docs/formats.md lays it out, with inline blocks of zeros.
std::string frame_at(std::uint64_t position, Decoder& input) {
    const auto plan = input.get<std::uint8_t>();
    std::uint32_t inline_blocks = plan % 8;
    const std::string records =
        plan < 128 ? records_of(input, inline_blocks) : std::string(take_piece(input));
    Encoder frame;
    if (plan < 240) {
        frame.raw("SFJF").put(position, static_cast<std::uint32_t>(records.size()), inline_blocks,
                              hash_bytes(records, kSecret));
        frame.put(hash_bytes(frame.view(), kSecret));
    }
    std::string bytes = frame.raw(records).take();
    bytes.resize((1 + inline_blocks) * kBlockBytes);
    return bytes;
}

Task<Result<>> replay(sim::Disk& disk, std::optional<store::Store>& store) {
    store.emplace(disk.files(), store::Store::Options{
                                    .owner = NodeId({1, 1}), .capacity_bytes = 16 * kMiB, .secret = kSecret});
    if (auto opened = co_await store->open(); !opened) co_return opened;
    for (const auto& [object, state] : store->table().objects()) {
        const BlockRange range{.first = 0, .count = store::kBlocksPerPage};
        if (auto read = co_await store->read(object, range); !read) co_return pass_on(read);
    }
    co_return co_await store->checkpoint();
}

}  // namespace

void try_input(Decoder input) {
    sim::World world(sim::Seed(1));
    sim::Disk disk(world);
    std::optional<store::Store> store;
    sim::Host host(world, "host");
    const auto run = [&] {
        const bool worked = host.finish(replay(disk, store)).value().has_value();
        host.end_tasks([&] { store.reset(); });
        disk.suffer(sim::Crash::kill);
        return worked;
    };
    INVARIANT(run());

    std::string frames;
    while (input.remaining() > 0 && frames.size() < kMostBlocks * kBlockBytes)
        frames += frame_at(frames.size() / kBlockBytes, input);
    const Buffer journal = Buffer::copy_of(as_bytes(frames));
    const Bytes bytes = journal.bytes();
    INVARIANT(host.finish(disk.journal.write(0, std::span(&bytes, 1), Durability::on_return)).value());
    // What a replay has accepted, the index must give back.
    if (run()) INVARIANT(run());
}

}  // namespace sheepfold::fuzz

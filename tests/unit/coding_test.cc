// The code, the layout of a generation, the policy, and the placement of fragments.

#include <gtest/gtest.h>

#include <set>

#include "coding/generation.h"
#include "coding/policy.h"
#include "coding/reed_solomon.h"
#include "sim/world/dice.h"

namespace sheepfold::coding {
namespace {

Generation sample_generation(ErasureCode code, std::size_t count, const Buffer& data) {
    std::vector<Bytes> blocks;
    blocks.reserve(count);
    for (std::size_t i = 0; i < count; ++i) blocks.emplace_back(block_at(data, i));
    const catalog::Layer layer{
        .id = LayerId(5), .family = VdiId(5), .scheme = {.fragments = PoolId(32), .code = code}};
    return make_generation(Stripe::of(layer, 3, 1, kBuckets), generation_after({Epoch(2), 9}), blocks);
}

Buffer sample_blocks(std::size_t count) {
    Buffer data(count * kBlockBytes);
    for (std::size_t i = 0; i < data.size(); ++i) data.data()[i] = static_cast<std::byte>(mix(i));
    return data;
}

TEST(Code, GivesEveryFragmentFromAnyOthers) {
    sim::Dice dice{sim::Seed(1)};
    const Buffer data = sample_blocks(35);
    for (unsigned shape = 0; shape < 15 * 4; ++shape) {
        const ErasureCode code = ErasureCode::of(2 + shape / 4, 1 + shape % 4).value();
        const Generation made = sample_generation(code, 35, data);
        const std::size_t length = made.fragments[0].data.size() - kBlockBytes;
        for (int turn = 0; turn < 20; ++turn) {
            std::vector<Part> known;
            known.reserve(code.fragments());
            for (unsigned position = 0; position < code.fragments(); ++position)
                known.push_back({position, block_at(made.fragments[position].data, 1).data()});
            std::vector<Buffer> results;
            std::vector<Part> wanted;
            while (known.size() > code.data) {
                std::swap(dice.pick(known), known.back());
                wanted.push_back({known.back().position, results.emplace_back(length).data()});
                known.pop_back();
            }
            derive(code, known, wanted, length);
            for (std::size_t i = 0; i < wanted.size(); ++i)
                ASSERT_EQ(as_text(results[i].bytes()),
                          as_text(made.fragments[wanted[i].position].data.bytes().subspan(kBlockBytes)));
        }
    }
}

// If this fails, the change makes stored fragments unreadable.
TEST(Code, NeverChanges) {
    const Buffer data = sample_blocks(10);
    const Generation made = sample_generation({4, 2}, 10, data);
    std::uint64_t digest = 0;
    for (const Write& fragment : made.fragments)
        digest = mix(digest + hash_bytes(as_text(fragment.data.bytes())) + fragment.object.shard.packed() +
                     fragment.object.index);
    EXPECT_EQ(digest, 620444882147418891U);
    EXPECT_EQ(made.references.back(), 32745832029735937U);
}

TEST(Code, RefersToEachBlockOfAFullObjectWithinWhatAStoreKeeps) {
    const Buffer data = sample_blocks(kBlocksPerObject);
    for (const ErasureCode code : {ErasureCode{2, 1}, ErasureCode{3, 2}, ErasureCode{16, 4}}) {
        const Generation made = sample_generation(code, kBlocksPerObject, data);
        EXPECT_EQ(Header::read(code, block_at(made.fragments[0].data, 0)).value().checks.size(),
                  rows_for(code, kBlocksPerObject));
        for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
            ASSERT_LT(made.references[block], 1ULL << 56U);
            const Reference reference = Reference::unpack(made.references[block]);
            ASSERT_EQ(as_text(block_at(made.fragments.at(reference.position).data, reference.row)),
                      as_text(block_at(data, block)));
        }
    }
}

TEST(Code, IsReadAsUsersTypeIt) {
    for (const char* typed : {"4:2", " 4 : 2\r\n", "4+2"})
        EXPECT_EQ(to_string(parse_code(typed).value()), "4:2");
    for (const char* typed : {"1:1", "17:4", "4:5", "4:0", "4:", ":2", "4:2:1", "260:2", "a:b"})
        EXPECT_FALSE(parse_code(typed)) << typed;
    EXPECT_EQ(parse_disk_class(" SSD\n").value(), "ssd");
    EXPECT_EQ(parse_disk_class("Any").value(), "");
    for (const char* typed : {"", "fast disks", "<b>"}) EXPECT_FALSE(parse_disk_class(typed)) << typed;
}

TEST(Policy, LeavesNoColdObjectLargerThanItsCopiesOrMuchLargerThanItsCode) {
    for (const ErasureCode code : {ErasureCode{2, 1}, ErasureCode{4, 2}, ErasureCode{16, 4}}) {
        const auto cost = [code](std::uint32_t rows) {
            return rows == 0 ? 0 : (rows + 1) * code.fragments();
        };
        for (std::uint32_t once = 0; once <= kBlocksPerObject; once += 1 + once / 8) {
            for (std::uint32_t coded = 0; coded <= once; coded += 1 + coded / 8) {
                for (std::uint32_t copied = 0; copied + coded <= kBlocksPerObject; copied += 1 + copied / 4) {
                    const Census census{
                        .copied = copied, .coded = coded, .rows = coded == 0 ? 0 : rows_for(code, once)};
                    const std::uint32_t as_copies = (copied + coded) * (code.parity + 1U);
                    const std::uint32_t encoded = cost(rows_for(code, copied + coded));
                    const std::array sizes{copied * (code.parity + 1U) + cost(census.rows), encoded,
                                           as_copies};
                    const std::uint32_t size = sizes.at(std::to_underlying(judge(code, census, Heat::cold)));
                    ASSERT_LE(size, as_copies);
                    ASSERT_LE(size, encoded * 1.025);
                }
            }
        }
    }
}

EpochRecord hosts_of(const std::vector<unsigned>& weights) {
    EpochRecord record{.parameters = {.buckets = kBuckets}};
    for (std::uint32_t i = 0; i < weights.size(); ++i)
        record.members.push_back(
            {.id = NodeId({mix(i), mix(~i)}), .zone = Zone(i), .weight = weights[i] * kTiB});
    return record;
}

/// By bucket; 255 for none.
std::vector<unsigned> zones_of_fragments(const EpochRecord& record) {
    const Redundancy pool{.copies = 6, .min_copies = 4, .code = {4, 2}};
    const Placement placement(record, pool);
    std::vector<unsigned> zones;
    for (std::uint16_t bucket = 0; bucket < pool.shards(kBuckets); ++bucket) {
        const Holders holders = placement.holders(bucket);
        zones.push_back(holders.nodes.empty() ? 255 : holders.nodes.front()->zone.value);
    }
    return zones;
}

TEST(FragmentPlacement, UsesDistinctZonesInProportionAndNeverChanges) {
    const std::vector<unsigned> weights{1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 40};
    const std::vector<unsigned> zones = zones_of_fragments(hosts_of(weights));
    std::uint64_t digest = 0;
    for (auto group = zones.begin(); group != zones.end(); group += 6) {
        ASSERT_EQ(std::set(group, group + 6).size(), 6U);
        ASSERT_EQ(std::count(group, group + 6, 10U), 1);
    }
    for (const unsigned zone : zones) digest = mix(digest + zone);
    // The last takes a sixth, and the rest is shared by weight.
    for (unsigned zone = 0; zone < 10; ++zone)
        EXPECT_LE(0.9 * static_cast<double>(std::ranges::count(zones, zone)),
                  static_cast<double>(zones.size()) * 5 / 6 * weights[zone] / 26)
            << zone;
    EXPECT_EQ(digest, 4864310577214126318U);
}

TEST(FragmentPlacement, MovesLittleMoreThanANewHostsShareAndNothingForOneOnLeave) {
    const std::vector<unsigned> before = zones_of_fragments(hosts_of(std::vector(20, 1U)));
    EpochRecord record = hosts_of(std::vector(21, 1U));
    const std::vector<unsigned> after = zones_of_fragments(record);
    std::size_t moved = 0;
    for (std::size_t i = 0; i < before.size(); ++i) moved += before[i] != after[i] ? 1 : 0;
    EXPECT_LE(moved, 1.25 * static_cast<double>(before.size()) / 21);

    record.leave = {record.members.back()};
    record.members.pop_back();
    std::vector<unsigned> expected = after;
    std::ranges::replace(expected, 20U, 255U);
    EXPECT_EQ(zones_of_fragments(record), expected);
}

}  // namespace
}  // namespace sheepfold::coding

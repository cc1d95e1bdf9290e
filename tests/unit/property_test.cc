#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>
#include <set>

#include "sheepfold/cluster/placement.h"
#include "storage/store/allocator.h"
#include "storage/store/extents.h"

namespace sheepfold {
namespace {

using store::Allocator;
using store::Span;

/// From `low` to `high`, however small RapidCheck's cases still are.
unsigned draw(unsigned low, unsigned high) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

std::set<std::uint64_t> taken_blocks(const Allocator& allocator) {
    std::set<std::uint64_t> taken;
    for (std::uint64_t block = 0; block < allocator.size(); ++block) {
        if (allocator.is_taken(block)) taken.insert(block);
    }
    return taken;
}

void take_some(Allocator& allocator, std::set<std::uint64_t>& model) {
    const unsigned wanted = draw(0, static_cast<unsigned>(std::min<std::uint64_t>(allocator.free(), 3000)));
    const std::size_t before = model.size();
    for (const Span span : allocator.take(wanted)) {
        RC_ASSERT(span.first + span.count <= allocator.size());
        for (std::uint64_t i = 0; i < span.count; ++i) model.insert(span.first + i);
    }
    RC_ASSERT(model.size() == before + wanted);
}

TEST(Allocator, NeverHandsOutABlockTwice) {
    EXPECT_TRUE(rc::check([] {
        Allocator allocator;
        std::set<std::uint64_t> model;
        for (unsigned steps = draw(1, 10); steps > 0; --steps) {
            if (draw(0, 2) == 0) allocator.grow(draw(0, 2 * Allocator::kChunkBlocks));
            take_some(allocator, model);
            const unsigned stride = draw(2, 40);
            std::erase_if(model, [&](std::uint64_t block) {
                if (block % stride == 0) allocator.release(block);
                return block % stride == 0;
            });
            const Span span{.first = draw(0, 2 * Allocator::kChunkBlocks), .count = draw(1, 3)};
            const std::uint64_t end = span.first + span.count;
            const bool free =
                end <= allocator.size() && model.lower_bound(span.first) == model.lower_bound(end);
            RC_ASSERT(allocator.take_exactly(span) == free);
            for (std::uint64_t block = span.first; free && block < end; ++block) model.insert(block);
            RC_ASSERT(allocator.taken() == model.size());
        }
        RC_ASSERT(taken_blocks(allocator) == model);
    }));
}

TEST(Allocator, MakesHolesOnlyOfFreeSpaceAndHandsNoneOut) {
    EXPECT_TRUE(rc::check([] {
        Allocator allocator;
        allocator.grow(draw(1, 2 * Allocator::kChunkBlocks));
        std::set<std::uint64_t> model;
        take_some(allocator, model);
        const unsigned stride = draw(1, 900);
        std::erase_if(model, [&](std::uint64_t block) {
            if (block % stride != 0) allocator.release(block);
            return block % stride != 0;
        });
        const std::vector<Span> holes = allocator.make_holes(draw(0, 2 * Allocator::kChunkBlocks), 2);
        take_some(allocator, model);
        for (const Span hole : holes)
            RC_ASSERT(model.lower_bound(hole.first) == model.lower_bound(hole.end()));
        RC_ASSERT(allocator.free() == allocator.backed() - model.size());
        while (allocator.backed() < allocator.size()) allocator.fill_hole(allocator.find_hole(draw(1, 1000)));
        RC_ASSERT(allocator.free() == allocator.size() - model.size() && taken_blocks(allocator) == model);
    }));
}

TEST(Extents, FollowAnyChangesAndSurviveTheirEncoding) {
    using store::Place;
    EXPECT_TRUE(rc::check([] {
        store::Extents extents;
        std::vector<Place> model(kBlocksPerObject);
        for (unsigned rounds = draw(1, 5); rounds > 0; --rounds) {
            store::Extents changes;
            for (std::uint32_t first = draw(0, 200); first < kBlocksPerObject; first += draw(0, 200)) {
                const BlockRange range{.first = first,
                                       .count = draw(1, std::min(200U, kBlocksPerObject - first))};
                const unsigned kind = draw(0, 3);
                const Place place = kind < 2 ? Place::at(static_cast<Place::Kind>(kind), 0)
                                             : Place::at(Place::Kind::settled, first + draw(0, 1));
                changes.emplace_back(range, place);
                for (std::uint32_t i = 0; i < range.count; ++i) model[first++] = place.plus(i);
            }
            const store::Extents next = patched(extents, changes);
            extents.clear();
            for (std::uint32_t page = 0; page < store::kPagesPerObject; ++page) {
                if (const auto part = page_of(next, page); !part.empty())
                    RC_ASSERT(decode_page(encode_page(part), page, extents));
            }
            std::vector<store::Entry> entries(kBlocksPerObject);
            spell_out(extents, kWholeObject, entries);
            RC_ASSERT(std::ranges::equal(entries, model, {}, &store::Entry::place));
        }
    }));
}

constexpr std::uint16_t kBuckets = 4096;

Member node(std::uint64_t number, std::uint32_t zone, std::uint64_t weight = 1) {
    return {.id = NodeId({mix(number), mix(~number)}), .zone = Zone(zone), .weight = weight << 30U};
}

EpochRecord any_record() {
    EpochRecord record;
    const unsigned first = draw(1, 1'000'000);
    for (unsigned i = draw(1, 9); i > 0; --i)
        record.members.push_back(node(first + i, draw(0, 5), draw(0, 4)));
    return record;
}

Redundancy redundancy_of(unsigned copies, unsigned min_copies) {
    return {.copies = static_cast<std::uint8_t>(copies), .min_copies = static_cast<std::uint8_t>(min_copies)};
}

std::set<NodeId> ids_of(const Holders& holders) {
    std::set<NodeId> ids;
    for (const Member* holder : holders.nodes) ids.insert(holder->id);
    return ids;
}

TEST(Placement, PutsOneCopyInAZoneAndNoneOnAGateway) {
    EXPECT_TRUE(rc::check([] {
        const EpochRecord record = any_record();
        const unsigned copies = draw(1, 4);
        const unsigned min_copies = draw(1, copies);
        const Holders holders = Placement(record, redundancy_of(copies, min_copies))
                                    .holders(static_cast<std::uint16_t>(draw(0, kBuckets - 1)));
        std::set<Zone> zones;
        for (const Member* holder : holders.nodes)
            RC_ASSERT(zones.insert(holder->zone).second && holder->weight > 0U);
        RC_ASSERT(zones.size() == std::min<std::size_t>(copies, count_zones(record.members)));
        RC_ASSERT(holders.writable == (zones.size() >= min_copies));
    }));
}

TEST(Placement, MovesNothingForANodeOnTheLeaveList) {
    EXPECT_TRUE(rc::check([] {
        const EpochRecord before = any_record();
        EpochRecord after = before;
        after.leave = {after.members.back()};
        after.members.pop_back();
        std::ranges::reverse(after.members);
        const unsigned copies = draw(1, 4);
        const Redundancy redundancy = redundancy_of(copies, draw(1, copies));
        for (std::uint16_t bucket = 0; bucket < 32; ++bucket) {
            std::set<NodeId> staying = ids_of(Placement(before, redundancy).holders(bucket));
            const bool affected = staying.erase(after.leave.front().id) > 0;
            const Holders holders = Placement(after, redundancy).holders(bucket);
            RC_ASSERT(holders.complete == !affected);
            RC_ASSERT(std::ranges::includes(ids_of(holders), staying));
            const std::size_t least =
                std::min<std::size_t>(redundancy.min_copies, count_zones(after.members));
            RC_ASSERT(holders.nodes.size() == std::max(staying.size(), least));
        }
    }));
}

TEST(Placement, MovesLittleMoreThanANewNodesShare) {
    for (const unsigned copies : {1, 2, 3}) {
        for (const unsigned nodes : {3, 4, 8, 16}) {
            EpochRecord before;
            for (unsigned i = 0; i < nodes; ++i) before.members.push_back(node(i, i));
            EpochRecord after = before;
            after.members.push_back(node(nodes, nodes));
            const Placement old(before, redundancy_of(copies, 1));
            const Placement fresh(after, redundancy_of(copies, 1));
            double moved = 0;
            for (std::uint16_t bucket = 0; bucket < kBuckets; ++bucket) {
                const Holders had = old.holders(bucket);
                for (const NodeId id : ids_of(fresh.holders(bucket))) moved += had.contains(id) ? 0 : 1;
            }
            EXPECT_LE(moved, 1.25 * kBuckets * copies / (nodes + 1)) << copies << " of " << nodes;
        }
    }
}

TEST(Placement, FillsUnequalNodesWithinATenthOfTheBest) {
    for (std::uint64_t first = 0; first < 50; first += 10) {
        EpochRecord record;
        for (const unsigned weight : {1, 1, 2, 4, 4}) {
            const auto zone = static_cast<std::uint32_t>(record.members.size());
            record.members.push_back(node(first + zone, zone, weight));
        }
        const Placement placement(record, redundancy_of(2, 1));
        std::map<const Member*, double> shards;
        for (std::uint16_t bucket = 0; bucket < kBuckets; ++bucket) {
            for (const Member* holder : placement.holders(bucket).nodes) ++shards[holder];
        }
        // The cluster is full when its first node is.
        for (const auto& [holder, count] : shards) {
            EXPECT_LE(count * 0.9, 2.0 * kBuckets * static_cast<double>(holder->weight >> 30U) / 12);
        }
    }
}

// Stored data is found by these values. If this fails, the change breaks every existing cluster.
TEST(Placement, NeverChanges) {
    EpochRecord record;
    for (unsigned i = 0; i < 7; ++i)
        (i == 3 ? record.leave : record.members).push_back(node(i, i % 5, 1 + i * i));
    const Placement placement(record, redundancy_of(3, 2));
    std::string first_zones;
    std::uint64_t digest = 0;
    for (std::uint16_t bucket = 0; bucket < kBuckets; ++bucket) {
        for (const Member* holder : placement.holders(bucket).nodes) {
            digest = mix(digest + holder->id.value.low);
            if (bucket < 8) first_zones += std::to_string(holder->zone.value);
        }
        if (bucket < 8) first_zones += ' ';
    }
    EXPECT_EQ(first_zones, "102 140 104 102 10 102 104 10 ");
    EXPECT_EQ(digest, 15254983803448660819U);
    EXPECT_EQ(shard_of(VdiId(7), 5, PoolId(3), kBuckets).bucket, 3865);
}

}  // namespace
}  // namespace sheepfold

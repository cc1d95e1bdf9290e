#include "base/shared_map.h"

#include <gtest/gtest.h>

#include <map>

#include "sim/world/dice.h"

namespace sheepfold {
namespace {

using Plain = std::map<std::uint64_t, std::uint64_t>;
using Shared = SharedMap<std::uint64_t, std::uint64_t>;

TEST(SharedMap, AgreesWithAMapAndTellsWhatItsCopiesLack) {
    sim::Dice dice{sim::Seed(1)};
    std::vector<std::pair<Shared, Plain>> versions(1);
    for (std::uint64_t step = 0; step < 60'000; ++step) {
        if (dice.one_in(1500)) versions.push_back(versions.back());
        auto& [shared, plain] = versions.back();
        const std::uint64_t key = dice.below(3000U);
        ASSERT_EQ(shared.contains(key), plain.contains(key));
        const auto next = plain.lower_bound(key);
        ASSERT_TRUE(next == plain.end() ? shared.lower_bound(key) == shared.end()
                                        : shared.lower_bound(key)->first == next->first);
        if (step > 20'000 || dice.one_in(4)) {
            shared.erase(key);
            plain.erase(key);
        } else if (plain.contains(key)) {
            shared.edit(key) = plain[key] = step;
        } else {
            shared.put(key, plain[key] = step);
        }
    }
    for (const auto& [shared, plain] : versions) {
        std::vector<Plain::value_type> entries;
        for (const auto& entry : shared) entries.emplace_back(entry);
        EXPECT_EQ(entries, std::vector(plain.begin(), plain.end()));
        EXPECT_EQ(shared.size(), plain.size());

        auto other = dice.pick(versions);
        Plain& patched = other.second;
        shared.for_each_change_since(
            other.first, [&](std::uint64_t key, const std::uint64_t* before, const std::uint64_t* after) {
                EXPECT_EQ(patched.erase(key), before == nullptr ? 0U : 1U);
                EXPECT_TRUE(before == nullptr || after == nullptr || *before != *after);
                if (after != nullptr) patched[key] = *after;
            });
        EXPECT_EQ(patched, plain);
    }
}

}  // namespace
}  // namespace sheepfold

// The indexes of the layers, against what a look at all of them gives.

#include <gtest/gtest.h>

#include "control/catalog/layers.h"
#include "control/catalog/rows.h"
#include "control/catalog/whole.h"
#include "sim/world/dice.h"

namespace sheepfold::catalog {
namespace {

struct Survey {
    struct Facts {
        bool named = false;
        unsigned children = 0;
        std::uint8_t wanted = 0;
        bool busy = false;
    };

    explicit Survey(const Catalog& catalog) {
        for (const auto& [id, layer] : catalog.layers.nodes()) {
            facts[id].busy |= layer.work != Layer::Work::none;
            ++facts[layer.parent].children;
            facts[layer.parent].busy |= layer.work == Layer::Work::sinking;
        }
        for (const auto& [id, vdi] : catalog.vdis) {
            facts[vdi.layer].named = true;
            for (const Layer& layer : catalog.chain(vdi.layer))
                facts[layer.id].wanted = std::max(facts[layer.id].wanted, vdi.scheme.copies);
        }
        for (const auto& [id, layer] : catalog.layers.nodes()) {
            const Facts& own = facts[id];
            const Facts& parent = facts[layer.parent];
            const bool sinks =
                layer.parent && !parent.named && parent.children == 1
                    ? !parent.busy && catalog.layers.at(layer.parent).scheme.copies == own.wanted
                    : layer.scheme.copies != own.wanted;
            if (layer.work != Layer::Work::none || (sinks && !own.busy)) with_work.push_back(id);
        }
    }

    std::map<LayerId, Facts> facts;
    std::vector<LayerId> with_work;
};

Action draw_action(sim::Dice& dice, const Catalog& catalog) {
    const auto any_name = [&dice] { return std::to_string(dice.below(6U)); };
    const auto claim_of = [&catalog](const Vdi* vdi) {
        return vdi == nullptr ? Claim() : Claim{vdi->id, vdi->generation, catalog.position.epoch};
    };
    const std::string name = any_name();
    const Claim claim = claim_of(catalog.find(name).value_or(nullptr));
    std::vector<LayerJob> jobs = find_jobs(catalog);
    switch (dice.below(jobs.empty() ? 11U : 14U)) {
        case 0: return CreateVdi{.name = name, .size = 1, .copies = dice.between(1U, 3U)};
        case 1: return DeleteVdi{name};
        case 2: return DeleteVdi{name + '@' + any_name()};
        case 3:
        case 4: return TakeSnapshot{.claim = claim, .tag = any_name()};
        case 5: return Rollback{.claim = claim, .tag = any_name()};
        case 6:
        case 7: return Clone{.snapshot = name + '@' + any_name(), .name = any_name()};
        case 8: return Flatten{name};
        case 9: return AlterCopies{.name = name, .copies = dice.between(1U, 3U), .claim = claim};
        case 10: return CancelWork{claim};
        default: break;
    }
    const LayerJob job = dice.pick(jobs);
    const Layer::Work work = catalog.layers.at(job.layer).work;
    if (work == Layer::Work::none) return BeginSinking{job.layer, claim_of(catalog.find(job.writer))};
    if (work == Layer::Work::thinning)
        return Thin{.layer = job.layer, .epoch = catalog.position.epoch, .done = true};
    return FinishWork{job.layer, work == Layer::Work::sinking};
}

TEST(LayerTree, KeepsItsIndexesRightThroughRandomChanges) {
    for (std::uint64_t seed = 1; seed <= 40; ++seed) {
        sim::Dice dice{sim::Seed(seed)};
        Catalog catalog = Catalog::format(2, 1, seed % 4 == 0 ? kLevel1 : kLevel2).value();
        for (int step = 0; step < 1000; ++step) {
            if (!catalog.apply({.action = draw_action(dice, catalog)})) continue;
            Survey survey(catalog);
            for (const auto& [id, layer] : catalog.layers.nodes()) {
                ASSERT_GT(layer.wanted.copies, 0);
                ASSERT_EQ(layer.wanted.copies, survey.facts[id].wanted);
                ASSERT_EQ(catalog.layers.is_busy(layer), survey.facts[id].busy);
                ASSERT_EQ(catalog.layers.branch_points().contains(id),
                          !survey.facts[id].named && survey.facts[id].children > 1);
            }
            ASSERT_TRUE(std::ranges::equal(find_jobs(catalog), survey.with_work, {}, &LayerJob::layer))
                << seed << ' ' << step;
            if (step % 10 != 0) continue;
            const Catalog loaded = decode_whole(encode_whole(catalog)).value();
            ASSERT_EQ(loaded.rows_hash, catalog.rows_hash);
            ASSERT_TRUE(std::ranges::equal(find_jobs(loaded), survey.with_work, {}, &LayerJob::layer));
        }
    }
}

TEST(LayerTree, KnowsACircleAndAMissingParent) {
    const auto layer = [](std::uint64_t id, std::uint64_t parent) {
        return Layer{.id = LayerId(id), .parent = LayerId(parent), .scheme = Scheme::plain(1)};
    };
    LayerTree tree;
    tree.put(layer(2, 1));
    EXPECT_FALSE(tree.is_sound());
    tree.put(layer(1, 0));
    tree.put(layer(3, 2));
    tree.name(LayerId(3), VdiId(3), Scheme::plain(1));
    EXPECT_TRUE(tree.is_sound());
    tree.settle();
    tree.put(layer(1, 3));
    EXPECT_FALSE(tree.is_sound());
}

}  // namespace
}  // namespace sheepfold::catalog

#include <gtest/gtest.h>

#include "sheepfold/base/limits.h"

#include "catalog.pb.h"
#include "control/catalog/whole.h"

#include "sim/big_catalog.h"

namespace sheepfold::catalog {
namespace {

Code refusal(Catalog& catalog, Action action) {
    const std::string before = encode_whole(catalog);
    const Result<> applied = catalog.apply({.action = std::move(action)});
    if (applied) return {};
    EXPECT_EQ(encode_whole(catalog), before);
    return applied.error().code;
}

constexpr Code kApplied{};

CreateVdi create(std::string name) {
    return {.name = std::move(name), .size = kMiB};
}

TEST(Catalog, RefusesBadVdisAndChangesNothing) {
    Catalog catalog = Catalog::format(3, 2).value();
    for (const std::string& name : {std::string(), std::string("a@b"), std::string("a\n"),
                                    std::string("\xff"), std::string(kMaxNameBytes + 1, 'x')}) {
        EXPECT_EQ(refusal(catalog, create(name)), Code::invalid) << name;
    }
    EXPECT_EQ(refusal(catalog, CreateVdi{.name = "a", .size = kMaxVdiBytes + 1}), Code::invalid);
    EXPECT_EQ(refusal(catalog, CreateVdi{.name = "a", .size = 1, .copies = 257}), Code::invalid);
    EXPECT_EQ(refusal(catalog, DeleteVdi{"a"}), Code::missing);
    for (const char last : {'1', '2'}) {
        EXPECT_EQ(refusal(catalog, create(std::string(kMaxNameBytes - 1, 'x') + last)), kApplied);
    }
    EXPECT_EQ(refusal(catalog, create("羊")), kApplied);
    EXPECT_EQ(refusal(catalog, create("羊")), Code::exists);
}

TEST(Catalog, NeverUsesAnIdTwice) {
    Catalog catalog = Catalog::format(3, 2).value();
    std::set<LayerId> layers;
    for (const Action& removal : {Action(DeleteVdi{"a"}), Action(Erase{2, 1}), Action(DeleteVdi{"a"})}) {
        ASSERT_EQ(refusal(catalog, create("a")), kApplied);
        const LayerId layer = catalog.find("a").value()->layer;
        EXPECT_TRUE(layers.insert(layer).second);
        EXPECT_FALSE(catalog.is_deleted(layer));
        ASSERT_EQ(refusal(catalog, removal), kApplied);
        catalog = decode_whole(encode_whole(catalog)).value();
        EXPECT_TRUE(catalog.is_deleted(layer));
        EXPECT_FALSE(catalog.is_deleted(layer.next()));
    }
}

TEST(Catalog, GivesAVdiToOnlyOneOfTwoClaimants) {
    Catalog catalog = Catalog::format(1, 1).value();
    ASSERT_EQ(refusal(catalog, create("a")), kApplied);
    const Vdi vdi = *catalog.find("a").value();
    EXPECT_EQ(refusal(catalog, SetOwner{{vdi.id, vdi.generation, Epoch(1)}, {.start = StartId(1)}}),
              kApplied);
    EXPECT_EQ(refusal(catalog, SetOwner{{vdi.id, vdi.generation, Epoch(1)}, {.start = StartId(2)}}),
              Code::retry);
    EXPECT_EQ(decode_whole(encode_whole(catalog))->find(vdi.id)->owner.start, StartId(1));
}

TEST(Catalog, RefusesMoreSnapshotsAndVdisThanItsLimits) {
    Catalog catalog = Catalog::format(1, 1, kLevel1).value();
    ASSERT_EQ(refusal(catalog, create("a")), kApplied);
    const auto snapshot = [&](std::size_t number) {
        const Vdi& vdi = *catalog.find("a").value();
        return TakeSnapshot{.claim = {vdi.id, vdi.generation, Epoch(1)}, .tag = std::to_string(number)};
    };
    for (std::size_t i = 0; i < kMaxSnapshots; ++i) ASSERT_TRUE(catalog.apply({.action = snapshot(i)}));
    EXPECT_EQ(refusal(catalog, snapshot(kMaxSnapshots)), Code::full);
    while (catalog.vdis.size() < kMaxVdisAtLevel1)
        ASSERT_TRUE(catalog.apply({.action = create(std::to_string(catalog.vdis.size()))}));
    EXPECT_EQ(refusal(catalog, create("b")), Code::full);
    EXPECT_EQ(refusal(catalog, Clone{.snapshot = "a@0", .name = "b"}), Code::full);

    ASSERT_TRUE(catalog.apply({.action = RaiseLevel{kLevel2, Epoch(1)}}));
    sim::grow(catalog, kMaxVdis - 1 - catalog.vdis.size());
    EXPECT_TRUE(catalog.apply({.action = create("b")}));
    EXPECT_EQ(catalog.apply({.action = create("c")}).error().code, Code::full);
}

TEST(Catalog, OfAnUnknownFormatIsRefusedByItsNumber) {
    pb::Catalog stored;
    stored.set_format_version(77);
    const auto decoded = decode_whole(stored.SerializeAsString());
    ASSERT_FALSE(decoded);
    EXPECT_TRUE(decoded.error().message.contains("version 77"));
}

}  // namespace
}  // namespace sheepfold::catalog

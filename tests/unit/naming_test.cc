// Names, the trash and the log of the catalog.

#include <gtest/gtest.h>

#include "control/catalog/codec.h"
#include "control/catalog/whole.h"

namespace sheepfold::catalog {
namespace {

class Naming : public testing::Test {
protected:
    /// By way of its bytes, as every member but one gets it.
    Result<> make(Action action, std::optional<LogEntry> entry = {}) {
        auto next = after_change(
            catalog, to_proto(Change{.action = std::move(action), .log_entry = std::move(entry)}));
        if (!next) return pass_on(next);
        catalog = *next;
        return {};
    }

    VdiId create(const std::string& name, const std::vector<std::string>& tags = {}) {
        EXPECT_TRUE(make(CreateVdi{.name = name, .size = kMiB}));
        const VdiId id = catalog.find(name).value()->id;
        for (const std::string& tag : tags) EXPECT_TRUE(make(TakeSnapshot{.claim = claim(id), .tag = tag}));
        return id;
    }

    [[nodiscard]] Claim claim(VdiId id) const {
        return {.vdi = id, .generation = catalog.find(id)->generation, .epoch = catalog.position.epoch};
    }

    [[nodiscard]] std::string own_tags(const std::string& name) const {
        std::string tags;
        for (const Vdi* snapshot : catalog.own_snapshots(*catalog.find(name).value())) tags += snapshot->tag;
        return tags;
    }

    void TearDown() override {
        const auto reloaded = decode_whole(encode_whole(catalog));
        ASSERT_TRUE(reloaded) << reloaded.error().message;
        EXPECT_EQ(encode_header(*reloaded), encode_header(catalog));
    }

    Catalog catalog = Catalog::format(3, 2).value();
};

TEST_F(Naming, ATrashedSnapshotStaysItsVdisOwn) {
    create("vm", {"a", "b"});
    ASSERT_TRUE(make(DeleteVdi{.name = "vm@a", .trash = true, .time = WallTime(1s)}));
    ASSERT_TRUE(make(Rename{.name = "vm", .new_name = "db"}));
    EXPECT_TRUE(catalog.find_trashed("vm@a").empty());
    EXPECT_EQ(catalog.find_trashed("db@a").size(), 1U);

    const std::size_t layers = catalog.layers.nodes().size();
    ASSERT_TRUE(make(Flatten{.name = "db"}));
    EXPECT_EQ(catalog.layers.nodes().size(), layers);
}

TEST_F(Naming, ANamesakeNeitherOwnsNorMovesTheOldSnapshots) {
    create("vm", {"a"});
    ASSERT_TRUE(make(DeleteVdi{.name = "vm"}));
    const VdiId second = create("vm", {"b"});
    EXPECT_EQ(own_tags("vm"), "b");
    EXPECT_FALSE(catalog.find(fmt::format("@{}@a", second.value)));
    ASSERT_TRUE(make(AlterCopies{.name = "vm", .copies = 2, .claim = claim(second)}));
    EXPECT_EQ(catalog.find("vm@a").value()->scheme.copies, 3);
    ASSERT_TRUE(make(Rename{.name = "vm", .new_name = "web"}));
    ASSERT_TRUE(make(DeleteVdi{.name = "web", .purge = true}));
    EXPECT_EQ(catalog.vdis.size(), 1U);
    EXPECT_TRUE(catalog.find("vm@a"));
}

TEST_F(Naming, AnUpgradeSortsOutWhatLevel1HasMixedUp) {
    catalog = Catalog::format(3, 2, kLevel1).value();
    create("vm", {"a"});
    create("gone", {"a"});
    EXPECT_FALSE(make(DeleteVdi{.name = "vm", .trash = true}));
    ASSERT_TRUE(make(DeleteVdi{.name = "vm"}, LogEntry()));
    ASSERT_TRUE(make(DeleteVdi{.name = "gone"}));
    create("vm", {"b"});
    EXPECT_TRUE(catalog.log.empty());
    ASSERT_TRUE(make(RaiseLevel{.level = kLevel2, .epoch = catalog.position.epoch}));
    create("gone");
    EXPECT_EQ(own_tags("vm"), "b");
    EXPECT_EQ(own_tags("gone"), "");
}

TEST_F(Naming, WhatWentToTheTrashTogetherComesBackTogether) {
    const VdiId first = create("vm", {"a", "b"});
    const WallTime time(1s);
    ASSERT_TRUE(make(DeleteVdi{.name = "vm@a", .trash = true, .time = time}));
    ASSERT_TRUE(make(DeleteVdi{.name = "vm", .trash = true, .purge = true, .time = time + 1s}));
    const VdiId second = create("vm", {"b"});
    EXPECT_EQ(make(Undelete{.vdi = first}).error().code, Code::exists);
    // The clock of this node is behind.
    ASSERT_TRUE(make(DeleteVdi{.name = "vm", .trash = true, .time = time}));
    EXPECT_EQ(catalog.find_trashed("vm").front()->id, second);

    ASSERT_TRUE(make(Undelete{.vdi = first, .new_name = "old"}));
    EXPECT_EQ(own_tags("old"), "b");
    ASSERT_TRUE(make(Undelete{.vdi = catalog.find_trashed("old@a").at(0)->id}));
    EXPECT_EQ(own_tags("old"), "ab");
    ASSERT_TRUE(make(EmptyTrash{.vdis = {first, second}, .time = time}));
    ASSERT_TRUE(make(Undelete{.vdi = second}));
    EXPECT_EQ(own_tags("vm"), "b");
}

TEST_F(Naming, ARefusalChangesNothing) {
    const VdiId one = create("one", {"a"});
    const VdiId two = create("two", {"b"});
    create("gone", {"a"});
    ASSERT_TRUE(make(DeleteVdi{.name = "gone"}));
    ASSERT_TRUE(make(Protect{.name = "one@a"}));
    const std::string before = encode_whole(catalog);
    for (const Action& action : std::vector<Action>{
             Rename{.name = "one", .new_name = "gone"}, DeleteVdi{.name = "one", .purge = true},
             TakeSnapshots{.claims = {claim(one), claim(two)}, .tag = "b"},
             Erase{.copies = 1, .min_copies = 1}}) {
        EXPECT_FALSE(catalog.apply({.action = action, .log_entry = LogEntry()}));
        EXPECT_EQ(encode_whole(catalog), before);
    }
}

TEST_F(Naming, TheLogIsBoundedAndOutlastsAFormatAsClientsDo) {
    create("vm");
    ASSERT_TRUE(
        make(AddClient{{.name = "web", .key = std::string(64, 'a'), .patterns = {"web-*", "golden@v?"}}}));
    for (std::size_t i = 1; i <= kMaxLogEntries + 5; ++i)
        ASSERT_TRUE(make(Remark(), LogEntry{.what = std::to_string(i)}));
    ASSERT_TRUE(make(Erase{.copies = 1, .min_copies = 1}));
    EXPECT_EQ(catalog.log.size(), kMaxLogEntries);
    EXPECT_EQ(catalog.log.begin()->second->what, "6");
    for (const char* name : {"web-1", "web-1@daily", "golden@v3"})
        EXPECT_TRUE(catalog.check_visible("web", name)) << name;
    for (const char* name : {"web", "golden", "golden@v10", "db@web-1", "@1"})
        EXPECT_FALSE(catalog.check_visible("web", name)) << name;
}

}  // namespace
}  // namespace sheepfold::catalog

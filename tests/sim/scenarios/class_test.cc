// Classes of disk.

#include "sim/checks/audit.h"
#include "sim/scenarios/coded_site.h"

namespace sheepfold::sim {
namespace {

using Classes = CodedSite;

TEST_F(Classes, KeepAVdiOnTheirDisksAndMoveItOnline) {
    ASSERT_OK(begin_site(4, {"ssd", "hdd"}));
    ASSERT_OK(create({.disk_class = "ssd"}));
    ASSERT_OK(write_pattern(100));
    EXPECT_EQ(stored_bytes("ssd"), 3 * kPatternBytes);
    EXPECT_EQ(stored_bytes("hdd"), 0U);

    ASSERT_OK(alter({.disk_class = "hdd"}));
    ASSERT_OK(write_pattern(200));
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes("ssd"), 0U);
    EXPECT_EQ(stored_bytes("hdd"), 3 * kPatternBytes);
    EXPECT_TRUE(reads_pattern(200));
}

TEST_F(Classes, LetACodedVdiTakeItsWritesOnAnother) {
    ASSERT_OK(begin_site(4, {"ssd", "hdd"}));
    ASSERT_OK(create({.data = 3, .parity = 1, .disk_class = "hdd", .write_class = "ssd"}));
    ASSERT_OK(write_pattern(100));
    EXPECT_EQ(stored_bytes("ssd"), 2 * kPatternBytes);
    EXPECT_EQ(stored_bytes("hdd"), 0U);
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes("ssd"), 0U);
    EXPECT_EQ(stored_bytes("hdd"), kPatternBytes * 4 / 3 + kCodedObjects * 4 * kBlockBytes);
    EXPECT_TRUE(reads_pattern(100));
}

TEST_F(Classes, DoNotSpillOntoOtherDisksWhenOneIsMissing) {
    ASSERT_OK(begin_site(3, {"ssd", "hdd"}));
    ASSERT_OK(create({.disk_class = "ssd"}));
    ASSERT_OK(write_pattern(100));
    node(0).crash();
    node(0).folders().mounts.erase("/d0");
    node(0).start();
    ASSERT_TRUE(comes_to_members(desk, "0123"));
    ASSERT_OK(write_pattern(200));
    EXPECT_EQ(stored_bytes("hdd"), 0U);
    EXPECT_TRUE(status(desk).contains("2 zones are present with a disk of class ssd")) << status(desk);
    EXPECT_TRUE(reads_pattern(200));
}

TEST_F(Classes, RefuseANameThatNoDiskHasAndTheUnplugOfOneThatIsNeeded) {
    ASSERT_OK(begin_site(3, {"ssd", "hdd"}));
    EXPECT_TRUE(create({.disk_class = "nvme"})
                    .error()
                    .message.contains("2 zones with a disk of class nvme, and the cluster has 0"));
    EXPECT_EQ(create({.write_class = "ssd"}).error().code, Code::invalid);
    ASSERT_OK(create({.disk_class = "ssd"}));
    const Result<> unplugged = cluster.admin.order_disk(cluster.address(0), wire::Method::disk_unplug, "/d0");
    EXPECT_TRUE(unplugged.error().message.contains(
        "too few zones with a disk of class ssd would be left: 2 for 3 copies"));
    EXPECT_OK(cluster.admin.order_disk(cluster.address(0), wire::Method::disk_unplug, "/d1"));
}

}  // namespace
}  // namespace sheepfold::sim

// Classes of disk.

#include "sim/checks/audit.h"
#include "sim/scenarios/coded_site.h"

namespace sheepfold::sim {
namespace {

class Classes : public CodedSite {
protected:
    void begin_with_a_write_class() {
        ASSERT_OK(begin_site(3, {"ssd", "hdd"}));
        ASSERT_OK(create({.data = 2, .parity = 1, .disk_class = "hdd", .write_class = "ssd"}));
        ASSERT_OK(write_pattern(100));
    }

    void encode_and_fill_the_hard_disks() {
        ASSERT_OK(cluster.encode_all());
        admin::pb::CreateVdi request;
        request.set_name("ballast");
        request.set_size(kGiB);
        StorageWish{.disk_class = "hdd"}.put(*request.mutable_storage());
        ASSERT_OK(order(wire::Method::vdi_create, request));
        Client guest = open("ballast");
        for (std::uint64_t index = 0; guest.write(object(index), 1);) ++index;
    }
};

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

TEST_F(Classes, ThatAreFullGetTheFragmentsOfATrimmedObjectBack) {
    ASSERT_NO_FATAL_FAILURE(begin_with_a_write_class());
    ASSERT_NO_FATAL_FAILURE(encode_and_fill_the_hard_disks());
    const std::uint64_t before = stored_bytes("hdd");
    ASSERT_OK(open(kCoded).write(stretch(0), 7));
    ASSERT_OK(open(kCoded).write(object(kCodedObjects - 1), 0));
    // As from a holder that has both, of which the first finds no room.
    const catalog::Vdi vdi = *inventory(0).catalog.find(kCoded).value();
    admin::pb::DueObjects due;
    admin::pb::DueObjects::Layer& layer = *due.add_layers();
    layer.set_layer(vdi.layer.value);
    layer.set_writer(vdi.id.value);
    for (const std::uint32_t index : {0U, 3U}) layer.add_cold(index);
    ASSERT_OK(order(wire::Method::encode_due, due));
    pass(5s);
    EXPECT_EQ(before - stored_bytes("hdd"), (kStretches * kStretchBlocks / 2 + 1) * 3 * kBlockBytes);
    EXPECT_EQ(read(kCoded, stretch(0)), 7U);
}

TEST_F(Classes, ThatAreFullLetASnapshotBeDeleted) {
    ASSERT_NO_FATAL_FAILURE(begin_with_a_write_class());
    ASSERT_OK(snapshot(kCoded, "old"));
    ASSERT_OK(write_pattern(200));
    ASSERT_NO_FATAL_FAILURE(encode_and_fill_the_hard_disks());
    const std::uint64_t before = stored_bytes("hdd");
    ASSERT_OK(remove("coded@old"));
    pass(5s);
    EXPECT_TRUE(inventory(0).catalog.layers.with_work().empty());
    EXPECT_GE(before - stored_bytes("hdd"), kPatternBytes * 3 / 2);
    EXPECT_TRUE(reads_pattern(200));
}

TEST_F(Classes, RefuseAWriteClassWithTooFewZonesForTheMaps) {
    ASSERT_OK(begin_site(4, {"ssd", "hdd"}));
    for (const std::size_t number : {0, 1}) {
        node(number).crash();
        node(number).folders().mounts.erase("/d0");
        node(number).start();
    }
    ASSERT_TRUE(comes_to_members(desk, "01234"));
    pass(5s);
    EXPECT_TRUE(create({.data = 2, .parity = 2, .disk_class = "hdd", .write_class = "ssd"})
                    .error()
                    .message.contains("2:2 needs 3 zones with a disk of class ssd"));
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

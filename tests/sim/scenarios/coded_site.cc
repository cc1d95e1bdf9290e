#include "sim/scenarios/coded_site.h"

namespace sheepfold::sim {

Result<> CodedSite::begin_site(std::size_t stores, const std::vector<std::string>& classes) {
    for (std::size_t number = 0; number <= stores; ++number) {
        Machine& machine = cluster.add_machine();
        machine.config.buckets = 24;
        machine.config.gateway = number == stores;
        if (!machine.config.gateway) machine.classes = classes;
        for (const std::string& disk_class : machine.classes) machine.add_disk(kMinStoreBytes, disk_class);
    }
    desk = stores;
    cluster.has_codes = true;
    admin::pb::Format format;
    format.set_copies(3);
    format.set_min_copies(2);
    return cluster.form(format);
}

Result<> CodedSite::create(const StorageWish& storage, unsigned copies) {
    admin::pb::CreateVdi request;
    request.set_name(kCoded);
    request.set_size(16 * kCodedObjects * kObjectBytes);
    request.set_copies(copies);
    storage.put(*request.mutable_storage());
    return order(wire::Method::vdi_create, request);
}

Result<> CodedSite::alter(const StorageWish& storage, unsigned copies) {
    admin::pb::VdiChange request;
    request.set_name(kCoded);
    request.set_copies(copies);
    storage.put(*request.mutable_storage());
    return order(wire::Method::vdi_alter_copy, request);
}

Result<> CodedSite::begin_coded(std::size_t stores, unsigned data, unsigned parity) {
    Result<> outcome = begin_site(stores);
    if (outcome) outcome = create({.data = data, .parity = parity});
    if (outcome) outcome = write_pattern(100);
    return outcome ? cluster.encode_all() : outcome;
}

Result<> CodedSite::write_pattern(Stamp first) {
    Client writer = open(kCoded);
    for (std::uint64_t number = 0; number < kCodedObjects * kStretches; ++number) {
        if (auto written = writer.write(stretch(number), first + number); !written) return written;
    }
    return {};
}

testing::AssertionResult CodedSite::reads_pattern(Stamp first, const std::string& vdi) {
    for (std::uint64_t number = 0; number < kCodedObjects * kStretches; ++number) {
        if (const Stamp found = read(vdi, stretch(number)); found != first + number)
            return testing::AssertionFailure() << "stretch " << number << " of " << vdi << " has " << found;
    }
    return testing::AssertionSuccess();
}

std::uint64_t CodedSite::stored_bytes(const std::optional<std::string>& disk_class) {
    EXPECT_OK(cluster.await_calm());
    admin::pb::UsageQuery query;
    query.set_settle(true);
    const auto all = wire::parse_reply<admin::pb::Usage>(
        cluster.admin.call(cluster.address(desk), wire::Method::node_usage, query.SerializeAsString()));
    std::uint64_t bytes = 0;
    for (const admin::pb::NodeUsage& one : all.value().nodes()) {
        for (const admin::pb::Disk& disk : one.disks())
            bytes += disk_class.value_or(disk.disk_class()) == disk.disk_class() ? disk.used() : 0;
    }
    return bytes;
}

std::shared_ptr<unsigned> CodedSite::count_fragments() {
    const auto count = std::make_shared<unsigned>();
    cluster.fabric.set_tap([count](const Frame& frame) {
        if (frame.header.method == wire::Method::put_fragment && frame.header.data_bytes > 0) ++*count;
        return Verdict::deliver;
    });
    return count;
}

}  // namespace sheepfold::sim

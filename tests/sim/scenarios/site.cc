#include "sim/scenarios/site.h"

namespace sheepfold::sim {

using wire::Method;

Result<> Site::begin_with(std::size_t stores, std::size_t gateways, unsigned copies, unsigned min_copies) {
    for (std::size_t number = 0; number < stores + gateways; ++number)
        cluster.add_machine().config.gateway = number >= stores;
    admin::pb::Format format;
    format.set_copies(copies);
    format.set_min_copies(min_copies);
    if (auto formed = cluster.form(format); !formed) return formed;
    if (auto created = cluster.admin.create(cluster.address(0), kVdi, kObjects * kObjectBytes); !created)
        return created;
    return write_image(0, 1);
}

Result<> Site::order(Method method, const google::protobuf::MessageLite& request) {
    const wire::Reply reply = cluster.admin.call(cluster.address(desk), method, request.SerializeAsString());
    return reply ? Result<>() : pass_on(reply);
}

Result<> Site::snapshot(const std::string& vdi, const std::string& tag) {
    admin::pb::VdiChange change;
    change.set_name(vdi);
    change.set_tag(tag);
    return order(Method::vdi_snapshot, change);
}

Result<> Site::clone(const std::string& snapshot, const std::string& name) {
    admin::pb::VdiChange change;
    change.set_name(name);
    change.set_source(snapshot);
    return order(Method::vdi_clone, change);
}

Result<> Site::flatten(const std::string& vdi) {
    admin::pb::VdiChange change;
    change.set_name(vdi);
    return order(Method::vdi_flatten, change);
}

Result<> Site::alter_copy(const std::string& vdi, unsigned copies) {
    admin::pb::VdiChange change;
    change.set_name(vdi);
    change.set_copies(copies);
    return order(Method::vdi_alter_copy, change);
}

Result<> Site::cancel(const std::string& vdi) {
    admin::pb::VdiName name;
    name.set_name(vdi);
    return order(Method::vdi_cancel, name);
}

admin::pb::Drain Site::drain_order(std::size_t number) {
    admin::pb::Drain drain;
    drain.mutable_node()->set_uuid(uuid(number));
    return drain;
}

Result<> Site::give_up(std::size_t number) {
    const auto declare = [&] { return cluster.admin.declare_lost(cluster.address(desk), uuid(number)); };
    return cluster.poll(declare, 60s);
}

Stamp Site::read(const std::string& vdi, Blocks blocks) {
    const Result<Stamp> found = open(vdi).read(blocks);
    return found ? *found : found.error().code == Code::corrupt ? kEio : kNoAnswer;
}

Result<> Site::fill(const std::string& vdi, std::uint64_t objects, unsigned copies) {
    auto done = cluster.admin.create(cluster.address(desk), vdi, objects * kObjectBytes, copies);
    for (std::uint64_t index = 0; index < objects && done; ++index) done = open(vdi).write(object(index), 7);
    return done;
}

std::vector<std::string> Site::lost_ranges() {
    const auto page = wire::parse_reply<admin::pb::LostRanges>(
        cluster.admin.call(cluster.address(desk), Method::lost_ranges));
    if (!page) return {page.error().message};
    std::vector<std::string> ranges;
    for (const admin::pb::Damage& range : page->ranges())
        ranges.push_back(fmt::format("{} {}+{}", range.name(), range.offset() / kBlockBytes,
                                     range.length() / kBlockBytes));
    return ranges;
}

admin::pb::NodeUsage Site::usage(std::size_t number) {
    return wire::parse_reply<admin::pb::NodeUsage>(
               cluster.admin.call(cluster.address(number), Method::node_stat))
        .value();
}

void Site::rot_all(std::size_t number) {
    SimFile& data = node(number).disk().data;
    for (std::uint64_t position = 0; position < data.written_blocks(); ++position)
        data.flip_bit(position, 77);
}

}  // namespace sheepfold::sim

#include "sim/cluster/operator.h"

namespace sheepfold::sim {

using wire::Method;

Operator::~Operator() {
    host_.end_tasks([] {});
}

Task<Result<std::unique_ptr<Line>>> Operator::connect(Address sheep) {
    const Gate::Pass pass(connecting_);
    auto stream = co_await network_.connect(sheep);
    if (!stream) co_return pass_on(stream);
    co_return std::make_unique<Line>(std::move(*stream));
}

Task<wire::Reply> Operator::exchange(Address sheep, Method method, std::string head) {
    const auto line = co_await connect(sheep);
    if (!line) co_return pass_on(line);
    co_return co_await (*line)->call(method, std::move(head));
}

wire::Reply Operator::call(Address sheep, Method method, std::string head, Duration patience) {
    return host_.finish(exchange(sheep, method, std::move(head)), patience)
        .value_or(fail(Code::unavailable, "{} does not answer", to_string(sheep)));
}

std::shared_ptr<std::optional<wire::Reply>> Operator::send(Address sheep, Method method, std::string head) {
    return host_.begin(exchange(sheep, method, std::move(head)));
}

Result<> Operator::order(Address sheep, Method method, const google::protobuf::MessageLite& request) {
    const wire::Reply reply = call(sheep, method, request.SerializeAsString());
    if (!reply) return pass_on(reply);
    return {};
}

Result<admin::pb::ClusterInfo> Operator::info(Address sheep) {
    return wire::parse_reply<admin::pb::ClusterInfo>(call(sheep, Method::cluster_info, {}, 2s));
}

Result<admin::pb::Usage> Operator::usage(Address sheep) {
    admin::pb::UsageQuery query;
    query.set_settle(true);
    return wire::parse_reply<admin::pb::Usage>(call(sheep, Method::node_usage, query.SerializeAsString()));
}

Result<> Operator::format(Address sheep, const admin::pb::Format& request) {
    return order(sheep, Method::cluster_format, request);
}

Result<> Operator::create(Address sheep, const std::string& name, std::uint64_t size, unsigned copies) {
    admin::pb::CreateVdi request;
    request.set_name(name);
    request.set_size(size);
    request.set_copies(copies);
    return order(sheep, Method::vdi_create, request);
}

Result<> Operator::remove(Address sheep, const std::string& name) {
    admin::pb::VdiName request;
    request.set_name(name);
    return order(sheep, Method::vdi_delete, request);
}

Result<std::vector<std::string>> Operator::list(Address sheep) {
    const auto vdis = wire::parse_reply<admin::pb::VdiList>(call(sheep, Method::vdi_list));
    if (!vdis) return pass_on(vdis);
    std::vector<std::string> names;
    for (const auto& vdi : vdis->vdis()) names.push_back(vdi.name());
    return names;
}

Result<> Operator::set(Address sheep, const Setting& setting, std::uint64_t seconds) {
    admin::pb::Settings request;
    request.add_settings()->set_key(std::string(setting.key));
    request.mutable_settings(0)->set_value(seconds);
    return order(sheep, Method::cluster_settings, request);
}

Result<> Operator::recover(Address sheep, bool force) {
    admin::pb::Recover request;
    request.set_force(force);
    return order(sheep, Method::cluster_recover, request);
}

Result<> Operator::declare_lost(Address sheep, const std::string& uuid) {
    admin::pb::NodeRef request;
    request.set_uuid(uuid);
    return order(sheep, Method::node_lost, request);
}

Result<admin::pb::Encoding> Operator::encode(Address sheep, const std::string& name) {
    admin::pb::EncodeQuery query;
    query.set_name(name);
    return wire::parse_reply<admin::pb::Encoding>(
        call(sheep, wire::Method::vdi_encode, query.SerializeAsString()));
}

Result<admin::pb::NodeUsage> Operator::stat(Address sheep) {
    return wire::parse_reply<admin::pb::NodeUsage>(call(sheep, Method::node_stat, {}, 2s));
}

Result<> Operator::order_disk(Address sheep, Method method, const std::string& name, Duration patience,
                              const std::string& disk_class) {
    admin::pb::DiskRef request;
    if (!disk_class.empty()) request.set_disk_class(disk_class);
    request.set_name(name);
    const wire::Reply reply = call(sheep, method, request.SerializeAsString(), patience);
    return reply ? Result<>() : pass_on(reply);
}

}  // namespace sheepfold::sim

#include "sim/random/attributes.h"

#include "sheepfold/base/units.h"

namespace sheepfold::sim {

Task<> set_or_get_attribute(Cluster& cluster, Ledger& ledger, std::string vdi) {
    Call wanted;
    wanted.vdi = "the attribute of " + vdi;
    wanted.write = cluster.world.dice().one_in(2);
    wanted.pieces = 1;
    Call& call = ledger.begin(std::move(wanted));
    // Over a connection to a host that has lost power, no answer ever comes.
    ledger.end(call, Access::Outcome::unknown);

    admin::pb::Attribute request;
    request.set_name(vdi);
    request.set_key("stamp");
    if (call.write) request.set_value(std::to_string(call.stamp));
    auto order = cluster.admin.exchange(cluster.pick_machine().config.address,
                                        call.write ? wire::Method::vdi_setattr : wire::Method::vdi_getattr,
                                        request.SerializeAsString());
    const wire::Reply reply = co_await order;
    const bool unset = !reply && reply.error().message.contains("has no attribute");
    if (!reply && !unset) co_return;
    call.end = 0;
    if (!call.write) {
        const std::string value =
            unset ? "0" : wire::parse_reply<admin::pb::Attribute>(reply).value().value();
        call.found.push_back(parse_number(value, 0, INT64_MAX).value_or(UINT64_MAX));
    }
    ledger.end(call, Access::Outcome::done);
}

}  // namespace sheepfold::sim

// Locks, protection and limits.

#include "commands/vdi.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kHolder{Kind::option, "--client",
                            "For this named client, and not for all clients of the node asked", "CLIENT"};
constexpr Parameter kShared{Kind::flag, "--shared", "Join its holders, as for a live migration"};
constexpr Parameter kSeize{Kind::flag, "-f,--force", "End the locks of all other holders"};
constexpr Parameter kIops{Kind::option, "--iops", "Requests a second; 0 for no limit", "N"};
constexpr Parameter kBandwidth{Kind::option, "--bandwidth", "Bytes a second, such as 50M; 0 for no limit",
                               "SIZE", true};

template <bool Unlock>
Result<Report> change_lock(Session& session, const Arguments& arguments) {
    if (arguments.has(kHolder)) {
        if (const auto named = check_client_name(arguments.text(kHolder)); !named)
            return fail(Code::invalid, "--client: {}", named.error().message);
    }
    pb::LockOrder order;
    order.set_name(arguments.text(kVdiName));
    order.set_client(arguments.text(kHolder));
    order.set_shared(arguments.has(kShared));
    order.set_force(arguments.has(kSeize));
    order.set_unlock(Unlock);
    return change_vdi(session, Method::vdi_lock, order);
}

template <bool Cancel>
Result<Report> change_protection(Session& session, const Arguments& arguments) {
    pb::Protection protection;
    protection.set_name(named_vdi(arguments));
    protection.set_cancel(Cancel);
    return change_vdi(session, Method::vdi_protect, protection);
}

Result<Report> limit(Session& session, const Arguments& arguments) {
    if (!arguments.has(kIops) && !arguments.has(kBandwidth))
        return fail(Code::invalid, "give --iops, --bandwidth or both; 'collie vdi status' shows the limits");
    const auto iops = arguments.number(kIops, 0, kMaxIopsLimit);
    if (!iops) return pass_on(iops);
    std::string rate = keyword(arguments.text(kBandwidth, "0"));
    if (rate.ends_with("/s")) rate.resize(rate.size() - 2);
    const auto bandwidth = parse_size(rate, 0, kMaxBandwidthLimit);
    if (!bandwidth) return fail(Code::invalid, "--bandwidth: {}", bandwidth.error().message);
    pb::LimitOrder order;
    order.set_name(arguments.text(kVdiName));
    if (arguments.has(kIops)) order.set_iops(*iops);
    if (arguments.has(kBandwidth)) order.set_bandwidth(*bandwidth);
    return change_vdi(session, Method::vdi_limit, order);
}

}  // namespace

Command lock_command() {
    return {"lock",
            "Let only the clients of the node asked write to a VDI",
            {&kVdiName, &kHolder, &kShared, &kSeize},
            change_lock<false>};
}

Command unlock_command() {
    return {"unlock", "Give up the lock on a VDI", {&kVdiName, &kHolder, &kSeize}, change_lock<true>};
}

Command protect_command() {
    return {"protect",
            "Keep a VDI or snapshot from being deleted or rolled back",
            {&kVdiName, &kTag},
            change_protection<false>};
}

Command unprotect_command() {
    return {"unprotect", "Allow that again", {&kVdiName, &kTag}, change_protection<true>};
}

Command limit_command() {
    return {
        "limit", "Bound the requests and bytes a second of a VDI", {&kVdiName, &kIops, &kBandwidth}, limit};
}

}  // namespace sheepfold::collie

#include "api/audit.h"
#include "api/requests.h"
#include "api/status.h"

namespace sheepfold::api {
namespace {

constexpr Duration kViewChangePatience = 2s;
constexpr Duration kFormatPatience = 10s;
constexpr Duration kReplyTime = 20ms;

Task<Result<>> erase_cluster(Context& context, const pb::Format& request, const Caller& caller) {
    const std::optional<unsigned> max_bad = context.membership.log().latest().parameters.max_bad;
    if (max_bad != (request.has_max_bad() ? std::optional(request.max_bad()) : std::nullopt)) {
        co_return fail(Code::failed,
                       "a cluster keeps the --store and --max-bad of its first format; to change them, "
                       "start its sheep on empty directories");
    }
    catalog::Action erase = catalog::Erase{.copies = request.copies(),
                                           .min_copies = request.min_copies(),
                                           .storage = StorageWish::from(request.storage())};
    co_return co_await context.change(std::move(erase), caller);
}

}  // namespace

Task<> act_after_reply(Context& context, std::function<void(membership::Membership&)> event) {
    co_await sleep_for(kReplyTime);
    context.membership.act(event);
}

Task<> outlast_view_change(Context& context) {
    membership::Service& membership = context.membership;
    const Instant deadline = now() + kViewChangePatience;
    while (now() < deadline && find_availability(membership.state(), membership.has_lease()).passing) {
        co_await membership.stirred().wait_until(deadline);
    }
}

Task<Result<pb::ClusterInfo>> cluster_info(Context& context, const pb::Nothing& /*request*/) {
    co_await outlast_view_change(context);
    co_return describe_cluster(context.membership.state(), context.membership.has_lease());
}

Task<Result<pb::Formatted>> cluster_format(Context& context, const pb::Format& request,
                                           const Caller& caller) {
    membership::Service& membership = context.membership;
    const Instant deadline = now() + kFormatPatience;
    const bool is_first = membership.log().empty();
    if (is_first) {
        membership::FormatOrder order{
            .parameters = {.cluster = ClusterId(context.random.uuid()), .buckets = context.buckets},
            .copies = request.copies(),
            .min_copies = request.min_copies(),
            .storage = StorageWish::from(request.storage())};
        if (request.has_max_bad()) order.parameters.max_bad = request.max_bad();
        if (auto done = co_await membership.format(order, deadline); !done) co_return pass_on(done);
    } else if (!request.erase()) {
        co_return fail(Code::exists, "the cluster is already formatted");
    } else if (auto done = co_await erase_cluster(context, request, caller); !done) {
        co_return pass_on(done);
    }

    const auto has_begun = [&membership] {
        const auto& classes = membership.view().catalog->redundancies;
        return membership.has_lease() && classes.begin()->second.since <= membership.log().epoch();
    };
    while (!has_begun() && now() < deadline) co_await membership.stirred().wait_until(deadline);
    if (is_first)
        co_await context.remark(
            fmt::format("cluster format{} --min-copies {}",
                        options_for(request.copies(), StorageWish::from(request.storage())),
                        request.min_copies()),
            caller);
    const std::vector<Member>& members = membership.log().latest().members;
    pb::Formatted formatted;
    formatted.set_nodes(static_cast<std::uint32_t>(members.size()));
    formatted.set_zones(static_cast<std::uint32_t>(count_zones(members)));
    co_return formatted;
}

Task<Result<pb::Stopping>> cluster_shutdown(Context& context, const pb::Nothing& /*request*/,
                                            const Caller& caller) {
    co_await context.remark("cluster shutdown", caller);
    pb::Stopping stopping;
    for (const membership::Report* report : context.membership.state().detector.all_trusted()) {
        stopping.add_addresses(to_string(report->member.address));
    }
    spawn(act_after_reply(context, &membership::Membership::shut_down));
    co_return stopping;
}

Task<Result<pb::Settings>> cluster_settings(Context& context, const pb::Settings& request,
                                            const Caller& caller) {
    for (const pb::Settings::Setting& setting : request.settings()) {
        catalog::Action set = catalog::Set{.key = setting.key(), .value = setting.value()};
        if (auto done = co_await context.change(std::move(set), caller); !done) co_return pass_on(done);
    }
    const auto catalog = co_await context.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    pb::Settings settings;
    for (const Setting& setting : kSettings) {
        pb::Settings::Setting& entry = *settings.add_settings();
        entry.set_key(std::string(setting.key));
        entry.set_value((*catalog)->get(setting));
    }
    co_return settings;
}

Task<Result<pb::Recovery>> cluster_recover(Context& context, const pb::Recover& request,
                                           const Caller& caller) {
    membership::Service& membership = context.membership;
    if (membership.log().empty()) co_return fail(Code::unavailable, "the cluster is waiting for format");
    const membership::Planner planner = membership.state().planner();
    pb::Recovery recovery;
    // The quorum can also go between two epochs of a recovery, whose members then still run.
    recovery.set_needed(!membership.has_lease() && (planner.needs_crash_recovery() || !planner.has_quorum()));
    if (!recovery.needed()) co_return recovery;

    recovery.set_forced(!planner.has_quorum());
    for (const std::string& address : addresses_of(planner.absent_voters())) recovery.add_absent(address);
    if (recovery.forced() && !request.force()) {
        co_return fail(Code::unavailable,
                       "there is no quorum: {}. Start those nodes, or give them up with --force",
                       describe_status(membership.state(), false));
    }
    if (!planner.master()) co_return fail(Code::failed, "no node that is present has ever been a member");
    if (request.dry_run()) co_return recovery;

    const Epoch before = membership.log().epoch();
    membership.act([&](membership::Membership& protocols) { protocols.hurry(recovery.forced()); });
    const Instant deadline = now() + kFormatPatience;
    while (!membership.has_lease() && now() < deadline) co_await membership.stirred().wait_until(deadline);
    if (membership.log().epoch() == before && !membership.has_lease()) {
        co_return fail(Code::unavailable, "the recovery did not begin: {}",
                       describe_status(membership.state(), false));
    }
    co_await context.remark(recovery.forced() ? "cluster recover --force" : "cluster recover", caller);
    co_return recovery;
}

}  // namespace sheepfold::api

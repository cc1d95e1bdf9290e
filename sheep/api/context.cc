#include "api/context.h"

#include "api/audit.h"
#include "api/status.h"
#include "base/log.h"

namespace sheepfold::api {
namespace {

constexpr Duration kChangePatience = 10s;
constexpr Duration kRemarkPatience = 1s;
constexpr Duration kLinkCheckInterval = 500ms;

/// An idle link may have broken unnoticed. All that members ask each other here can be repeated.
Task<wire::Reply> ask(Context& context, const Member& member, wire::Method method,
                      const wire::Message& request) {
    const bool was_linked = context.peers.is_linked_to(member);
    wire::Reply reply = co_await context.peers.call(member, method, request);
    if (reply || !was_linked || context.peers.is_linked_to(member) ||
        context.membership.state().detector.trusted(member) == nullptr)
        co_return reply;
    co_return co_await context.peers.call(member, method, request);
}

}  // namespace

Task<Result<CatalogPointer>> Context::current_catalog() {
    if (membership.log().empty() && !membership.state().knows_of_later_record()) {
        co_return fail(Code::unavailable, "the cluster is waiting for format; run 'collie cluster format'");
    }
    auto catalog = co_await membership.current_catalog(membership.view_changed());
    if (catalog) co_return catalog;
    co_return fail(Code::unavailable, "the cluster does not serve: {}",
                   describe_status(membership.state(), false));
}

Task<Result<>> Context::change(catalog::Action action, const Caller& caller) {
    const auto current = co_await current_catalog();
    if (!current) co_return pass_on(current);
    // A master of the first version would not know what it is asked.
    if ((*current)->level < kLevel2 && catalog::needs_level_2(action))
        co_return catalog::needs_level(kLevel2);
    catalog::Order order = order_by(caller, std::move(action), **current);
    const bool revokes = std::holds_alternative<catalog::RemoveClient>(order.action) ||
                         std::holds_alternative<catalog::Rekey>(order.action);
    auto outcome = co_await membership.change(std::move(order), now() + kChangePatience);
    if (!outcome || !revokes) co_return outcome;
    // Only the next change notes on disk that this one holds, and a sheep that restarts alone must know.
    catalog::Order next{catalog::Remark()};
    (void)co_await membership.change(std::move(next), now() + kChangePatience);
    co_return {};
}

Task<> Context::remark(std::string what, const Caller& caller) {
    catalog::Order order(catalog::Remark(), entry_by(caller, std::move(what)));
    log::info("{}: {}", order.log_entry->who, order.log_entry->what);
    if (membership.has_lease() && membership.view().catalog->level >= kLevel2)
        (void)co_await membership.change(std::move(order), now() + kRemarkPatience);
}

Task<> Context::await_members() {
    // Whoever answers this has first waited for the current catalog.
    wire::Message nothing;
    co_await ask_each(membership.log().latest().members, wire::Method::cluster_settings, std::move(nothing));
}

Task<std::vector<wire::Reply>> Context::ask_each(std::vector<Member> members, wire::Method method,
                                                 wire::Message request) {
    std::vector<Task<wire::Reply>> calls;
    calls.reserve(members.size());
    for (const Member& member : members) calls.push_back(ask(*this, member, method, request));
    co_return co_await when_all(std::move(calls));
}

Task<> Context::watch_links() {
    const auto is_suspected = [this](const net::Destination& to, const net::Link&) {
        return membership.state().detector.trusted(to.node) == nullptr;
    };
    while (true) {
        co_await sleep_for(kLinkCheckInterval);
        peers.close_if(is_suspected, "it is silent");
    }
}

}  // namespace sheepfold::api

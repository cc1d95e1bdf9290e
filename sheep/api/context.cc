#include "api/context.h"

#include "api/status.h"

namespace sheepfold::api {
namespace {

constexpr Duration kChangePatience = 10s;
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

Task<Result<>> Context::change(catalog::Action action) {
    if (const auto serves = co_await current_catalog(); !serves) co_return pass_on(serves);
    co_return co_await membership.change(std::move(action), now() + kChangePatience);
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

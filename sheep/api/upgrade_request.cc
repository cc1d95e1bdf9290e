#include <fmt/ranges.h>

#include "api/requests.h"
#include "control/membership/absentees.h"

namespace sheepfold::api {
namespace {

constexpr Duration kUpgradePatience = 15s;

/// An absent node counts too: it may hold the only copy of something, and would be refused on its return.
Result<> check_all_can_run(const membership::State& state, Level level) {
    std::map<NodeId, Member> nodes;
    for (const Member& node : membership::absentees(state.log, state.catalog.held())) nodes[node.id] = node;
    for (const Member& node : state.log.latest().members) nodes[node.id] = node;
    for (const membership::Report* report : state.detector.all_trusted())
        nodes[report->member.id] = report->member;

    std::set<std::string> obstacles;
    for (const auto& [id, node] : nodes) {
        const membership::Report* report = state.detector.trusted(id);
        if (report == nullptr) {
            obstacles.insert(fmt::format("{} is absent", to_string(node.address)));
        } else if (report->software.level < level) {
            obstacles.insert(
                fmt::format("{} runs version {}", to_string(node.address), report->software.version));
        }
    }
    if (obstacles.empty()) return {};
    return fail(Code::failed,
                "not every node can run level {}: {}. Start each with the new version, or give it up with "
                "'collie node lost'",
                level.value, fmt::join(obstacles, ", "));
}

Task<Result<>> raise_level(Context& context, Level level, bool dry_run, const Caller& caller) {
    membership::Service& membership = context.membership;
    const Instant deadline = now() + kUpgradePatience;
    while (membership.view().catalog->level < level) {
        if (auto able = check_all_can_run(membership.state(), level); !able || dry_run) co_return able;
        const catalog::RaiseLevel raise{.level = level, .epoch = membership.log().epoch()};
        auto done = co_await context.change(raise, caller);
        if (!done && (done.error().code != Code::retry || now() >= deadline)) co_return done;
    }
    while (!membership.has_lease() || membership.log().latest().level < level) {
        if (now() >= deadline)
            co_return fail(Code::unavailable,
                           "the level is raised, and takes effect once the cluster serves");
        co_await membership.stirred().wait_until(deadline);
    }
    co_return {};
}

}  // namespace

Task<Result<pb::Upgraded>> cluster_upgrade(Context& context, const pb::Upgrade& request,
                                           const Caller& caller) {
    const auto catalog = co_await context.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const Level level = context.membership.state().self.software.level;
    if (auto done = co_await raise_level(context, level, request.dry_run(), caller); !done)
        co_return pass_on(done);
    pb::Upgraded upgraded;
    upgraded.set_from((*catalog)->level.value);
    upgraded.set_to(level.value);
    co_return upgraded;
}

}  // namespace sheepfold::api

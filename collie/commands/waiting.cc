#include "commands/waiting.h"

#include <algorithm>
#include <thread>

#include "commands/health.h"
#include "sheepfold/health/findings.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using wire::Method;

constexpr Parameter kNodes{Parameter::Kind::option, "--nodes", "Also wait for exactly this many members",
                           "N"};
constexpr Duration kShortestPoll = 10ms;
constexpr Duration kLongestPoll = 500ms;

Result<Report> wait(Session& session, const Arguments& arguments) {
    const auto members = arguments.number(kNodes, 1, kMaxNodes);
    if (!members) return pass_on(members);
    const wire::Deadline deadline = session.deadline();
    return poll_until(deadline, [&]() -> Result<Report> {
        const auto calm = check_calm(session, deadline, *members);
        if (!calm && calm.error().code == Code::full) return fail(Code::retry, "{}", calm.error().message);
        if (!calm) return pass_on(calm);
        if (const pb::Health found = findings_of(calm->info);
            health::find(found, health::kReadOnly) != nullptr)
            return fail(Code::retry, "the cluster is {}", calm->info.description());
        const pb::EpochSummary& epoch = calm->info.epochs(0);
        return Report{.json = Json().set("epoch", epoch.epoch()).set("nodes", Json::array_of(epoch.nodes()))};
    });
}

}  // namespace

std::string out_of_space_warning(const pb::NodeUsage& node) {
    return fmt::format("recovery has stopped on {}, whose store is full; add a node or delete data",
                       node.address());
}

Result<Calm> check_calm(Session& session, wire::Deadline deadline, std::uint64_t members) {
    auto info = wire::parse_reply<pb::ClusterInfo>(session.call(Method::cluster_info, {}, deadline));
    if (!info) return pass_on(info);
    if (info->status() != pb::ClusterInfo::RUNNING || info->epochs().empty()) {
        return fail(Code::retry, "the cluster is {}", info->description());
    }
    const pb::EpochSummary& epoch = info->epochs(0);
    if (const std::uint64_t count = epoch.nodes().size(); members != 0 && count != members) {
        return fail(Code::retry, "the cluster has {}, not {}", counted(count, "member", "members"), members);
    }

    pb::UsageQuery query;
    query.set_settle(true);
    auto usage =
        wire::parse_reply<pb::Usage>(session.call(Method::node_usage, wire::to_message(query), deadline));
    if (!usage) return pass_on(usage);
    if (usage->epoch() != epoch.epoch()) return fail(Code::retry, "the membership is still changing");
    if (const auto full = std::ranges::find_if(usage->nodes(), &pb::NodeUsage::out_of_space);
        full != usage->nodes().end()) {
        return fail(Code::full, "{}", out_of_space_warning(*full));
    }
    for (const pb::NodeUsage& node : usage->nodes()) {
        if (!node.error().empty())
            return fail(Code::retry, "{} does not answer: {}", node.address(), node.error());
        if (node.pending() != 0) {
            return fail(Code::retry, "{} still has {} to peer, copy or free", node.address(),
                        counted(node.pending(), "item", "items"));
        }
    }
    return Calm{.info = std::move(*info), .usage = std::move(*usage)};
}

Result<Report> poll_until(wire::Deadline deadline, const std::function<Result<Report>()>& look) {
    const auto now = wire::Deadline::clock::now;
    const wire::Deadline start = now();
    std::string awaited;
    do {
        auto report = look();
        if (report || !is_transient(report.error().code)) return report;
        // An attempt that the deadline cut short says less than the one before it.
        if (awaited.empty() || now() < deadline) awaited = report.error().message;
        // Each look makes every node checkpoint, so a long wait looks less often.
        const Duration pause = std::clamp<Duration>((now() - start) / 10, kShortestPoll, kLongestPoll);
        std::this_thread::sleep_until(std::min(now() + pause, deadline));
    } while (now() < deadline);
    return fail(Code::unavailable, "timed out: {}", awaited);
}

Command wait_command() {
    return {"wait",
            "Wait, at most --timeout, until it takes writes and has nothing left to copy or free",
            {&kNodes},
            wait};
}

}  // namespace sheepfold::collie

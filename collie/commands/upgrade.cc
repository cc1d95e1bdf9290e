#include "commands/upgrade.h"

#include "admin.pb.h"
#include "output/console.h"
#include "session.h"
#include "sheepfold/cluster/level.h"

namespace sheepfold::collie {
namespace {

constexpr Parameter kSkipQuestion{Parameter::Kind::flag, "-f", "Do not ask for confirmation"};

Result<admin::pb::Upgraded> ask_to_upgrade(Session& session, bool dry_run) {
    admin::pb::Upgrade request;
    request.set_dry_run(dry_run);
    auto upgraded =
        session.ask<admin::pb::Upgraded>(wire::Method::cluster_upgrade, wire::to_message(request));
    if (upgraded || !session.is_too_old()) return upgraded;
    return fail(Code::failed,
                "not every node can run level {}: {} runs version {}. Start each with the new version",
                kHighestLevel.value, to_string(session.address()), kFirstVersion);
}

Result<Report> upgrade(Session& session, const Arguments& arguments) {
    const bool asks = !arguments.has(kSkipQuestion) && is_interactive();
    auto upgraded = ask_to_upgrade(session, asks);
    if (upgraded && asks && upgraded->from() < upgraded->to()) {
        const auto agreed =
            confirm(fmt::format("At level {}, no older sheep can join or open these stores, and there is no "
                                "way back. Upgrade now?",
                                upgraded->to()));
        if (!agreed) return pass_on(agreed);
        upgraded = ask_to_upgrade(session, false);
    }
    if (!upgraded) return pass_on(upgraded);

    const bool raised = upgraded->from() < upgraded->to();
    return Report{.text = arguments.has(kRaw) ? fmt::format("{}\n", upgraded->to())
                                              : fmt::format("The cluster is {} at level {}\n",
                                                            raised ? "now" : "already", upgraded->to()),
                  .json = Json().set("level", upgraded->to()).set("previous_level", upgraded->from())};
}

}  // namespace

Command upgrade_command() {
    return {
        "upgrade", "Turn on what is new, once every node runs the new version", {&kSkipQuestion}, upgrade};
}

}  // namespace sheepfold::collie

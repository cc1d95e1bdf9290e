#include "commands/health.h"

#include <fmt/format.h>

#include "output/console.h"
#include "session.h"
#include "sheepfold/base/units.h"
#include "sheepfold/health/findings.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using wire::Method;

constexpr int kRangesShown = 10;
constexpr Duration kUsagePatience = 5s;

/// A sheep of level 1 has only its status line, whose words are therefore fixed.
pb::Health read_status_line(const pb::ClusterInfo& info) {
    pb::Health found;
    const std::string& line = info.description();
    const auto add_detail = [&](const health::Kind& kind, const std::vector<std::string>& nodes) {
        const std::string opening = fmt::format("running ({}: ", kind.code);
        if (line.starts_with(opening))
            health::add(found, kind, line.substr(opening.size(), line.size() - opening.size() - 1), nodes);
    };
    const std::vector<std::string> awaited(info.waiting_for().begin(), info.waiting_for().end());
    std::vector<std::string> absent;
    if (!info.epochs().empty()) absent.assign(info.epochs(0).leave().begin(), info.epochs(0).leave().end());
    switch (info.status()) {
        case pb::ClusterInfo::UNFORMATTED: health::add(found, health::kUnformatted, line); break;
        case pb::ClusterInfo::HALTED: health::add(found, health::kNoQuorum, line, awaited); break;
        case pb::ClusterInfo::RUNNING:
            add_detail(health::kReadOnly, awaited);
            add_detail(health::kDegraded, absent);
            break;
        default: health::add(found, awaited.empty() ? health::kNotServing : health::kWaiting, line, awaited);
    }
    for (const pb::Node& node : info.nodes()) {
        if (node.state() != pb::Node::UNSTABLE) continue;
        health::add(found, health::kHeldOut, node.address() + " is held out, since it keeps dropping out",
                    {node.address()});
    }
    for (const std::string& warning : info.warnings()) health::add(found, health::kCrowdedHost, warning);
    return found;
}

pb::Health examine_level_1(Session& session, const pb::ClusterInfo& info) {
    pb::Health found = read_status_line(info);
    if (info.status() != pb::ClusterInfo::RUNNING) return found;
    const auto usage = wire::parse_reply<pb::Usage>(session.call(
        Method::node_usage, {}, std::min(session.deadline(), wire::deadline_in(kUsagePatience))));
    if (!usage) {
        health::add(found, health::kNoAnswer, "the members' space is not known: " + usage.error().message);
        return found;
    }
    health::add_usage(found, *usage);
    std::vector<std::string> busy;
    for (const pb::NodeUsage& node : usage->nodes()) {
        if (node.pending() > 0) busy.push_back(node.address());
    }
    if (!busy.empty())
        health::add(found, health::kRebalancing, "data is left to copy, merge or free on " + joined(busy),
                    busy);
    return found;
}

Json finding_json(const pb::Finding& finding) {
    Json vdis = Json::array();
    for (const pb::Finding::Vdi& vdi : finding.vdis()) {
        Json ranges = Json::array();
        for (const pb::Range& range : vdi.ranges())
            ranges.append(Json().set("offset", range.offset()).set("length", range.length()));
        vdis.append(Json().set("name", vdi.name()).set("ranges", ranges));
    }
    return Json()
        .set("code", finding.code())
        .set("severity", std::string(health::word_for(finding.severity())))
        .set("message", finding.message())
        .set("nodes", Json::array_of(finding.nodes()))
        .set("vdis", vdis)
        .set("remedy", finding.remedy());
}

Style style_of(pb::Finding::Severity severity) {
    if (severity == pb::Finding::INFO) return Style::green;
    return severity == pb::Finding::WARNING ? Style::yellow : Style::red;
}

std::string finding_text(const pb::Finding& finding) {
    std::string text = fmt::format("\n{} {}: {}\n",
                                   styled(health::word_for(finding.severity()), style_of(finding.severity())),
                                   styled(finding.code(), Style::bold), finding.message());
    for (const pb::Finding::Vdi& vdi : finding.vdis()) {
        std::vector<std::string> ranges;
        for (int i = 0; i < std::min(vdi.ranges_size(), kRangesShown); ++i)
            ranges.push_back(
                fmt::format("{} at {}", format_size(vdi.ranges(i).length()), vdi.ranges(i).offset()));
        if (vdi.ranges_size() > kRangesShown)
            ranges.push_back(fmt::format("and {} more", vdi.ranges_size() - kRangesShown));
        text +=
            fmt::format("  {}{}{}\n", quoted_text(vdi.name()), ranges.empty() ? "" : ": ", joined(ranges));
    }
    return text + fmt::format("  {}\n", finding.remedy());
}

std::string finding_raw(const pb::Finding& finding) {
    return fmt::format("{} {} {} {}\n", health::word_for(finding.severity()), finding.code(),
                       finding.nodes().empty() ? "-" : joined(finding.nodes(), ","), finding.message());
}

Result<pb::Health> examine(Session& session) {
    auto found = session.ask<pb::Health>(Method::cluster_health);
    if (found || !session.is_too_old()) return found;
    const auto info = session.ask<pb::ClusterInfo>(Method::cluster_info);
    if (!info) return pass_on(info);
    return examine_level_1(session, *info);
}

Result<Report> show_health(Session& session, const Arguments& arguments) {
    const auto found = examine(session);
    if (!found) return pass_on(found);
    const pb::Finding::Severity worst = health::worst_of(*found);
    const std::string verdict(health::verdict_of(*found));
    const bool raw = arguments.has(kRaw);

    Report report;
    report.text =
        raw ? verdict + '\n' : fmt::format("Cluster health: {}\n", styled(verdict, style_of(worst)));
    if (found->has_scrub_age() && !raw)
        report.text +=
            fmt::format("Scrub: the oldest round under way began {} ago\n", format_time(found->scrub_age()));
    Json findings = Json::array();
    for (const pb::Finding& finding : found->findings()) {
        report.text += raw ? finding_raw(finding) : finding_text(finding);
        findings.append(finding_json(finding));
    }
    report.json = Json().set("health", verdict).set("findings", findings);
    if (found->has_scrub_age()) report.json->set("scrub_age", found->scrub_age());
    if (worst == pb::Finding::WARNING) {
        report.failure = Error{Code::failed, "the cluster needs attention"};
    } else if (worst != pb::Finding::INFO) {
        report.failure = Error{Code::unavailable, "some I/O cannot be served"};
    }
    return report;
}

}  // namespace

pb::Health findings_of(const pb::ClusterInfo& info) {
    return info.has_health() ? info.health() : read_status_line(info);
}

Command health_command() {
    return {"health", "Show what is the matter with the cluster, and what to do about it", {}, show_health};
}

}  // namespace sheepfold::collie

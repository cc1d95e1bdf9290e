#include "sheepfold/health/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace sheepfold::health {

Finding& add(Health& health, const Kind& kind, std::string message, const std::vector<std::string>& nodes) {
    Finding& finding = *health.add_findings();
    finding.set_code(std::string(kind.code));
    finding.set_severity(kind.severity);
    finding.set_message(std::move(message));
    finding.set_remedy(std::string(kind.remedy));
    finding.mutable_nodes()->Add(nodes.begin(), nodes.end());
    for (int at = health.findings_size() - 1; at > 0 && health.findings(at - 1).severity() < kind.severity;
         --at)
        health.mutable_findings()->SwapElements(at - 1, at);
    return finding;
}

void add_fullness(Health& health, const std::string& address, Fullness fullness) {
    if (fullness.degree == Fullness::Degree::roomy) return;
    const bool full = fullness.degree == Fullness::Degree::full;
    add(health, full ? kFull : kNearlyFull,
        fmt::format("the store at {} is {}{}", address, full ? "full" : "nearly full",
                    fullness.by_file_system ? ", since its file system has less room than its size" : ""),
        {address});
}

void add_usage(Health& health, const admin::pb::Usage& usage) {
    for (const admin::pb::NodeUsage& node : usage.nodes()) {
        const std::string& address = node.address();
        if (!node.error().empty()) {
            add(health, kNoAnswer, fmt::format("{} does not answer: {}", address, node.error()), {address});
            continue;
        }
        add_fullness(health, address, fullest_of(node));
        if (node.out_of_space()) {
            add(health, kRecoveryFull, fmt::format("recovery has stopped on {}, for lack of room", address),
                {address});
        }
    }
}

std::string_view word_for(admin::pb::Disk::State state) {
    return std::cmp_less(static_cast<unsigned>(state), kDiskStates.size()) ? kDiskStates.at(state)
                                                                           : "unknown";
}

Fullness fullest_of(const admin::pb::NodeUsage& node) {
    if (node.disks().empty()) return fullness_of(space_of(node));
    Fullness fullest;
    for (const admin::pb::Disk& disk : node.disks()) {
        if (disk.state() != admin::pb::Disk::OK) continue;
        const Fullness own = fullness_of(
            {.size = disk.size(), .usable = disk.usable(), .used = disk.used(), .room = disk.room()});
        if (own.degree > fullest.degree) fullest = own;
    }
    return fullest;
}

const Finding* find(const Health& health, const Kind& kind) {
    const auto found = std::ranges::find(health.findings(), kind.code, &Finding::code);
    return found == health.findings().end() ? nullptr : &*found;
}

Finding::Severity worst_of(const Health& health) {
    return health.findings().empty() ? Finding::INFO : health.findings(0).severity();
}

std::string_view word_for(Finding::Severity severity) {
    if (severity == Finding::INFO) return "info";
    return severity == Finding::WARNING ? "warning" : "error";
}

std::string_view verdict_of(const Health& health) {
    return worst_of(health) == Finding::INFO ? "ok" : word_for(worst_of(health));
}

Space space_of(const admin::pb::NodeUsage& node) {
    if (node.has_room())
        return {.size = node.size(), .usable = node.usable(), .used = node.used(), .room = node.room()};
    const std::uint64_t reserve = std::min(node.size() / 8, 128 * kMiB);
    return {.size = node.size(),
            .usable = node.size(),
            .used = node.used(),
            .room = node.size() - std::min(node.size(), node.used() + reserve)};
}

}  // namespace sheepfold::health

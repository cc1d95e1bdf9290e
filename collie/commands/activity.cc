#include "commands/activity.h"

#include <unistd.h>

#include <thread>

#include "commands/waiting.h"
#include "output/console.h"
#include "output/progress.h"
#include "output/table.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/settings.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Clock = wire::Deadline::clock;
using Seconds = std::chrono::duration<double>;

constexpr Parameter kWatch{Parameter::Kind::flag, "-w,--watch",
                           "Show rates, a line each second, until interrupted"};
constexpr Parameter kProgress{Parameter::Kind::flag, "-P,--progress",
                              "Follow it to its end, with the time left"};
constexpr Duration kRefresh = 1s;
constexpr unsigned kLinesPerHeader = 20;

struct Counter {
    const char* key;
    const char* title;
    std::uint64_t (pb::NodeUsage::*get)() const;
    bool is_size;
};

constexpr std::array kCounters{
    Counter{"reads", "Reads", &pb::NodeUsage::reads, false},
    Counter{"writes", "Writes", &pb::NodeUsage::writes, false},
    Counter{"bytes_read", "Read", &pb::NodeUsage::bytes_read, true},
    Counter{"bytes_written", "Written", &pb::NodeUsage::bytes_written, true},
    Counter{"recovery_bytes_received", "Recovered", &pb::NodeUsage::recovery_bytes_received, true},
    Counter{"objects_recovered", "Objects", &pb::NodeUsage::objects_recovered, false},
    Counter{"bad_blocks", "Bad", &pb::NodeUsage::bad_blocks, false},
    Counter{"mended_blocks", "Mended", &pb::NodeUsage::mended_blocks, false},
};

/// What has been counted since `before`, divided by `seconds`. The columns keep their width from line to
/// line.
Report counters_report(const pb::NodeUsage& node, const pb::NodeUsage& before, double seconds, bool raw) {
    Report report{
        .json = Json().set("address", node.address()).set("size", node.size()).set("used", node.used())};
    std::vector<std::string> cells;
    for (const Counter& counter : kCounters) {
        const std::uint64_t now = (node.*counter.get)();
        const std::uint64_t then = (before.*counter.get)();
        // A sheep that has restarted counts from zero.
        const auto value =
            static_cast<std::uint64_t>(static_cast<double>(now >= then ? now - then : now) / seconds);
        report.json->set(counter.key, value);
        const std::string cell = counter.is_size && !raw ? format_size(value) : std::to_string(value);
        cells.push_back(raw ? cell : fmt::format("{:>10}", cell));
    }
    report.text = joined(cells, " ") + '\n';
    return report;
}

std::string counters_header(std::string_view suffix) {
    std::vector<std::string> titles;
    titles.reserve(kCounters.size());
    for (const Counter& counter : kCounters) titles.push_back(fmt::format("{:>10}", counter.title));
    return fmt::format("{}  {}\n", joined(titles, " "), suffix);
}

Result<Report> stat(Session& session, const Arguments& arguments) {
    const bool raw = arguments.has(kRaw);
    auto before = session.ask<pb::NodeUsage>(wire::Method::node_stat);
    if (!before) return pass_on(before);
    if (!arguments.has(kWatch)) {
        Report report = counters_report(*before, {}, 1, raw);
        if (!raw) report.text.insert(0, counters_header("since " + before->address() + " started"));
        return report;
    }
    auto then = Clock::now();
    for (unsigned line = 0;; ++line) {
        std::this_thread::sleep_until(then + kRefresh);
        auto node = session.ask<pb::NodeUsage>(wire::Method::node_stat);
        if (!node) return pass_on(node);
        const auto now = Clock::now();
        const Seconds elapsed = now - std::exchange(then, now);
        Report report = counters_report(*node, std::exchange(*before, *node), elapsed.count(), raw);
        if (!raw && line % kLinesPerHeader == 0) report.text.insert(0, counters_header("a second"));
        if (auto shown = write_output(as_bytes(arguments.has(kJson) ? report.json->text() : report.text));
            !shown) {
            return pass_on(shown);
        }
    }
}

std::string progress_line(std::uint64_t done, std::uint64_t left, Seconds elapsed) {
    std::string line =
        fmt::format("{}  {} left", progress_bar(done, done + left), counted(left, "object", "objects"));
    if (done == 0 || left == 0) return line;
    const auto seconds =
        static_cast<std::uint64_t>(elapsed.count() * static_cast<double>(left) / static_cast<double>(done));
    return line + fmt::format(", about {}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

/// On a terminal the bar is redrawn in place.
Result<> follow_recovery(Session& session) {
    const bool terminal = isatty(STDERR_FILENO) != 0;
    const auto began = Clock::now();
    std::uint64_t most = 0;
    std::string shown;
    const auto ended = poll_until(wire::Deadline::max(), [&]() -> Result<Report> {
        const auto usage = session.ask<pb::Usage>(wire::Method::node_usage);
        if (!usage) return fail(Code::failed, "{}", usage.error().message);
        std::uint64_t left = 0;
        bool settled = true;
        for (const pb::NodeUsage& node : usage->nodes()) {
            if (node.out_of_space()) return fail(Code::full, "{}", out_of_space_warning(node));
            left += node.lacking_objects();
            settled &= node.error().empty() && node.pending() == 0;
        }
        most = std::max(most, left);
        const std::string line = progress_line(most - left, left, Clock::now() - began);
        if ((left > 0 || settled) && std::exchange(shown, line) != line)
            fmt::print(stderr, fmt::runtime(terminal ? "\r{}\033[K" : "{}\n"), line);
        if (!settled) return fail(Code::retry, "recovery is under way");
        return Report();
    });
    if (terminal) fmt::print(stderr, "\n");
    if (!ended) return pass_on(ended);
    return {};
}

Result<Report> recovery(Session& session, const Arguments& arguments) {
    const auto settings = session.ask<pb::Settings>(wire::Method::cluster_settings);
    if (!settings) return pass_on(settings);
    const bool enabled = std::ranges::none_of(settings->settings(), [](const auto& setting) {
        return setting.key() == kRecoveryEnabled.key && setting.value() == 0;
    });
    if (arguments.has(kProgress) && enabled) {
        if (const auto followed = follow_recovery(session); !followed) return pass_on(followed);
    }
    const auto usage = session.ask<pb::Usage>(wire::Method::node_usage);
    if (!usage) return pass_on(usage);

    Report report;
    if (!enabled)
        report.warnings.emplace_back("recovery is off; 'collie cluster recover enable' turns it on");
    Table table(
        arguments.has(kRaw),
        {{"Address"}, {"Objects left", kRight}, {"Fetched", kRight}, {"Received", kRight}, {"State"}});
    Json nodes = Json::array();
    for (const pb::NodeUsage& node : usage->nodes()) {
        const char* state = node.lacking_objects() == 0 ? "done" : "copying";
        if (node.lacking_objects() > 0 && !enabled) state = "off";
        if (node.out_of_space()) state = "full";
        if (!node.error().empty()) state = "unknown";
        if (node.out_of_space()) report.warnings.push_back(out_of_space_warning(node));
        table.add({node.address(), std::to_string(node.lacking_objects()),
                   std::to_string(node.objects_recovered()), table.size_cell(node.recovery_bytes_received()),
                   state});
        nodes.append(Json()
                         .set("address", node.address())
                         .set("objects_left", node.lacking_objects())
                         .set("objects_recovered", node.objects_recovered())
                         .set("recovery_bytes_received", node.recovery_bytes_received())
                         .set("state", state));
    }
    report.text = table.text();
    report.json = Json().set("enabled", enabled).set("nodes", nodes);
    return report;
}

}  // namespace

Command stat_command() {
    return {"stat", "Show what the copies on one node have served, received and mended", {&kWatch}, stat};
}

Command recovery_command() {
    return {"recovery", "Show how many objects each member has yet to fetch", {&kProgress}, recovery};
}

}  // namespace sheepfold::collie

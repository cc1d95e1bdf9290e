// Usage: group_probe CLUSTER ID
//
// Joins a group as sheep ID and prints a JSON line for each report, after joining, and after leaving. A line
// on standard input makes it leave; the end of the input makes it exit.

#include <fmt/format.h>

#include <array>
#include <cstdio>

#include "base/log.h"
#include "control/group/drivers.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/units.h"

namespace sheepfold::group {
namespace {

void say(std::string_view line) {
    fmt::print("{}\n", line);
    std::fflush(stdout);
}

/// Every field follows from the id, so a receiver can tell that all of them arrived. Nobody dials the
/// address.
Announcement announcement_of(std::uint64_t id) {
    static const Address distant = Address::resolve("192.0.2.1", 0).value();
    const auto port = static_cast<std::uint16_t>(id);
    return {.node = NodeId({.high = id, .low = ~id}),
            .start = StartId(id),
            .address = id == UINT16_MAX ? Address::loopback(port) : Address{.ip = distant.ip, .port = port},
            .started = WallTime(std::chrono::seconds(id))};
}

void print_report(const Presence& presence) {
    std::vector<std::uint64_t> present;
    for (const Announcement& sheep : presence.present) {
        INVARIANT(sheep == announcement_of(sheep.start.value));
        present.push_back(sheep.start.value);
    }
    std::vector<std::uint64_t> dead;
    dead.reserve(presence.dead.size());
    for (const StartId start : presence.dead) dead.push_back(start.value);
    say(fmt::format(R"({{"present": [{}], "dead": [{}]}})", fmt::join(present, ", "), fmt::join(dead, ", ")));
}

Task<> take_part(EventLoop& loop, Group& group, Announcement self, Result<>& outcome) {
    Group::Observer observer = print_report;
    outcome = co_await group.join(self, std::move(observer));
    if (!outcome) co_return;
    say(R"("joined")");
    std::array<char, 64> input{};
    while (true) {
        co_await loop.until_readable(STDIN_FILENO);
        if (read(STDIN_FILENO, input.data(), input.size()) <= 0) co_return;
        group.leave();
        say(R"("left")");
    }
}

Result<> run(std::string_view cluster, std::string_view id_text) {
    const auto choice = parse_choice(cluster);
    if (!choice) return pass_on(choice);
    const auto id = parse_number(id_text, 1, UINT16_MAX);
    if (!id) return pass_on(id);
    const auto loop = EventLoop::create();
    if (!loop) return pass_on(loop);
    const auto group = make_group(**loop, *choice);
    Result<> outcome;
    (*loop)->run(take_part(**loop, *group, announcement_of(*id), outcome));
    return outcome;
}

}  // namespace
}  // namespace sheepfold::group

int main(int argc, char** argv) {
    using namespace sheepfold;
    log::set_sink(log::Level::info,
                  [](log::Level, std::string_view text) { fmt::print(stderr, "{}\n", text); });
    const Result<> outcome =
        argc == 3 ? group::run(argv[1], argv[2]) : fail(Code::invalid, "usage: group_probe CLUSTER ID");
    if (!outcome) log::error("{}", outcome.error().message);
    return outcome ? 0 : 1;
}

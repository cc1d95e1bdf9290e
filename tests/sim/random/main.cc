#include <getopt.h>

#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "sheepfold/base/units.h"
#include "sim/random/trial.h"

namespace sheepfold::sim {
namespace {

constexpr int kUsageError = 64;
/// A run takes a fraction of a second, unless code in it never ends. This is CPU time, so load is no matter.
constexpr itimerval kTimeForARun{.it_value = {.tv_sec = 120}};

/// By theme.
constexpr std::array kFlags{"", " --controls", " --codes"};

struct Options {
    std::uint64_t seed = 1;
    std::uint64_t runs = 1;
    bool trace = false;
    Theme theme = Theme::data;
};

Result<Options> parse_options(int count, char** arguments) {
    static constexpr std::array<option, 6> kOptions{{{"seed", required_argument, nullptr, 's'},
                                                     {"runs", required_argument, nullptr, 'r'},
                                                     {"trace", no_argument, nullptr, 't'},
                                                     {"controls", no_argument, nullptr, 'c'},
                                                     {"codes", no_argument, nullptr, 'e'},
                                                     {}}};
    const auto usage = [] {
        return fail(Code::invalid, "usage: simulate [--seed N] [--runs N] [--controls | --codes] [--trace]");
    };
    Options options;
    for (int letter = 0; (letter = getopt_long(count, arguments, "", kOptions.data(), nullptr)) != -1;) {
        if (letter == '?') return usage();
        if (letter == 't') options.trace = true;
        if (letter == 'c') options.theme = Theme::controls;
        if (letter == 'e') options.theme = Theme::codes;
        if (optarg == nullptr) continue;
        const auto number = parse_number(optarg, letter == 's' ? 0 : 1, INT64_MAX);
        if (!number)
            return fail(Code::invalid, "--{}: {}", letter == 's' ? "seed" : "runs", number.error().message);
        (letter == 's' ? options.seed : options.runs) = *number;
    }
    if (optind < count) return usage();
    return options;
}

std::string replay_advice;

void advise_and_die(int signal) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, replay_advice.data(), replay_advice.size());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

int simulate(const Options& options) {
    for (const int signal : {SIGABRT, SIGSEGV, SIGVTALRM}) std::signal(signal, advise_and_die);
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    World::Tracer tracer;
    if (options.trace) tracer = [](std::string_view line) { fmt::print("{}\n", line); };

    Tally total;
    std::uint64_t failures = 0;
    for (std::uint64_t seed = options.seed; seed < options.seed + options.runs; ++seed) {
        replay_advice = fmt::format("  replay: scripts/simulate --seed {}{} --trace\n", seed,
                                    kFlags.at(std::to_underlying(options.theme)));
        // A trace may wait for its reader for as long as that takes.
        if (!options.trace) setitimer(ITIMER_VIRTUAL, &kTimeForARun, nullptr);
        const Result<Tally> tally = run_trial(Seed(seed), tracer, options.theme);
        if (!tally) {
            fmt::print("seed {} fails: {}\n{}", seed, tally.error().message, replay_advice);
            ++failures;
            continue;
        }
        total = {total.time + tally->time, total.epochs + tally->epochs, total.calls + tally->calls,
                 total.unreadable + tally->unreadable};
    }
    fmt::print(
        "{} of {} runs pass, with {} simulated seconds, {} epochs and {} client calls, {} of them on lost "
        "blocks\n",
        options.runs - failures, options.runs, total.time / 1s, total.epochs, total.calls, total.unreadable);
    return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace sheepfold::sim

int main(int count, char** arguments) {
    const auto options = sheepfold::sim::parse_options(count, arguments);
    if (options) return sheepfold::sim::simulate(*options);
    fmt::print(stderr, "simulate: {}\n", options.error().message);
    return sheepfold::sim::kUsageError;
}

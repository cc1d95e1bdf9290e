#include <sysexits.h>

#include <cstdio>
#include <cstdlib>

#include "host/daemon.h"
#include "host/process.h"

namespace sheepfold::host {
namespace {

/// Returns only if the process could not be set up. Each step must precede the first thread.
Error launch(Options options) {
    if (const auto prepared = prepare_process(); !prepared) return prepared.error();
    const auto seats =
        share_out_descriptors(claim_descriptors(), options.disks.size(), options.nvme.has_value());
    if (!seats) return seats.error();
    std::optional<Background> background;
    if (!options.foreground) {
        auto entered = Background::enter();
        if (!entered) return entered.error();
        background = std::move(*entered);
    }
    auto stop_signals = catch_stop_signals();
    if (!stop_signals) return stop_signals.error();
    const auto loop = EventLoop::create();
    if (!loop) return loop.error();
    run(**loop, std::move(options), *seats, std::move(*stop_signals), std::move(background));
}

}  // namespace
}  // namespace sheepfold::host

int main(int argc, char** argv) {
    using namespace sheepfold::host;
    auto invocation = parse_command_line({argv + 1, argv + argc});
    if (!invocation) {
        complain(invocation.error().message + "\nTry 'sheep --help'.");
        return EX_USAGE;
    }
    if (const auto* printout = std::get_if<Printout>(&*invocation)) {
        std::fputs(printout->text.c_str(), stdout);
        return EXIT_SUCCESS;
    }
    complain(launch(std::get<Options>(std::move(*invocation))).message);
    return EXIT_FAILURE;
}

#include "host/background.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <tuple>

#include "host/process.h"

namespace sheepfold::host {
namespace {

[[noreturn]] void await_start(pid_t child, const Descriptor& from_child) {
    char started = 0;
    if (TEMP_FAILURE_RETRY(::read(from_child.get(), &started, 1)) == 1) std::_Exit(EXIT_SUCCESS);
    int status = 0;
    if (waitpid(child, &status, 0) == child && WIFSIGNALED(status)) {
        complain(fmt::format("killed by signal {} while starting", WTERMSIG(status)));
    }
    std::_Exit(EXIT_FAILURE);
}

}  // namespace

Result<Background> Background::enter() {
    // An inherited pipe that stayed open would keep its reader waiting for as long as the sheep runs.
    close_range(STDERR_FILENO + 1, UINT_MAX, 0);
    Descriptor null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    std::array<int, 2> ends{};
    if (!null || chdir("/") != 0 || pipe2(ends.data(), O_CLOEXEC) != 0) {
        return fail_errno(errno, "cannot go to the background");
    }
    const Descriptor from_child(ends[0]);
    Descriptor to_parent(ends[1]);

    const pid_t child = fork();
    if (child < 0) return fail_errno(errno, "cannot go to the background");
    if (child == 0) return Background(std::move(to_parent), std::move(null));
    to_parent = Descriptor();
    await_start(child, from_child);
}

void Background::detach() {
    setsid();
    dup2(null_.get(), STDIN_FILENO);
    dup2(null_.get(), STDOUT_FILENO);
    // This fails only if the parent is gone, and then nobody waits.
    std::ignore = ::write(parent_.get(), "", 1);
    parent_ = Descriptor();
}

}  // namespace sheepfold::host

#include "host/process.h"

#include <fcntl.h>
#include <sys/signalfd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

namespace sheepfold::host {

void complain(std::string_view message) {
    // fmt::print would throw if stderr is closed or full.
    std::fputs(fmt::format("sheep: {}\n", message).c_str(), stderr);
}

Result<> prepare_process() {
    // A file of the store that took the number of stderr would get messages written over it.
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (fcntl(stream, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) < 0) {
            return fail_errno(errno, "cannot open /dev/null");
        }
    }
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGHUP, SIG_IGN);
    // A write past the limit on file size then fails like any other, with its reason.
    std::signal(SIGXFSZ, SIG_IGN);
    return {};
}

Result<Descriptor> catch_stop_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    Descriptor descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
    if (!descriptor) return fail_errno(errno, "cannot watch for signals");
    return descriptor;
}

}  // namespace sheepfold::host

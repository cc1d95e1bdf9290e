#include "host/process.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace sheepfold::host {

bool stderr_is_journal() {
    // The variable is inherited even where stderr is not, so it must name this very stream.
    const char* stream = std::getenv("JOURNAL_STREAM");  // NOLINT(concurrency-mt-unsafe): none sets it.
    struct stat status{};
    return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
           fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

void write_to_journal(std::string_view priority, std::string_view message) {
    std::string lines(priority);
    for (const char character : message) {
        lines += character;
        if (character == '\n') lines += priority;
    }
    lines += '\n';
    std::fputs(lines.c_str(), stderr);
}

void complain(std::string_view message) {
    if (stderr_is_journal()) {
        write_to_journal(SD_ERR, message);
        return;
    }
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

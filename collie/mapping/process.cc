#include "mapping/process.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <syslog.h>
#include <systemd/sd-daemon.h>

#include <cerrno>
#include <csignal>

#include "mapping/files.h"
#include "mapping/mapper.h"
#include "output/console.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie::mapping {
namespace {

/// The caller may be waiting for the end of a pipe, or have passed on a lock. Our own descriptors are those
/// that close on exec.
void let_go_of_caller() {
    ::setsid();
    [[maybe_unused]] const int moved = ::chdir("/");
    const Descriptor nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(nothing.get(), stream);
    for (const std::filesystem::path& entry : entries_of("/proc/self/fd")) {
        const auto number = parse_number(entry.filename().native(), STDERR_FILENO + 1, INT32_MAX);
        if (number && ::fcntl(static_cast<int>(*number), F_GETFD) == 0) ::close(static_cast<int>(*number));
    }
}

}  // namespace

Result<> start_background_mapper(Driver& driver, Attachment& attachment) {
    const pid_t child = ::fork();
    if (child < 0) return fail_errno(errno, "cannot start a mapper for " + attachment.mapping.device.path());
    if (child > 0) {
        note_mapper(attachment.seat, child);
        return {};
    }
    let_go_of_caller();
    ::openlog("sheepfold-map", LOG_PID, LOG_DAEMON);
    Mapper mapper(driver, attachment.mapping, std::move(attachment.connection),
                  [](const std::string& line) { ::syslog(LOG_NOTICE, "%s", line.c_str()); });
    mapper.run(std::move(attachment.seat), Descriptor());
    ::_exit(0);
}

Result<> run_foreground_mapper(Driver& driver, Attachment& attachment,
                               const std::function<void()>& on_ready) {
    sigset_t signals;
    ::sigemptyset(&signals);
    for (const int number : {SIGTERM, SIGINT}) ::sigaddset(&signals, number);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    const Descriptor stop(::signalfd(-1, &signals, SFD_CLOEXEC));
    if (!stop) return fail_errno(errno, "cannot watch for signals");
    // The reader of the log may go first.
    std::signal(SIGPIPE, SIG_IGN);
    if (attachment.seat) note_mapper(attachment.seat, ::getpid());
    on_ready();
    sd_notify(0, "READY=1");

    Mapper mapper(driver, attachment.mapping, std::move(attachment.connection), complain);
    mapper.run(std::move(attachment.seat), stop);
    return attachment.mapping.is_current() ? detach(driver, attachment.mapping, false) : Result<>();
}

}  // namespace sheepfold::collie::mapping

#include "control/group/process_watch.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <fstream>

#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::group {
namespace {

/// A sheep stays watched after Corosync has dropped it, so there can be more than a group holds.
constexpr std::size_t kMaxWatched = std::size_t{2} * kMaxNodes;

bool has_ended(const Descriptor& process) {
    pollfd query{.fd = process.get(), .events = POLLIN};
    return !process || (poll(&query, 1, 0) == 1 && (query.revents & POLLIN) != 0);
}

}  // namespace

ProcessName own_process_name() {
    ProcessName name{.pid = static_cast<std::uint32_t>(getpid())};
    std::string boot;
    struct stat space{};
    if (std::ifstream("/proc/sys/kernel/random/boot_id") >> boot && stat("/proc/self/ns/pid", &space) == 0) {
        name.pid_space = hash_bytes(boot + encode_fields(space.st_dev, space.st_ino));
    }
    return name;
}

void ProcessWatch::add(const Greeting& sheep, Wakeups& wakeups) {
    if (self_.pid_space == 0 || sheep.process.pid_space != self_.pid_space || sheep.process == self_) return;
    if (watched_.contains(sheep.announcement.start) || watched_.size() == kMaxWatched) return;
    Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, sheep.process.pid, 0)));
    if (process ? wakeups.add(process).has_value() : errno == ESRCH) {
        watched_.emplace(sheep.announcement.start, std::move(process));
    }
}

std::vector<StartId> ProcessWatch::take_dead() {
    std::vector<StartId> dead;
    for (const auto& [start, process] : watched_) {
        if (has_ended(process)) dead.push_back(start);
    }
    for (const StartId start : dead) watched_.erase(start);
    return dead;
}

}  // namespace sheepfold::group

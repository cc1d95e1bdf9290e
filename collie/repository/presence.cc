#include "repository/presence.h"

#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <fstream>
#include <map>
#include <sstream>

#include "repository/layout.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"

namespace sheepfold::repository {
namespace {

constexpr Duration kBeatInterval = 1s;
constexpr Duration kWatchInterval = 500ms;
constexpr int kWatches = 10;
constexpr std::size_t kMostBeatBytes = 256;
constexpr std::size_t kMostWatched = 1024;

/// The same for all processes whose ids mean the same.
std::uint64_t process_space() {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    struct stat space{};
    if (boot.empty() || ::stat("/proc/self/ns/pid", &space) != 0) return draw_number();
    return hash_bytes(boot, space.st_ino);
}

bool has_ended(const std::string& beat) {
    std::istringstream words(beat);
    std::uint64_t space = 0;
    pid_t process = 0;
    if (!(words >> space >> process) || process <= 0) return true;
    return space == process_space() && ::kill(process, 0) != 0 && errno == ESRCH;
}

/// Empty if it is gone, or no such file.
Result<std::string> read_beat(Store& store, const std::string& name) {
    auto beat = store.get(name, kMostBeatBytes);
    return beat || (beat.error().code != Code::missing && beat.error().code != Code::corrupt) ? beat
                                                                                              : std::string();
}

}  // namespace

Presence::Presence(Store& store) : store_(store), name_(numbered(kRunningFolder, draw_number())) {
    beat();
    thread_ = std::jthread([this](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        while (!stopped.wait_for(lock, stop, kBeatInterval, [&stop] { return stop.stop_requested(); }))
            beat();
    });
}

Presence::~Presence() {
    thread_ = {};
    (void)store_.remove(name_);
}

void Presence::beat() {
    const Buffer text =
        Buffer::copy_of(as_bytes(fmt::format("{} {} {}\n", process_space(), ::getpid(), ++beats_)));
    (void)store_.put(name_, {&text, 1}, Store::Mode::fleeting);
}

Result<bool> is_another_at_work(Store& store, const std::optional<Presence>& own) {
    std::map<std::string, std::string> watched;
    const auto listed =
        store.list(kRunningFolder, [&](const std::string& name, std::uint64_t /*bytes*/) -> Result<> {
            if (!number_in(name, kRunningFolder) || watched.size() == kMostWatched ||
                (own && own->name() == name))
                return {};
            const auto beat = read_beat(store, name);
            if (!beat) return pass_on(beat);
            if (has_ended(*beat)) return store.remove(name);
            watched.emplace(name, *beat);
            return {};
        });
    if (!listed) return pass_on(listed);
    for (int watch = 0; watch < kWatches && !watched.empty(); ++watch) {
        std::this_thread::sleep_for(kWatchInterval);
        for (auto entry = watched.begin(); entry != watched.end();) {
            const auto beat = read_beat(store, entry->first);
            if (!beat) return pass_on(beat);
            if (!beat->empty() && *beat != entry->second) return true;
            entry = beat->empty() ? watched.erase(entry) : std::next(entry);
        }
    }
    for (const auto& [name, beat] : watched) {
        if (auto removed = store.remove(name); !removed) return pass_on(removed);
    }
    return false;
}

}  // namespace sheepfold::repository

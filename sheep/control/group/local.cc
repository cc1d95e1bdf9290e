#include "control/group/local.h"

#include <sys/inotify.h>

#include <array>
#include <cerrno>
#include <map>
#include <optional>

#include "base/log.h"
#include "control/group/announcement.h"
#include "control/group/local_directory.h"
#include "control/group/reporter.h"
#include "control/group/wakeups.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/base/units.h"

namespace sheepfold::group {
namespace {

/// For what inotify cannot tell, such as the death of a sheep whose directory was removed.
constexpr Duration kRescanInterval = 1s;
/// A process that ends loses its lock first, and then closes its file.
constexpr std::uint32_t kEvents = IN_CLOSE_WRITE | IN_MOVE | IN_DELETE | IN_MOVE_SELF | IN_DELETE_SELF;

std::unexpected<Error> cannot_watch(int number) {
    return fail_errno(number,
                      "cannot watch the group directory (check the sysctls fs.inotify.max_user_instances and "
                      "fs.inotify.max_user_watches)");
}

class LocalGroup final : public Group, public std::enable_shared_from_this<LocalGroup> {
public:
    LocalGroup(EventLoop& loop, std::string path, LocalDirectory::Access access, std::optional<Key> key)
        : loop_(loop), path_(std::move(path)), access_(access), key_(std::move(key)) {}

    Task<Result<>> join(Announcement self, Observer observer) override {
        INVARIANT(!wakeups_);
        own_name_ = LocalDirectory::file_name(self.start);
        self_ = self;
        reporter_ = Reporter(self, std::move(observer));
        if (auto entered = enter(); !entered) {
            leave();
            co_return entered;
        }
        report();
        spawn(watch(shared_from_this()));
        co_return Result<>();
    }

    void leave() override {
        left_ = true;
        if (own_file_ && directory_) directory_->remove(own_name_);
        own_file_ = {};
        if (wakeups_) wakeups_->ring();
    }

    void use_keys(const Key& own, const std::optional<Key>& other) override {
        outdated_ |= key_ != own;
        key_ = own;
        other_key_ = other;
        std::erase_if(peers_, [](const auto& entry) { return !entry.second.greeting; });
        if (wakeups_) wakeups_->ring();
    }

private:
    struct Peer {
        /// Kept open, because the lock outlives the name.
        Descriptor file;
        Result<Greeting> greeting;
    };

    Result<> enter() {
        auto wakeups = Wakeups::create();
        if (!wakeups) return pass_on(wakeups);
        wakeups_ = *wakeups;
        inotify_ = Descriptor(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
        if (!inotify_) return cannot_watch(errno);
        if (auto added = wakeups_->add(inotify_); !added) return added;
        if (auto scanned = scan(); !scanned) return scanned;

        for (const auto& [name, peer] : peers_) {
            if (!peer.greeting && peer.greeting.error().code == Code::invalid) {
                return fail(Code::failed, "cannot join the sheep of {}: {}", describe(name),
                            peer.greeting.error().message);
            }
        }
        if (peers_.size() >= kMaxNodes) {
            return fail(Code::failed, "the group in {} is full: it can hold {} sheep", quoted_text(path_),
                        kMaxNodes);
        }
        return {};
    }

    static Task<> watch(std::shared_ptr<LocalGroup> group) {
        while (!group->left_) {
            co_await group->wakeups_->wait(group->loop_, now() + kRescanInterval);
            if (!group->left_) group->refresh();
        }
    }

    void refresh() {
        // The events only say that it is worth looking.
        std::array<char, 16 * kKiB> events{};
        while (read(inotify_.get(), events.data(), events.size()) > 0) {
        }
        drop_departed();
        // A failed attempt to publish causes events itself, so the next one waits.
        if (now() >= scan_not_before_) {
            const Result<> scanned = scan();
            const std::string trouble = scanned ? "" : scanned.error().message;
            if (!scanned) scan_not_before_ = now() + kRescanInterval;
            if (!scanned && trouble != trouble_) log::warning("{}", trouble);
            trouble_ = trouble;
        }
        report();
    }

    void drop_departed() {
        std::erase_if(peers_, [this](const auto& entry) {
            const Peer& peer = entry.second;
            const FileState state = state_of(peer.file);
            if (state == FileState::released && peer.greeting)
                dead_.push_back(peer.greeting->announcement.start);
            return state != FileState::held;
        });
    }

    /// Publishing comes before listing, so of two sheep that join at once, at least one sees the other.
    Result<> scan() {
        // Opened anew each time: a cleaner of temporary files may have removed the directory.
        auto directory = LocalDirectory::open(path_, access_);
        if (!directory) return pass_on(directory);
        directory_ = std::move(*directory);
        if (auto watched = watch_directory(); !watched) return watched;
        if (auto published = keep_published(*directory_); !published) return published;

        const auto names = directory_->list();
        if (!names) return pass_on(names);
        Result<> outcome;
        for (const std::string& name : *names) {
            if (name == own_name_ || peers_.contains(name) || directory_->leads_to(name, own_file_)) continue;
            if (auto met = meet(*directory_, name); !met) outcome = met;
        }
        return outcome;
    }

    Result<> watch_directory() {
        const int watch = inotify_add_watch(inotify_.get(), path_.c_str(), kEvents);
        if (watch < 0) return cannot_watch(errno);
        if (watch_ >= 0 && watch_ != watch) inotify_rm_watch(inotify_.get(), watch_);
        watch_ = watch;
        return {};
    }

    Result<> keep_published(const LocalDirectory& directory) {
        const bool vanished = !directory.leads_to(own_name_, own_file_);
        if (!vanished && !outdated_) return {};
        auto file = directory.publish(own_name_, encode({.announcement = self_}, key_));
        if (!file) return pass_on(file);
        outdated_ = false;
        // In this order, a peer that finds the old file retired also finds the new one.
        if (Descriptor old = std::exchange(own_file_, std::move(*file))) {
            retire(std::move(old));
            if (vanished) log::info("put back {}, which had vanished", describe(own_name_));
        }
        return {};
    }

    Result<> meet(const LocalDirectory& directory, const std::string& name) {
        auto file = directory.open_file(name);
        if (!file) return file.error().code == Code::missing ? Result<>() : pass_on(file);
        auto greeting = decode_greeting(contents_of(*file), key_, other_key_);
        // We never saw this one held, so it proves nothing: it may be a copy of a living sheep's file.
        if (state_of(*file) != FileState::held) {
            if (directory.leads_to(name, *file)) directory.remove(name);
            return {};
        }
        if (!greeting) log::warning("ignoring {}: {}", describe(name), greeting.error().message);
        if (peers_.size() < kMaxNodes) peers_.emplace(name, Peer{std::move(*file), std::move(greeting)});
        return {};
    }

    void report() {
        std::vector<Announcement> seen;
        for (const auto& [name, peer] : peers_) {
            if (peer.greeting) seen.push_back(peer.greeting->announcement);
        }
        reporter_.report(std::move(seen), std::exchange(dead_, {}));
    }

    [[nodiscard]] std::string describe(const std::string& name) const {
        return quoted_text(path_ + "/" + name);
    }

    EventLoop& loop_;
    std::string path_;
    LocalDirectory::Access access_;
    std::optional<Key> key_;
    std::optional<Key> other_key_;
    std::shared_ptr<Wakeups> wakeups_;
    Descriptor inotify_;
    int watch_ = -1;
    std::optional<LocalDirectory> directory_;
    Instant scan_not_before_;
    std::string trouble_;

    std::string own_name_;
    Announcement self_;
    /// Its file is signed with an earlier key.
    bool outdated_ = false;
    Descriptor own_file_;
    bool left_ = false;

    std::map<std::string, Peer> peers_;
    std::vector<StartId> dead_;
    Reporter reporter_;
};

}  // namespace

std::shared_ptr<Group> make_local_group(EventLoop& loop, const std::string& directory,
                                        const std::optional<Key>& key) {
    if (!directory.empty()) {
        return std::make_shared<LocalGroup>(loop, directory, LocalDirectory::Access::as_found, key);
    }
    return std::make_shared<LocalGroup>(loop, fmt::format("/tmp/sheepfold-{}", geteuid()),
                                        LocalDirectory::Access::owner_only, key);
}

}  // namespace sheepfold::group

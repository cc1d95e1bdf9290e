#include "control/group/corosync.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/log.h"
#include "control/group/announcement.h"
#include "control/group/cpg_link.h"
#include "control/group/process_watch.h"
#include "control/group/reporter.h"
#include "control/group/wakeups.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/units.h"

namespace sheepfold::group {
namespace {

/// Covers a Corosync that is just starting, or is dropping a host under the recommended settings.
constexpr auto kJoinPatience = 5s;
/// How long the first report of a connection waits for announcements. A stopped sheep never sends its own.
constexpr Duration kAnnouncementPatience = 1s;

bool has_all_announcements(const CpgView& view) {
    return std::ranges::all_of(view.members, [](const auto& member) { return member.second.has_value(); });
}

std::string describe(CpgMember member) {
    return fmt::format("process {} on Corosync node {}", member.pid, member.host);
}

class CorosyncGroup final : public Group, public std::enable_shared_from_this<CorosyncGroup> {
public:
    CorosyncGroup(EventLoop& loop, std::string name, std::optional<Key> key)
        : loop_(loop), name_(std::move(name)), key_(std::move(key)) {}

    Task<Result<>> join(Announcement self, Observer observer) override {
        INVARIANT(!wakeups_);
        const auto group = shared_from_this();
        self_ = self;
        reporter_ = Reporter(self, std::move(observer));
        Result<> joined = start_link();
        if (joined) joined = co_await first_view();
        if (!joined) {
            leave();
            co_return fail(joined.error().code, "cannot join the Corosync group {}: {}", quoted_text(name_),
                           joined.error().message);
        }
        report();
        spawn(watch(group));
        co_return joined;
    }

    void leave() override {
        link_.reset();
        if (wakeups_) wakeups_->ring();
    }

    void use_keys(const Key& own, const std::optional<Key>& other) override {
        key_ = own;
        other_key_ = other;
        if (!link_) return;
        link_->announce(own_greeting());
        wakeups_->ring();
    }

private:
    [[nodiscard]] std::string own_greeting() const {
        return encode({.announcement = self_, .process = own_process_name()}, key_);
    }

    Result<> start_link() {
        auto wakeups = Wakeups::create();
        if (!wakeups) return pass_on(wakeups);
        wakeups_ = *wakeups;
        auto link = CpgLink::start(name_, own_greeting(), [wakeups = wakeups_] { wakeups->ring(); });
        if (!link) return pass_on(link);
        link_ = std::move(*link);
        return {};
    }

    Task<Result<>> first_view() {
        const Instant deadline = now() + kJoinPatience;
        while (true) {
            co_await wakeups_->wait(loop_, settles_at_.value_or(deadline));
            if (!link_) co_return fail(Code::closed, "this sheep is leaving");
            const CpgView view = link_->view();
            if (is_settled(view)) co_return adopt(view);
            if (!view.members.empty()) continue;
            if (view.trouble && (view.trouble->code != Code::unavailable || now() >= deadline)) {
                co_return std::unexpected(*view.trouble);
            }
            if (now() >= deadline) {
                co_return fail(
                    Code::unavailable,
                    "Corosync has not answered in {} seconds; check it with 'corosync-cfgtool -s', "
                    "and restart it if it hangs",
                    kJoinPatience.count());
            }
        }
    }

    static Task<> watch(std::shared_ptr<CorosyncGroup> group) {
        while (group->link_) {
            co_await group->wakeups_->wait(group->loop_, group->settles_at_);
            if (group->link_) group->refresh();
        }
    }

    void refresh() {
        const CpgView view = link_->view();
        log_trouble(view);
        // Otherwise the last report stands: losing Corosync says nothing about the other sheep. Strangers are
        // only logged from now on, since it is for the newcomer to give way.
        if (is_settled(view)) std::ignore = adopt(view);
        report();
    }

    void log_trouble(const CpgView& view) {
        const std::string trouble = view.trouble ? view.trouble->message : "";
        if (trouble == trouble_) return;
        trouble_ = trouble;
        if (view.trouble) {
            log::warning("out of the Corosync group, and trying to get back in: {}", trouble);
        } else {
            log::info("back in the Corosync group");
        }
    }

    /// Whether the view is worth reporting. If it will be in time, `settles_at_` says when.
    bool is_settled(const CpgView& view) {
        if (view.members.empty()) {
            settles_at_.reset();
            return false;
        }
        if (std::exchange(connection_, view.connection) != view.connection) {
            settles_at_ = now() + kAnnouncementPatience;
        }
        if (settles_at_ && (has_all_announcements(view) || now() >= *settles_at_)) settles_at_.reset();
        return !settles_at_;
    }

    [[nodiscard]] Result<Greeting> understand(std::string_view bytes, bool on_this_host) const {
        auto greeting = decode_greeting(bytes, key_, other_key_);
        if (!greeting || on_this_host) return greeting;
        const Address& address = greeting->announcement.address;
        if (!address.is_loopback() && !self_.address.is_loopback()) return greeting;
        return fail(
            Code::invalid,
            "it is at {} on another host and this sheep is at {}, so one cannot reach the other; give "
            "each sheep its host's address with -y (--myaddr)",
            to_string(address), to_string(self_.address));
    }

    /// Takes in whoever can be understood. Fails if a member is a sheep that this one cannot work with.
    Result<> adopt(const CpgView& view) {
        Result<> outcome;
        const std::set<CpgMember> logged = std::exchange(strangers_, {});
        members_.clear();
        for (const auto& [member, bytes] : view.members) {
            if (!bytes) continue;
            const bool on_this_host = member.host == view.own_host;
            if (const auto greeting = understand(*bytes, on_this_host)) {
                members_.push_back(greeting->announcement);
                if (on_this_host && !buried_.contains(greeting->announcement.start)) {
                    neighbours_.add(*greeting, *wakeups_);
                }
            } else {
                const std::string complaint =
                    fmt::format("{}: {}", describe(member), greeting.error().message);
                strangers_.insert(member);
                if (!logged.contains(member)) log::warning("ignoring {}", complaint);
                if (greeting.error().code == Code::invalid) outcome = fail(Code::failed, "{}", complaint);
            }
        }
        return outcome;
    }

    void report() {
        std::erase_if(buried_, [this](StartId start) {
            return std::ranges::count(members_, start, &Announcement::start) == 0;
        });
        std::vector<StartId> dead = neighbours_.take_dead();
        buried_.insert(dead.begin(), dead.end());
        std::vector<Announcement> living = members_;
        std::erase_if(living, [this](const Announcement& sheep) { return buried_.contains(sheep.start); });
        reporter_.report(std::move(living), std::move(dead));
    }

    EventLoop& loop_;
    std::string name_;
    std::optional<Key> key_;
    std::optional<Key> other_key_;
    Announcement self_;
    std::shared_ptr<Wakeups> wakeups_;
    /// Null once this sheep has left.
    std::unique_ptr<CpgLink> link_;
    std::uint64_t connection_ = 0;
    std::optional<Instant> settles_at_;
    std::string trouble_;

    /// As of the last settled view.
    std::vector<Announcement> members_;
    /// Members that cannot be understood or reached.
    std::set<CpgMember> strangers_;
    ProcessWatch neighbours_;
    /// Proven dead, though Corosync may list them still.
    std::set<StartId> buried_;
    Reporter reporter_;
};

}  // namespace

std::shared_ptr<Group> make_corosync_group(EventLoop& loop, const std::string& name,
                                           const std::optional<Key>& key) {
    return std::make_shared<CorosyncGroup>(loop, name.empty() ? "sheepfold" : name, key);
}

}  // namespace sheepfold::group

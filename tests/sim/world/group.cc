#include "sim/world/group.h"

#include "sheepfold/async/sync.h"

namespace sheepfold::sim {

class GroupService::Driver final : public group::Group {
public:
    Driver(GroupService& service, Host& host) : service_(service), host_(host) {}
    ~Driver() override { depart(); }

    Task<Result<>> join(group::Announcement self, Observer observer) override {
        self_ = self;
        observer_ = std::move(observer);
        joined_ = true;
        service_.members_[self.start] = this;
        service_.review();
        co_await sleep_for(draw_delay());
        report();
        spawn(report_changes());
        co_return {};
    }

    void leave() override { depart(); }

    void look_again() {
        stale_ = true;
        changed_.notify_all();
        host_.poke();
    }

private:
    Duration draw_delay() { return service_.delay.draw(host_.world().dice()); }

    void depart() {
        if (!std::exchange(joined_, false)) return;
        service_.members_.erase(self_.start);
        for (const auto& [start, member] : service_.members_) {
            if (service_.proves_death && service_.sees(member->host_, host_)) {
                member->dead_.push_back(self_.start);
            }
        }
        service_.review();
    }

    Task<> report_changes() {
        while (joined_) {
            while (!stale_) co_await changed_.wait();
            co_await sleep_for(draw_delay());
            if (joined_) report();
        }
    }

    void report() {
        stale_ = false;
        group::Presence presence{.dead = std::exchange(dead_, {})};
        for (const auto& [start, member] : service_.members_) {
            if (service_.sees(host_, member->host_)) presence.present.push_back(member->self_);
        }
        if (presence.present == reported_ && presence.dead.empty()) return;
        reported_ = presence.present;
        observer_(presence);
    }

    GroupService& service_;
    Host& host_;
    group::Announcement self_;
    Observer observer_;
    bool joined_ = false;
    bool stale_ = false;
    Condition changed_;
    std::vector<group::Announcement> reported_;
    std::vector<StartId> dead_;
};

std::unique_ptr<group::Group> GroupService::driver(Host& host) {
    return std::make_unique<Driver>(*this, host);
}

void GroupService::set_hidden(const Host& host, bool hidden) {
    if (hidden) {
        hidden_.insert(&host);
    } else {
        hidden_.erase(&host);
    }
    review();
}

void GroupService::review() {
    for (const auto& [start, member] : members_) member->look_again();
}

bool GroupService::sees(const Host& observer, const Host& other) const {
    if (&observer == &other) return true;
    return !hidden_.contains(&observer) && !hidden_.contains(&other) && fabric_.carries(observer, other) &&
           fabric_.carries(other, observer);
}

}  // namespace sheepfold::sim

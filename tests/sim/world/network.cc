#include "sim/world/network.h"

#include "sim/world/connection.h"

namespace sheepfold::sim {
namespace {

constexpr Duration kConnectTimeout = 3s;
constexpr Duration kSynInterval = 1s;
constexpr std::size_t kSmallPacketBytes = 1460;

}  // namespace

class SimListener final : public Listener {
public:
    SimListener(Fabric& fabric, Host& host, Address address)
        : fabric_(fabric), host_(host), address_(address) {
        fabric_.listeners_[address_] = this;
        fabric_.residents_[address_] = &host;
    }
    ~SimListener() override { close(); }

    Task<Result<std::unique_ptr<Stream>>> accept() override {
        while (backlog_.empty() && !closed_) co_await changed_.wait();
        if (closed_) co_return fail(Code::closed, "the listener was shut down");
        std::unique_ptr<Stream> stream = std::move(backlog_.front());
        backlog_.pop_front();
        co_return stream;
    }

    void shut_down() override { close(); }

    std::unique_ptr<Stream> take_call(Host& caller) {
        const auto connection = std::make_shared<Connection>(fabric_, caller, host_);
        fabric_.connections_.push_back(connection);
        backlog_.push_back(connection->stream(1));
        changed_.notify_all();
        host_.poke();
        return connection->stream(0);
    }

private:
    void close() {
        if (std::exchange(closed_, true)) return;
        fabric_.listeners_.erase(address_);
        backlog_.clear();
        changed_.notify_all();
    }

    Fabric& fabric_;
    Host& host_;
    Address address_;
    bool closed_ = false;
    std::deque<std::unique_ptr<Stream>> backlog_;
    Condition changed_;
};

void Fabric::set_tap(Tap tap) {
    tap_ = tap ? std::make_shared<Tap>(std::move(tap)) : nullptr;
    retry_deliveries();
}

void Fabric::heal() {
    cuts_.clear();
    narrow_.clear();
    retry_deliveries();
}

bool Fabric::carries(const Host& from, const Host& to) const {
    return !cuts_.contains({&from, &to}) && !powered_off_.contains(&to);
}

bool Fabric::fits(const Host& from, const Host& to, std::size_t bytes) const {
    return bytes <= kSmallPacketBytes || !narrow_.contains({&from, &to});
}

void Fabric::reset_connections(const Host& one, const Host& other) {
    for (const auto& connection : connections()) {
        if (connection->joins(one, other)) connection->reset();
    }
}

void Fabric::power_off(const Host& host) {
    powered_off_.insert(&host);
    for (const auto& connection : connections()) connection->lose_power(host);
}

void Fabric::power_on(const Host& host) {
    if (powered_off_.erase(&host) > 0) retry_deliveries();
}

std::vector<std::shared_ptr<Connection>> Fabric::connections() {
    std::erase_if(connections_, [](const auto& connection) { return connection.expired(); });
    return {connections_.begin(), connections_.end()};
}

void Fabric::retry_deliveries() {
    for (const auto& connection : connections()) connection->retry_deliveries();
}

Task<Result<std::unique_ptr<Listener>>> SimNetwork::listen(Address address) {
    if (fabric_.listeners_.contains(address)) {
        co_return fail(Code::failed, "cannot listen on {}: Address already in use", to_string(address));
    }
    co_return std::make_unique<SimListener>(fabric_, host_, address);
}

Task<Result<std::unique_ptr<Stream>>> SimNetwork::connect(Address address) {
    for (const Instant deadline = now() + kConnectTimeout; now() < deadline;) {
        co_await sleep_for(2 * fabric_.draw_delay());
        const auto resident = fabric_.residents_.find(address);
        if (resident != fabric_.residents_.end() &&
            !(fabric_.carries(host_, *resident->second) && fabric_.carries(*resident->second, host_))) {
            co_await sleep_for(kSynInterval);
            continue;
        }
        const auto listener = fabric_.listeners_.find(address);
        if (listener != fabric_.listeners_.end()) co_return listener->second->take_call(host_);
        co_return fail(Code::unavailable, "cannot connect to {}: Connection refused", to_string(address));
    }
    co_return fail(Code::unavailable, "cannot connect to {}: Connection timed out", to_string(address));
}

}  // namespace sheepfold::sim

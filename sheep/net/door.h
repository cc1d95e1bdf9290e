#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "sheepfold/async/sync.h"
#include "sheepfold/io/network.h"

namespace sheepfold::net {

/// Lets a bounded number of callers into a service. Those who have not finished their handshake cannot keep
/// others out: each has a deadline, and the one that has waited longest gives way when the service is full.
class Door {
public:
    using Conversation = std::function<Task<>(std::unique_ptr<Stream>)>;

    /// `caller` is what the log calls one, such as "an NBD client".
    Door(std::string caller, std::size_t max_connections, Duration handshake_time)
        : caller_(std::move(caller)), max_connections_(max_connections), handshake_time_(handshake_time) {}

    /// Spawns `converse` for each caller, until the listener is shut down.
    Task<> serve(Listener& listener, Conversation converse);

    /// Runs `handshake`, and shuts `stream` down if that has to end early.
    template <typename Outcome>
    Task<Outcome> admit(Stream& stream, Task<Outcome> handshake) {
        Newcomer newcomer;
        newcomer.stream = &stream;
        newcomers_.push_back(newcomer);
        Task<> watchdog = watch(newcomer);
        watchdog.start();
        Outcome outcome = co_await handshake;
        newcomer.unlink();
        newcomer.done.notify_all();
        co_await watchdog;
        co_return outcome;
    }

    /// Logs at most one refusal a second, so that strangers cannot push all else out of the log.
    void log_refusal(std::string_view reason);
    [[nodiscard]] std::size_t connections() const { return connections_; }

private:
    struct Newcomer : ListLink {
        Stream* stream = nullptr;
        Condition done;
    };

    Task<> watch(Newcomer& newcomer);
    Task<> count(Task<> conversation);

    std::string caller_;
    std::size_t max_connections_;
    Duration handshake_time_;
    std::size_t connections_ = 0;
    IntrusiveList<Newcomer> newcomers_;
    std::optional<Instant> logged_at_;
    std::uint64_t unlogged_ = 0;
};

}  // namespace sheepfold::net

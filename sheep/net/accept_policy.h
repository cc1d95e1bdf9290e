#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "sheepfold/async/sync.h"
#include "sheepfold/io/network.h"

namespace sheepfold::net {

/// For the clients of each service, where a sheep may open files enough.
inline constexpr std::size_t kMaxSeats = 1024;

/// Lets a bounded number of callers into a service. Those who have not finished their handshake cannot keep
/// others out: each has a deadline, and the one that has waited longest gives way when the service is full.
/// A few can shake hands even when all seats are taken, so that they can be told so.
class AcceptPolicy {
public:
    using Conversation = std::function<Task<>(std::unique_ptr<Stream>)>;

    /// The right to stay. It is given up when destroyed.
    using Seat = std::unique_ptr<std::size_t, void (*)(std::size_t*)>;

    /// `caller` is what the log calls one, such as "an NBD client".
    AcceptPolicy(std::string caller, std::size_t seats, Duration handshake_time)
        : caller_(std::move(caller)), seats_(seats), handshake_time_(handshake_time) {}

    Result<Seat> seat_client();
    /// Peers have seats of their own, so that no number of clients keeps them out.
    Result<Seat> seat_peer();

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

    static Seat occupy(std::size_t& taken);
    [[nodiscard]] bool crowded() const;
    Task<> watch(Newcomer& newcomer);
    Task<> count(Task<> conversation);

    std::string caller_;
    std::size_t seats_;
    Duration handshake_time_;
    std::size_t connections_ = 0;
    std::size_t clients_ = 0;
    std::size_t peers_ = 0;
    IntrusiveList<Newcomer> newcomers_;
    std::optional<Instant> logged_at_;
    std::uint64_t unlogged_ = 0;
};

}  // namespace sheepfold::net

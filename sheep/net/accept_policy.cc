#include "net/accept_policy.h"

#include <algorithm>

#include "base/log.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::net {
namespace {

/// What makes accepting fail, such as a lack of descriptors, does not pass at once.
constexpr Duration kAcceptPause = 100ms;
/// Lets a connection that gave way end before the next is taken.
constexpr Duration kEvictionPause = 100us;
constexpr Duration kLogInterval = 1s;
/// Each peer makes four connections, and two for each of its data threads.
constexpr std::size_t kPeerSeats = std::size_t{kMaxNodes} * (4 + 2 * kMaxThreads);
constexpr std::size_t kLeastStanding = 16;

}  // namespace

AcceptPolicy::Seat AcceptPolicy::occupy(std::size_t& taken) {
    ++taken;
    return {&taken, [](std::size_t* count) { --*count; }};
}

Result<AcceptPolicy::Seat> AcceptPolicy::seat_client() {
    if (clients_ < seats_) return occupy(clients_);
    return fail(Code::unavailable,
                "all {} connections that this sheep has for such clients are in use; close some{}", seats_,
                seats_ < kMaxSeats ? ", or raise its limit on open files" : ", or use another sheep");
}

Result<AcceptPolicy::Seat> AcceptPolicy::seat_peer() {
    if (peers_ < kPeerSeats) return occupy(peers_);
    return fail(Code::failed, "all {} connections for peers are in use", kPeerSeats);
}

bool AcceptPolicy::crowded() const {
    const std::size_t standing = connections_ - clients_ - peers_;
    return clients_ + standing >= seats_ && standing >= std::max(kLeastStanding, seats_ / 8);
}

Task<> AcceptPolicy::serve(Listener& listener, Conversation converse) {
    while (true) {
        auto stream = co_await listener.accept();
        if (!stream && stream.error().code == Code::closed) co_return;
        if (!stream) {
            log_refusal(stream.error().message);
            co_await sleep_for(kAcceptPause);
        } else if (!crowded()) {
            spawn(count(converse(std::move(*stream))));
        } else if (newcomers_.empty()) {
            log_refusal(fmt::format("all {} connections are in use", seats_));
        } else {
            log_refusal("it had not finished its handshake, and another needed its connection");
            Newcomer& oldest = newcomers_.front();
            oldest.unlink();
            oldest.stream->shut_down();
            spawn(count(converse(std::move(*stream))));
            co_await sleep_for(kEvictionPause);
        }
    }
}

Task<> AcceptPolicy::count(Task<> conversation) {
    ++connections_;
    co_await conversation;
    --connections_;
}

Task<> AcceptPolicy::watch(Newcomer& newcomer) {
    const Instant deadline = now() + handshake_time_;
    co_await newcomer.done.wait_until(deadline);
    if (now() < deadline) co_return;
    log_refusal(fmt::format("it did not finish its handshake in {} seconds", handshake_time_ / 1s));
    newcomer.unlink();
    newcomer.stream->shut_down();
}

void AcceptPolicy::log_refusal(std::string_view reason) {
    if (logged_at_ && now() < *logged_at_ + kLogInterval) {
        ++unlogged_;
        return;
    }
    logged_at_ = now();
    const std::uint64_t others = std::exchange(unlogged_, 0);
    log::warning("refused {}: {}{}", caller_, reason,
                 others == 0 ? "" : fmt::format(" ({} more were refused since the last such line)", others));
}

}  // namespace sheepfold::net

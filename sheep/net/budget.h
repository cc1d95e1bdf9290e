#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "sheepfold/async/sync.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/io/channel.h"

namespace sheepfold::net {

class Account;

/// The memory that all clients of a sheep share for their requests and replies. Peers never draw on it: a
/// client's request waits for them, so two sheep could then wait for each other.
///
/// No client may hold more than it leaves free, so there is room for smaller requests behind large ones that
/// are stuck. While one has to wait, those that lag behind with their sockets are cut off.
class Budget {
public:
    static constexpr std::uint64_t kBytes = 256 * kMiB;
    /// What each client may hold whatever the others do.
    static constexpr std::uint64_t kAllowanceBytes = 128 * kKiB;

    [[nodiscard]] std::uint64_t in_use() const { return in_use_; }

private:
    friend class Account;

    struct Claim : ListLink {
        Account* account = nullptr;
        std::uint64_t bytes = 0;
    };

    [[nodiscard]] bool covers(std::uint64_t held, std::uint64_t bytes) const;
    void wake_claimants();
    void cut_off_laggards();

    std::uint64_t in_use_ = 0;
    IntrusiveList<Account> accounts_;
    /// Those that hold nothing go first.
    IntrusiveList<Claim> first_claims_;
    IntrusiveList<Claim> further_claims_;
    Instant next_cut_at_;
};

/// What one connection has in flight.
class Account : public ListLink {
public:
    struct Bounds {
        std::uint64_t bytes = 0;
        std::uint64_t requests = 0;
    };

    /// One request's part, given back when destroyed.
    class Share {
    public:
        Share(Share&& other) noexcept : owner_(std::exchange(other.owner_, nullptr)), bytes_(other.bytes_) {}
        Share& operator=(Share&& other) noexcept {
            std::swap(owner_, other.owner_);
            std::swap(bytes_, other.bytes_);
            return *this;
        }
        ~Share() {
            if (owner_ != nullptr) owner_->give_back(bytes_);
        }
        [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

    private:
        friend class Account;
        Share(Account* owner, std::uint64_t bytes) : owner_(owner), bytes_(bytes) {}

        Account* owner_;
        std::uint64_t bytes_;
    };

    /// A peer has no `budget`.
    Account(Channel& channel, Bounds bounds, Budget* budget);

    /// None if the caller has stopped sending meanwhile, which nobody else would notice while nothing is
    /// read.
    Task<std::optional<Share>> take(std::uint64_t bytes);
    /// None if it would have to wait.
    std::optional<Share> try_take(std::uint64_t bytes);
    /// For memory that is in use already.
    Share overdraw(std::uint64_t bytes);
    /// From now on `take` always succeeds in the end.
    void ignore_end() { heeds_end_ = false; }

private:
    friend class Budget;

    [[nodiscard]] bool within_bounds(std::uint64_t bytes) const;
    void give_back(std::uint64_t bytes);

    Channel& channel_;
    Bounds bounds_;
    Budget* budget_;
    std::uint64_t bytes_ = 0;
    std::uint64_t requests_ = 0;
    bool heeds_end_ = true;
};

}  // namespace sheepfold::net

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "sheepfold/async/sync.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/io/channel.h"

namespace sheepfold::net {

class Account;

/// Each has half of the budget, so that writes which wait for the cluster keep nobody from reading.
enum class Use : std::uint8_t { reading, writing };

/// The memory that all clients of one thread share for their requests and replies. Peers never draw on it: a
/// client's request waits for them, so two sheep could then wait for each other.
///
/// No client may hold more than it leaves free, so there is room for smaller requests behind large ones that
/// are stuck. While one has to wait, those that lag behind with their sockets are cut off.
class Budget {
public:
    static constexpr std::uint64_t kBytesForEachUse = 128 * kMiB;
    /// What each client may hold whatever the others do.
    static constexpr std::uint64_t kAllowanceBytes = 128 * kKiB;

    [[nodiscard]] std::uint64_t in_use() const { return pools_[0].in_use + pools_[1].in_use; }

private:
    friend class Account;

    struct Claim : ListLink {
        Account* account = nullptr;
        std::uint64_t bytes = 0;
    };

    struct Pool {
        [[nodiscard]] bool covers(std::uint64_t held, std::uint64_t bytes) const;
        void wake_claimants();

        std::uint64_t in_use = 0;
        /// Those that hold nothing go first.
        IntrusiveList<Claim> first_claims;
        IntrusiveList<Claim> further_claims;
    };

    Pool& pool(Use use) { return pools_.at(static_cast<std::size_t>(use)); }
    void cut_off_laggards();

    std::array<Pool, 2> pools_;
    IntrusiveList<Account> accounts_;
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
        Share(Share&& other) noexcept
            : owner_(std::exchange(other.owner_, nullptr)), bytes_(other.bytes_), use_(other.use_) {}
        Share& operator=(Share&& other) noexcept {
            std::swap(owner_, other.owner_);
            std::swap(bytes_, other.bytes_);
            std::swap(use_, other.use_);
            return *this;
        }
        ~Share() {
            if (owner_ != nullptr) owner_->give_back(bytes_, use_);
        }
        [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

    private:
        friend class Account;
        Share(Account* owner, std::uint64_t bytes, Use use) : owner_(owner), bytes_(bytes), use_(use) {}

        Account* owner_;
        std::uint64_t bytes_;
        Use use_;
    };

    /// A peer has no `budget`.
    Account(Channel& channel, Bounds bounds, Budget* budget);

    /// None if the caller has stopped sending meanwhile, which nobody else would notice while nothing is
    /// read.
    Task<std::optional<Share>> take(std::uint64_t bytes, Use use = Use::reading);
    /// None if it would have to wait.
    std::optional<Share> try_take(std::uint64_t bytes, Use use = Use::reading);
    /// For memory that is in use already.
    Share overdraw(std::uint64_t bytes, Use use = Use::reading);
    /// From now on `take` always succeeds in the end.
    void ignore_end() { heeds_end_ = false; }

private:
    friend class Budget;

    [[nodiscard]] bool within_bounds(std::uint64_t bytes) const;
    void give_back(std::uint64_t bytes, Use use);

    Channel& channel_;
    Bounds bounds_;
    Budget* budget_;
    std::uint64_t bytes_ = 0;
    std::uint64_t requests_ = 0;
    bool heeds_end_ = true;
};

}  // namespace sheepfold::net

#include "net/budget.h"

#include <algorithm>

#include "base/log.h"

namespace sheepfold::net {
namespace {

/// A shortage that passes sooner costs nobody the connection.
constexpr Duration kShortagePatience = 1s;
/// Even a longer reply can then be had, once the others are done.
constexpr std::uint64_t kLargestClaimBytes = Budget::kBytesForEachUse / 4;

}  // namespace

bool Budget::Pool::covers(std::uint64_t held, std::uint64_t bytes) const {
    if (held + bytes <= kAllowanceBytes) return true;
    if (held > 0 && !first_claims.empty()) return false;
    bytes = std::min(bytes, kLargestClaimBytes);
    return in_use + bytes + (held + bytes) <= kBytesForEachUse;
}

void Budget::Pool::wake_claimants() {
    for (IntrusiveList<Claim>* claims : {&first_claims, &further_claims}) {
        for (const Claim& claim : *claims) {
            if (covers(claim.account->bytes_, claim.bytes)) claim.account->channel_.pause().notify_all();
        }
    }
}

void Budget::cut_off_laggards() {
    if (now() < next_cut_at_) return;
    next_cut_at_ = now() + kShortagePatience;
    std::size_t count = 0;
    for (Account& account : accounts_) {
        if (account.bytes_ <= kAllowanceBytes || account.channel_.closed() || !account.channel_.lagging())
            continue;
        account.channel_.close();
        ++count;
    }
    if (count == 0) return;
    log::warning(
        "cut off {} of the clients, which left replies unread or requests half sent while others "
        "waited for their memory",
        count);
}

Account::Account(Channel& channel, Bounds bounds, Budget* budget)
    : channel_(channel), bounds_(bounds), budget_(budget) {
    if (budget_ != nullptr) budget_->accounts_.push_back(*this);
}

bool Account::within_bounds(std::uint64_t bytes) const {
    return requests_ == 0 || (requests_ < bounds_.requests && bytes_ + bytes <= bounds_.bytes);
}

std::optional<Account::Share> Account::try_take(std::uint64_t bytes, Use use) {
    if (!within_bounds(bytes) || (budget_ != nullptr && !budget_->pool(use).covers(bytes_, bytes)))
        return std::nullopt;
    return overdraw(bytes, use);
}

Account::Share Account::overdraw(std::uint64_t bytes, Use use) {
    bytes_ += bytes;
    ++requests_;
    if (budget_ != nullptr) budget_->pool(use).in_use += bytes;
    return {this, bytes, use};
}

void Account::give_back(std::uint64_t bytes, Use use) {
    bytes_ -= bytes;
    --requests_;
    channel_.pause().notify_all();
    if (budget_ == nullptr) return;
    budget_->pool(use).in_use -= bytes;
    budget_->pool(use).wake_claimants();
}

Task<std::optional<Account::Share>> Account::take(std::uint64_t bytes, Use use) {
    std::optional<Share> share = try_take(bytes, use);
    if (share) co_return share;
    if (heeds_end_) channel_.watch_for_end();

    Budget::Claim claim;
    claim.account = this;
    claim.bytes = bytes;
    IntrusiveList<Budget::Claim>* queue = nullptr;
    std::optional<Instant> look_at;
    while (!share && !(heeds_end_ && channel_.ended())) {
        if (budget_ == nullptr || !within_bounds(bytes)) {
            co_await channel_.pause().wait();
        } else {
            auto* fitting =
                bytes_ == 0 ? &budget_->pool(use).first_claims : &budget_->pool(use).further_claims;
            if (std::exchange(queue, fitting) != fitting) queue->push_back(claim);
            if (look_at && now() >= *look_at) budget_->cut_off_laggards();
            if (!look_at || now() >= *look_at) look_at = now() + kShortagePatience;
            co_await channel_.pause().wait_until(*look_at);
        }
        share = try_take(bytes, use);
    }
    claim.unlink();
    if (queue != nullptr) budget_->pool(use).wake_claimants();
    co_return share;
}

}  // namespace sheepfold::net

#pragma once

#include <vector>

#include "control/membership/cluster.h"
#include "sheepfold/async/thread.h"

namespace sheepfold::membership {

class Service;

/// The Cluster of one data thread: copies of the control thread's views, and the way back to it. The service
/// sends no message until every mirror has taken the view that the message rests on.
class Mirror final : public Cluster {
public:
    /// On the control thread. All other calls are made on `thread`.
    Mirror(Service& service, Thread& thread);

    [[nodiscard]] const Member& self() const override { return self_; }
    [[nodiscard]] const EpochLog& log() const override { return log_; }
    [[nodiscard]] const View& view() const override { return view_; }
    [[nodiscard]] bool has_lease() const override;
    void subscribe(std::function<void()> observer) override { observers_.push_back(std::move(observer)); }
    Task<Result<>> change(catalog::Order order, Instant deadline) override;
    void end_epoch(Epoch epoch) override;
    void watch(const net::Peers& calls) override { watched_.push_back(&calls); }
    void report(std::size_t part, Needs needs) override;

private:
    // On the control thread.
    Task<> pass_on_view();
    Task<> poll();

    void take(View view);
    [[nodiscard]] std::vector<NodeId> late_peers() const;

    Service& service_;
    Thread& control_ = Thread::current();
    Thread& thread_;
    /// The control thread's: the last record that it has passed on.
    Epoch passed_on_;

    Member self_;
    EpochLog log_;
    View view_;
    /// Views from before the control thread has heard of its end must not revive it.
    Epoch ended_;
    std::vector<std::function<void()>> observers_;
    std::vector<const net::Peers*> watched_;
};

}  // namespace sheepfold::membership

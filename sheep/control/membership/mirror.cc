#include "control/membership/mirror.h"

#include "control/membership/service.h"

namespace sheepfold::membership {

Mirror::Mirror(Service& service, Thread& thread)
    : service_(service),
      thread_(thread),
      passed_on_(service.log().epoch()),
      self_(service.self()),
      log_(service.log()),
      view_(service.view()) {
    service.subscribe([this] { spawn(pass_on_view()); });
    spawn(poll());
}

Task<> Mirror::pass_on_view() {
    const Gate::Pass pass = service_.hold_messages();
    View view = service_.view();
    std::vector<RecordPointer> records;
    while (passed_on_ < service_.log().epoch())
        records.push_back(service_.log().at(passed_on_ = passed_on_.next()));
    co_await run_on(thread_, [&] {
        for (const RecordPointer& record : records) INVARIANT(log_.append(record));
        take(std::move(view));
    });
}

void Mirror::take(View view) {
    if (view.serving && view.serving->number <= ended_) view.serving = nullptr;
    view_ = std::move(view);
    for (const auto& observer : observers_) observer();
}

Task<> Mirror::poll() {
    while (true) {
        co_await sleep_for(kLateAfter);
        Service::PendingWork work;
        service_.note(work);
        const std::vector<NodeId> late = co_await run_on(thread_, [this] { return late_peers(); });
        service_.doubt_links_to(late);
    }
}

std::vector<NodeId> Mirror::late_peers() const {
    std::vector<NodeId> nodes;
    if (!view_.serving) return nodes;
    for (const net::Peers* calls : watched_)
        std::ranges::copy(calls->silent_for(kLateAfter), std::back_inserter(nodes));
    return nodes;
}

bool Mirror::has_lease() const {
    return view_.serving && service_.lease().covers(view_.serving->number);
}

/// The view with the change is posted to this thread before the outcome is.
Task<Result<>> Mirror::change(catalog::Order order, Instant deadline) {
    co_return co_await run_on(control_, [&] { return service_.change(std::move(order), deadline); });
}

void Mirror::end_epoch(Epoch epoch) {
    if (epoch <= ended_) return;
    ended_ = epoch;
    control_.post([this, epoch] { service_.end_epoch(epoch); });
    take(view_);
}

void Mirror::report(std::size_t part, Needs needs) {
    control_.post([this, part, needs = std::move(needs)] { service_.report(part, needs); });
}

}  // namespace sheepfold::membership

#include "control/membership/service.h"

#include "base/log.h"
#include "control/membership/timing.h"

namespace sheepfold::membership {
namespace {

constexpr Duration kMaxIntroductionTime = 3s;
/// How long the last messages have to leave a node that stops.
constexpr Duration kLastWordsTime = 200ms;

std::string addresses_of(const std::vector<Member>& nodes) {
    std::string text;
    for (const Member& node : nodes) text += (text.empty() ? "" : ", ") + to_string(node.address);
    return text;
}

}  // namespace

Service::Service(const Member& self, const Software& software, Stored stored, Ports ports)
    : ports_(ports),
      membership_(self, software, {.now = now(), .wall_time = wall_time()}, std::move(stored)),
      view_{.catalog = state().catalog.committed()},
      logged_epoch_(state().log.epoch()) {}

Task<Result<>> Service::start() {
    const group::Announcement announcement{
        .node = self().id, .start = self().start, .address = self().address, .started = state().self.started};
    group::Group::Observer observer = [this](const group::Presence& presence) {
        act([&](Membership& membership) { membership.set_presence(presence); });
    };
    if (auto joined = co_await ports_.group.join(announcement, std::move(observer)); !joined)
        co_return joined;
    joined_ = true;
    spawn(run_ticks());

    const Instant deadline = now() + kMaxIntroductionTime;
    while (!stop_ && !membership_.is_introduced() && now() < deadline) co_await stirred_.wait();
    if (stop_ && !*stop_) co_return co_await stopped();
    co_return {};
}

Task<Result<>> Service::stopped() {
    while (!stop_) co_await stirred_.wait();
    co_await outbox_work_.drained_by(now() + kFarewellTime);
    const Instant deadline = now() + kLastWordsTime;
    while (ports_.peers.has_unsent() && now() < deadline) co_await sleep_for(1ms);
    ports_.group.leave();
    co_return *stop_;
}

void Service::abort(const Error& cause) {
    if (stop_) return;
    act([](Membership& membership) { membership.leave(); });
    stop_ = std::unexpected(cause);
}

Result<> Service::receive(const std::string& bytes) {
    const auto control = wire::parse<pb::Control>(bytes);
    if (!control) return pass_on(control);
    // Until the group has said who is present, this node cannot know whether it is a copy.
    if (joined_) act([&](Membership& membership) { membership.receive(*control); });
    return {};
}

void Service::act(const std::function<void(Membership&)>& event) {
    if (stop_) return;
    membership_.set_time({.now = now(), .wall_time = wall_time()});
    event(membership_);
    Effects effects = membership_.take_effects();
    const bool has_new_records = logged_epoch_ != log().epoch();
    log_new_records();
    publish_view(has_new_records);

    for (const Envelope& envelope : effects.send_now) deliver(envelope);
    std::ranges::move(effects.persist, std::back_inserter(unwritten_));
    std::ranges::move(effects.send, std::back_inserter(unsent_));
    if ((!unwritten_.empty() || !unsent_.empty()) && outbox_work_.empty()) spawn(run_outbox());
    if (effects.outcome) {
        outcome_ = std::move(effects.outcome);
        request_ended_.notify_all();
    }
    stop_ = std::move(effects.stop);
    stirred_.notify_all();
}

void Service::log_new_records() {
    if (std::exchange(logged_epoch_, log().epoch()) == log().epoch()) return;
    const EpochRecord& record = log().latest();
    log::info("epoch {} has members [{}] and leave list [{}]{}", record.number.value,
              addresses_of(record.members), addresses_of(record.leave),
              record.serving ? "" : "; more nodes are joining");
}

void Service::log_slowness() {
    const Slowness slowness = state().self.slowness;
    if (std::exchange(logged_slowness_, slowness) != slowness) {
        if (slowness == Slowness::none) {
            log::info("no longer asking to be set aside");
        } else {
            log::warning("asking to be set aside, since this node's {} far slower than the others'",
                         slowness == Slowness::disk ? "disk is" : "answers are");
        }
    }
    for (const NodeId node : state().spared) {
        if (!logged_spared_.contains(node))
            log::warning("setting {} aside, since it is slow", to_string(log().last_runs().at(node).address));
    }
    logged_spared_ = state().spared;
}

void Service::publish_view(bool has_new_records) {
    const State& current = state();
    const View view{
        .serving = current.serves() ? log().at(log().epoch()) : nullptr,
        .catalog = current.catalog.committed(),
        .catalog_is_current = &current.catalog.held() == current.catalog.committed().get(),
        .draining = current.self.intent == Intent::draining || current.self.intent == Intent::drained};
    const bool changed = has_new_records || view != view_;
    if (view.serving != view_.serving) lease_.revoke();
    if (view.serving && !view_.serving) log::info("serving epoch {}", log().epoch().value);
    view_ = view;
    const Instant old_end = lease_.end();
    // Working it out takes a sort, so a lease is renewed only when a good part of it has passed.
    if (view.serving && old_end < now() + kLease - kBeatInterval)
        lease_.grant(view.serving->number, current.detector.lease_end(log().electorate()));
    // Only now, since a data thread may have seen the old one run out until a moment ago.
    const bool regained = old_end <= now() && has_lease();
    if (!changed && !regained) return;
    for (const auto& observer : observers_) observer();
    view_changed_.notify_all();
}

Task<> Service::run_ticks() {
    bool hung = false;
    Instant last_tick = now();
    while (!stop_) {
        const bool is_stuck = !pending_work_.empty() && now() - pending_work_.front().began > kDiskHungAfter;
        const bool was_hung = std::exchange(hung, disk_hangs_ || is_stuck);
        if (hung && !was_hung) log::error("the disk does not answer; falling silent until it does");
        // Time in which this node did not run is held against neither its disk nor its peers.
        const Duration step = std::min(now() - std::exchange(last_tick, now()), 2 * kTick);
        Observations seen{.disk_hangs = hung, .stalls = {.disk = disk_stall_}};
        link_prober_.tick(step, seen);
        act([&seen](Membership& membership) { membership.tick(std::move(seen)); });
        log_slowness();
        close_stale_links();
        co_await sleep_for(kTick);
    }
}

/// TCP may take minutes to notice that a network has healed, and a new connection takes none.
void Service::close_stale_links() {
    const auto stale = [this](const Destination& to, const net::Link& link) {
        const Report* report = state().detector.trusted(to.node);
        return (report == nullptr || report->member.address != to.address) &&
               now() - link.opened_at() > kSuspectAfter;
    };
    ports_.peers.close_if(stale, "it is silent");
    ports_.bulk_peers.close_if(stale, "it is silent");
}

Task<> Service::run_outbox() {
    const Gate::Pass pass(outbox_work_);
    co_await yield();
    while (!unwritten_.empty() || !unsent_.empty()) {
        const std::vector<Envelope> envelopes = std::exchange(unsent_, {});
        if (!unwritten_.empty()) {
            PendingWork writing;
            note(writing);
            const auto written = co_await ports_.table.write(std::exchange(unwritten_, {}));

            if (!written) {
                abort(written.error());
                co_return;
            }
        }
        co_await views_on_their_way_.drained();
        for (const Envelope& envelope : envelopes) deliver(envelope);
    }
}

void Service::deliver(const Envelope& envelope) {
    if (envelope.to.node == self().id) {
        act([&](Membership& membership) { membership.receive(envelope.message); });
    } else {
        net::Peers& peers = envelope.message.has_history() ? ports_.bulk_peers : ports_.peers;
        peers.tell(envelope.to, wire::Method::control, wire::to_message(envelope.message));
    }
}

Task<Result<>> Service::await_outcome(std::function<void(Membership&)> event, Instant deadline) {
    while (requesting_ && now() < deadline) co_await request_ended_.wait_until(deadline);
    if (requesting_) co_return fail(Code::unavailable, "the cluster takes no changes at the moment");
    requesting_ = true;
    outcome_.reset();
    act(event);
    while (!outcome_ && now() < deadline) co_await request_ended_.wait_until(deadline);
    requesting_ = false;
    request_ended_.notify_all();
    if (outcome_) co_return *outcome_;
    act([](Membership& membership) { membership.withdraw(); });
    co_return fail(Code::unavailable,
                   "the cluster did not confirm the change in time; it may still take effect");
}

Task<Result<>> Service::change(catalog::Order order, Instant deadline) {
    return await_outcome([order = std::move(order)](Membership& m) { m.request(order); }, deadline);
}

Task<Result<>> Service::format(FormatOrder order, Instant deadline) {
    return await_outcome([order = std::move(order)](Membership& membership) { membership.format(order); },
                         deadline);
}

void Service::end_epoch(Epoch epoch) {
    if (epoch != log().epoch()) return;
    // A link that breaks at each large message keeps no call waiting.
    link_prober_.doubt_members();
    act([](Membership& membership) { membership.end_epoch(); });
}

void Service::report(std::size_t part, const Needs& needs) {
    needs_[part] = needs;
    Needs all;
    for (const auto& [key, some] : needs_) {
        if (some.epoch == log().epoch()) all.awaited.insert(some.awaited.begin(), some.awaited.end());
        all.rebuilding |= some.rebuilding;
        all.excused.insert(all.excused.end(), some.excused.begin(), some.excused.end());
    }
    std::ranges::sort(all.excused);
    all.excused.erase(std::ranges::unique(all.excused).begin(), all.excused.end());
    act([&all](Membership& membership) { membership.set_needs(all); });
}

void Service::doubt_links_to(const std::vector<NodeId>& nodes) {
    for (const NodeId node : nodes) link_prober_.doubt(state().detector.trusted(node));
}

void Service::set_disk_condition(bool hangs, std::chrono::seconds stall) {
    disk_hangs_ = hangs;
    disk_stall_ = stall;
}

}  // namespace sheepfold::membership

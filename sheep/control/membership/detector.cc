#include "control/membership/detector.h"

#include "control/membership/timing.h"

namespace sheepfold::membership {
namespace {

constexpr Duration kForgetAfter = 60s;

}  // namespace

Detector::Detector(const Report& self, Instant now) : self_(self), now_(now) {}

void Detector::advance(Instant now) {
    const bool new_second = now.time_since_epoch() / 1s != now_.time_since_epoch() / 1s;
    now_ = now;
    if (!new_second) return;
    std::erase_if(dead_, [now](const auto& entry) { return now - entry.second > kForgetAfter; });
    std::erase_if(peers_, [now](const auto& entry) {
        return !entry.second.expected && now - entry.second.last_heard > kForgetAfter;
    });
}

void Detector::excuse(Duration stall) {
    for (auto& [id, peer] : peers_) {
        if (now_ - stall - peer.last_sign < kSuspectAfter)
            peer.last_sign = std::min(now_, peer.last_sign + stall);
    }
    for (auto& [start, arrival] : present_) arrival.since = std::min(now_, arrival.since + stall);
}

void Detector::set_presence(const group::Presence& presence) {
    std::map<StartId, Arrival> present;
    for (const group::Announcement& announcement : presence.present) {
        const auto known = present_.find(announcement.start);
        present[announcement.start] =
            known != present_.end() ? known->second : Arrival{.announcement = announcement, .since = now_};
    }
    present_ = std::move(present);
    for (const StartId start : presence.dead) dead_[start] = now_;
}

void Detector::set_expected(const std::vector<Member>& members) {
    for (auto& [id, peer] : peers_) peer.expected = false;
    for (const Member& member : members) {
        if (member.id == self_.member.id) continue;
        Peer& peer = peers_[member.id];
        if (member.incarnation >
            (peer.report ? peer.report->member.incarnation : peer.recorded_incarnation)) {
            peer = {.address = member.address,
                    .recorded_incarnation = member.incarnation,
                    .recorded_start = member.start,
                    .last_sign = now_,
                    .last_heard = now_};
        }
        peer.expected = true;
    }
}

bool Detector::hear(const Report& report) {
    Peer& peer = peers_[report.member.id];
    if (!peer.report || peer.report->member.start != report.member.start) {
        peer = {.address = report.member.address, .last_sign = now_, .expected = peer.expected};
    }
    peer.last_heard = now_;
    if (peer.report && peer.report->serial >= report.serial) return false;
    peer.report = report;
    return true;
}

bool Detector::hear_echo(const Report& report, Instant sent_at) {
    Peer& peer = peers_.at(report.member.id);
    if (sent_at > now_) return false;
    if (!report.flushed) {
        peer.granted_epoch_hash = report.epoch_hash;
        peer.granted_at = sent_at;
    }
    const bool was_trusted = is_trusted(peer);
    peer.echoed = true;
    peer.last_sign = now_;
    return !was_trusted;
}

void Detector::dismiss(StartId start) {
    if (const auto found = present_.find(start); found != present_.end()) found->second.dismissed = true;
}

bool Detector::is_trusted(const Peer& peer) const {
    return peer.report && peer.echoed && now_ - peer.last_sign < kSuspectAfter &&
           !dead_.contains(peer.report->member.start);
}

const Report* Detector::last_report(NodeId node) const {
    if (node == self_.member.id) return &self_;
    const auto found = peers_.find(node);
    if (found == peers_.end()) return nullptr;
    const std::optional<Report>& report = found->second.report;
    return report ? &*report : nullptr;
}

const Report* Detector::trusted(NodeId node) const {
    const auto found = peers_.find(node);
    if (found == peers_.end()) return node == self_.member.id ? &self_ : nullptr;
    return is_trusted(found->second) ? &*found->second.report : nullptr;
}

const Report* Detector::trusted(const Member& run) const {
    const Report* report = trusted(run.id);
    return report != nullptr && report->member.start == run.start ? report : nullptr;
}

std::vector<const Report*> Detector::all_trusted() const {
    std::vector<const Report*> reports{&self_};
    for (const auto& [id, peer] : peers_) {
        if (peer.report && is_trusted(peer)) reports.push_back(&*peer.report);
    }
    std::ranges::sort(reports, {}, &Report::seniority);
    return reports;
}

bool Detector::suspects(const Member& run) const {
    if (is_proven_dead(run)) return true;
    if (run.id == self_.member.id) return false;
    const auto found = peers_.find(run.id);
    return found == peers_.end() || now_ - found->second.last_sign >= kSuspectAfter;
}

bool Detector::is_proven_dead(const Member& run) const {
    const Report* report = last_report(run.id);
    return dead_.contains(run.start) || (report != nullptr && report->member.incarnation > run.incarnation);
}

bool Detector::has_let_lease_lapse(NodeId node) const {
    const auto found = peers_.find(node);
    return now_ - (found == peers_.end() ? started_ : found->second.last_heard) >= kLeaseWait;
}

std::set<StartId> Detector::unreachable() const {
    std::set<StartId> starts;
    for (const auto& [id, peer] : peers_) {
        if (now_ - peer.last_sign < kUnreachableAfter) continue;
        starts.insert(peer.report ? peer.report->member.start : peer.recorded_start);
    }
    return starts;
}

bool Detector::has_heard_of_stalls() const {
    const auto tells = [](const Report& report) {
        return report.stalls.disk > 0s || !report.stalls.links.empty() || report.slowness != Slowness::none;
    };
    return tells(self_) || std::ranges::any_of(peers_, [&](const auto& entry) {
               const Peer& peer = entry.second;
               return peer.report && tells(*peer.report) && is_trusted(peer);
           });
}

bool Detector::has_met_everyone() const {
    return std::ranges::all_of(present_, [this](const auto& entry) {
        const Arrival& arrival = entry.second;
        const Report* report = trusted(arrival.announcement.node);
        return arrival.dismissed || now_ - arrival.since >= kIntroductionTime ||
               (report != nullptr && report->member.start == entry.first);
    });
}

const group::Announcement* Detector::announcement(StartId start) const {
    const auto found = present_.find(start);
    return found == present_.end() ? nullptr : &found->second.announcement;
}

const group::Announcement* Detector::elder_twin() const {
    for (const auto& [start, arrival] : present_) {
        const group::Announcement& other = arrival.announcement;
        if (other.node == self_.member.id && std::tie(other.started, start) < self_.seniority())
            return &other;
    }
    return nullptr;
}

std::set<Destination> Detector::destinations() const {
    std::set<Destination> all;
    for (const auto& [id, peer] : peers_) {
        if (!peer.report || !dead_.contains(peer.report->member.start)) all.insert({id, peer.address});
    }
    for (const auto& [start, arrival] : present_) {
        const group::Announcement& other = arrival.announcement;
        if (other.node != self_.member.id) all.insert({other.node, other.address});
    }
    return all;
}

std::optional<Address> Detector::address_of(NodeId node) const {
    if (node == self_.member.id) return self_.member.address;
    const auto found = peers_.find(node);
    if (found == peers_.end()) return std::nullopt;
    return found->second.address;
}

Instant Detector::lease_end(const Electorate& electorate) const {
    NodeSet granting{self_.member.id};
    if (electorate.grants_lease(granting)) return Instant::max();
    std::vector<std::pair<Instant, NodeId>> grants;
    for (const auto& [id, peer] : peers_) {
        if (peer.granted_epoch_hash == self_.epoch_hash) grants.emplace_back(peer.granted_at, id);
    }
    std::ranges::sort(grants, std::greater());
    for (const auto& [sent_at, id] : grants) {
        granting.insert(id);
        if (electorate.grants_lease(granting)) return sent_at + kLease;
    }
    return Instant::min();
}

}  // namespace sheepfold::membership

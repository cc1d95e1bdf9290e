#include "control/membership/formatting.h"

#include "control/catalog/vetting.h"
#include "control/membership/proposal.h"
#include "proto/convert.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::membership {
namespace {

constexpr Duration kPromiseTime = 3s;

std::unexpected<Error> taken() {
    return fail(Code::exists, "the cluster is already formatted, or being formatted through another node");
}

}  // namespace

void Formatting::begin(const FormatOrder& order) {
    if (has_promised()) return give_up(taken());
    order_ = order;
    asked_.clear();
    consenting_ = {state_.id()};
}

void Formatting::give_up(std::unexpected<Error> error) {
    order_.reset();
    state_.effects.outcome = std::move(error);
}

std::optional<pb::History> Formatting::advance() {
    if (!order_ || !state_.detector.has_met_everyone()) return std::nullopt;
    if (!state_.log.empty() || state_.knows_of_later_record()) {
        give_up(taken());
        return std::nullopt;
    }
    // Before anybody is asked, so that an order which cannot work binds nobody.
    auto first = first_record();
    if (!first) {
        give_up(pass_on(first));
        return std::nullopt;
    }

    pb::Control request = state_.message();
    *request.mutable_format() = to_proto(order_->parameters.cluster);
    bool agreed = true;
    for (const Report* report : state_.detector.all_trusted()) {
        if (consenting_.contains(report->member.id)) continue;
        agreed = false;
        if (asked_.insert(report->member.id).second) state_.send(report->member.id, request);
    }
    if (!agreed) return std::nullopt;
    order_.reset();
    state_.effects.outcome = Result<>();
    return std::move(*first);
}

Result<pb::History> Formatting::first_record() const {
    EpochRecord record{.parameters = order_->parameters,
                       .number = Epoch(1),
                       .time = state_.wall_time,
                       .members = {state_.self.member},
                       .serving = true};
    for (const Report* report : state_.detector.all_trusted()) {
        if (report != &state_.self && report->intent == Intent::stay)
            record.members.push_back(report->member);
    }
    if (record.members.size() > kMaxNodes) {
        return fail(Code::invalid, "{} nodes are present, and a cluster has at most {}",
                    record.members.size(), kMaxNodes);
    }
    if (const auto max_bad = record.parameters.max_bad; max_bad && record.members.size() <= *max_bad) {
        return fail(Code::invalid, "--max-bad {} needs more nodes than that, and {} are present", *max_bad,
                    record.members.size());
    }
    record.tie_breaker = choose_tie_breaker(record.members, NodeId());
    Level level = kHighestLevel;
    for (const Report* report : state_.detector.all_trusted())
        level = std::min(level, report->software.level);
    if (level < kLevel2) record.parameters.buckets = std::min(record.parameters.buckets, kBucketsAtLevel1);
    const auto catalog = catalog::Catalog::format(order_->copies, order_->min_copies, level, order_->storage);
    if (!catalog) return pass_on(catalog);
    const catalog::Layout layout = catalog->layout_of(catalog->default_scheme);
    if (auto fits = catalog::vet_code(record.members, layout); !fits) return pass_on(fits);
    return make_proposal(std::move(record), *catalog, false, std::nullopt);
}

void Formatting::on_request(NodeId from, ClusterId cluster) {
    const bool outranked =
        (has_promised() && promised_ < cluster) || (order_ && order_->parameters.cluster < cluster);
    const bool given = state_.log.empty() && !outranked;
    if (given) {
        promised_ = cluster;
        promised_until_ = state_.now + kPromiseTime;
        if (order_) give_up(taken());
    }
    pb::Control answer = state_.message();
    *answer.mutable_consent()->mutable_cluster() = to_proto(cluster);
    answer.mutable_consent()->set_given(given);
    state_.send(from, answer);
}

void Formatting::on_consent(NodeId from, const pb::Control::Consent& consent) {
    if (!order_ || ClusterId(from_proto(consent.cluster())) != order_->parameters.cluster) return;
    if (!consent.given()) return give_up(taken());
    consenting_.insert(from);
}

}  // namespace sheepfold::membership

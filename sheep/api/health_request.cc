// The findings that take asking the members. No member can keep the answer waiting for long.

#include "api/diagnosis.h"
#include "api/requests.h"
#include "api/schedules.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

using ExaminationPointer = std::shared_ptr<Examination>;

constexpr Duration kExaminationTime = 4s;
/// Every node is scraped, and would otherwise ask every other each time.
constexpr Duration kExaminationLifetime = 30s;
constexpr std::size_t kMaxLostRanges = 1000;
constexpr std::size_t kMaxStuckVdis = 100;

Task<> ask_for_figures(Context& context, ExaminationPointer examination, Member member, int slot) {
    const Gate::Pass pass(examination->questions);
    const wire::Message nothing;
    const auto figures = wire::parse_reply<pb::NodeUsage>(
        co_await context.peers.call(member, wire::Method::node_stat, nothing));
    pb::NodeUsage& node = *examination->usage.mutable_nodes(slot);
    if (figures) {
        node = *figures;
    } else {
        node.set_error(figures.error().message);
    }
}

Task<> search_for_losses(Context& context, ExaminationPointer examination) {
    const Gate::Pass pass(examination->questions);
    pb::LostQuery query;
    std::vector<pb::Damage>& lost = examination->lost;
    do {
        const auto page = co_await lost_ranges(context, query);
        if (!page) {
            examination->unfinished = page.error().message;
            co_return;
        }
        lost.insert(lost.end(), page->ranges().begin(), page->ranges().end());
        query.set_cursor(page->cursor());
        examination->more_lost = lost.size() > kMaxLostRanges || !query.cursor().empty();
        lost.resize(std::min(lost.size(), kMaxLostRanges));
        if (!query.cursor().empty() && now() > examination->began + kExaminationTime) co_return;
    } while (!query.cursor().empty() && lost.size() < kMaxLostRanges);
    examination->unfinished.clear();
}

ExaminationPointer begin_examination(Context& context) {
    auto examination = std::make_shared<Examination>();
    examination->epoch = context.membership.log().epoch();
    std::vector<Member> members = context.membership.log().latest().members;
    std::ranges::sort(members, {}, &Member::address);
    for (const Member& member : members) {
        pb::NodeUsage& node = *examination->usage.add_nodes();
        node.set_address(to_string(member.address));
        node.set_error("it takes too long");
        spawn(ask_for_figures(context, examination, member, examination->usage.nodes_size() - 1));
    }
    spawn(search_for_losses(context, examination));
    return examination;
}

void add_losses(const Examination& examination, pb::Health& found) {
    if (examination.lost.empty()) {
        // A shard that waits keeps the search waiting too.
        if (!examination.unfinished.empty() && health::find(found, health::kWaiting) == nullptr)
            health::add(found, health::kNoAnswer,
                        "whether data is lost is not known: " + examination.unfinished);
        return;
    }
    std::uint64_t bytes = 0;
    std::set<std::string_view> names;
    for (const pb::Damage& range : examination.lost) {
        bytes += range.length();
        names.insert(range.name());
    }
    const std::string others = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    const bool partial = examination.more_lost || !examination.unfinished.empty();
    pb::Finding& finding =
        health::add(found, health::kLostData,
                    fmt::format("{}{} cannot be read, in {}{}{}", partial ? "at least " : "",
                                format_size(bytes), quoted_text(*names.begin()), others,
                                partial ? "; 'collie cluster check' lists all" : ""));
    for (const pb::Damage& range : examination.lost) {
        if (finding.vdis().empty() || finding.vdis().rbegin()->name() != range.name())
            finding.add_vdis()->set_name(range.name());
        pb::Range& out = *finding.mutable_vdis()->rbegin()->add_ranges();
        out.set_offset(range.offset());
        out.set_length(range.length());
    }
}

/// Once for each node, since one cause usually stops all of its work.
void add_stuck_work(const catalog::Catalog& catalog, const pb::NodeUsage& node, pb::Health& found) {
    pb::Finding& finding =
        health::add(found, health::kStuck, "data cannot be moved between layers: " + node.stuck(0).reason(),
                    {node.address()});
    std::set<VdiId> readers;
    for (const pb::Stuck& stuck : node.stuck()) {
        if (!catalog.layers.contains(LayerId(stuck.layer()))) continue;
        catalog.layers.for_each_reader(LayerId(stuck.layer()), [&](VdiId reader) {
            if (readers.size() < kMaxStuckVdis && catalog.vdis.at(reader).is_listed()) readers.insert(reader);
            return readers.size() < kMaxStuckVdis;
        });
    }
    for (const VdiId reader : readers) finding.add_vdis()->set_name(catalog.vdis.at(reader).full_name());
}

Task<pb::Health> examine(Context& context, bool may_be_stale) {
    membership::Service& membership = context.membership;
    const membership::State& state = membership.state();
    co_await outlast_view_change(context);
    if (!membership.has_lease()) co_return diagnose(state, find_availability(state, false));

    ExaminationPointer examination = context.last_examination;
    if (!may_be_stale || !examination || examination->epoch != state.log.epoch() ||
        now() > examination->began + kExaminationLifetime) {
        examination = context.last_examination = begin_examination(context);
    }
    co_await examination->questions.drained_by(examination->began + kExaminationTime);

    pb::Health found = diagnose(state, find_availability(state, membership.has_lease()), &examination->usage);
    add_losses(*examination, found);
    add_missed_snapshots(context, found);
    for (const pb::NodeUsage& node : examination->usage.nodes()) {
        if (!node.stuck().empty()) add_stuck_work(*state.catalog.committed(), node, found);
    }
    co_return found;
}

}  // namespace

Task<Result<pb::Health>> cluster_health(Context& context, const pb::HealthQuery& request) {
    const membership::RecordPointer before = context.membership.view().serving;
    pb::Health found = co_await examine(context, request.may_be_stale());
    // A member that fails meanwhile ends the epoch, and the answers with it.
    if (before && before != context.membership.view().serving) found = co_await examine(context, false);
    co_return found;
}

}  // namespace sheepfold::api

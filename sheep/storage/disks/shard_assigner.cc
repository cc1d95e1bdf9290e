#include "storage/disks/shard_assigner.h"

namespace sheepfold::disks {
namespace {

/// Fewer are not worth the pause of a view change.
constexpr std::uint64_t kLeastObjectsToMove = 8;

Task<Result<Contents>> contents_of(Disk& disk, bool sync) {
    co_return co_await run_on(disk.thread, [&] { return disk.contents(sync); });
}

}  // namespace

ShardAssigner::ShardAssigner(membership::Service& membership, DiskSet& disks, std::vector<Lane> lanes,
                             std::uint64_t memory_capacity)
    : membership_(membership), disks_(disks), lanes_(std::move(lanes)), memory_capacity_(memory_capacity) {
    membership.subscribe([this] { changed_.notify_all(); });
}

HomesPointer ShardAssigner::current() const {
    const membership::View& view = membership_.view();
    if (!view.serving || !homes_ || homes_->epoch != view.serving->number) return nullptr;
    const auto is_assigned = [this](const auto& entry) {
        return entry.second.since > homes_->epoch || homes_->pools.contains(entry.first);
    };
    return std::ranges::all_of(view.catalog->redundancies, is_assigned) ? homes_ : nullptr;
}

Task<Result<HomesPointer>> ShardAssigner::homes() {
    const Epoch epoch = membership_.log().epoch();
    for (const Instant deadline = now() + replica::kPatience; !current();
         co_await changed_.wait_until(deadline)) {
        if (now() >= deadline) co_return fail(Code::retry, "this node does not serve epoch {}", epoch.value);
    }
    co_return homes_;
}

/// Leaders take this node's word on every disk that the record does not list as absent. If it cannot give
/// that, its beats say so, and another epoch is on its way.
bool ShardAssigner::agrees_with(const EpochRecord& record) const {
    return record.member(membership_.self().id)->absent_disks == membership_.self().absent_disks;
}

Task<> ShardAssigner::run() {
    while (true) {
        const membership::RecordPointer record = membership_.view().serving;
        if (!record || current() || !agrees_with(*record)) {
            co_await changed_.wait();
            continue;
        }
        if (record->parameters.in_memory() && !disks_.is_in_memory() && !disks_.slots().empty())
            co_await disks_.use_memory(memory_capacity_);
        if (const auto planned = co_await assign(record); !planned)
            co_await changed_.wait_for(replica::kRetryPause);
    }
}

Task<Result<ShardAssigner::DiskSurvey>> ShardAssigner::look_at_disks(bool sync) {
    DiskSurvey survey;
    std::vector<Task<Result<Contents>>> looks;
    for (Slot* slot : disks_.slots()) {
        if (slot->state != Slot::State::ok || membership_.view().catalog->lost.contains(slot->entry.id))
            continue;
        survey.slots.push_back(slot);
        survey.disks.push_back(slot->disk);
        looks.push_back(contents_of(*slot->disk, sync));
    }
    auto all = co_await when_all(std::move(looks));
    for (std::size_t i = 0; i < all.size(); ++i) {
        if (!all[i]) co_return pass_on(all[i]);
        if (survey.slots[i]->state != Slot::State::ok || survey.slots[i]->disk != survey.disks[i])
            co_return fail(Code::retry, "a disk has gone meanwhile");
        survey.contents.push_back(std::move(*all[i]));
        survey.contents.back().draining = survey.slots[i]->entry.role == RosterEntry::Role::draining;
        survey.contents.back().disk_class = survey.slots[i]->entry.disk_class;
    }
    co_return survey;
}

/// The old copy would stay while a holder is away, and the new one would not come while recovery is off.
bool ShardAssigner::may_move(ShardId shard) const {
    return !short_of_holders_.contains(shard) && membership_.view().catalog->get(kRecoveryEnabled) != 0;
}

DiskPlan ShardAssigner::plan(std::span<const ShardId> shards, const DiskSurvey& survey) const {
    const auto& pools = membership_.view().catalog->redundancies;
    std::map<std::string_view, std::vector<std::size_t>> by_class;
    for (std::size_t i = 0; i < shards.size(); ++i) {
        const auto pool = pools.find(shards[i].pool);
        by_class[pool == pools.end() ? std::string_view() : pool->second.disk_class].push_back(i);
    }
    DiskPlan whole{.homes = std::vector<std::size_t>(shards.size())};
    for (const auto& [disk_class, positions] : by_class) {
        std::vector<ShardId> some;
        for (const std::size_t i : positions) some.push_back(shards[i]);
        const DiskPlan part = place_on_disks(
            some, survey.contents, [this](ShardId shard) { return may_move(shard); }, disk_class);
        for (std::size_t k = 0; k < positions.size(); ++k) whole.homes[positions[k]] = part.homes[k];
        whole.objects_moved += part.objects_moved;
    }
    return whole;
}

void ShardAssigner::learn_pools(const EpochRecord& record, Homes& homes, std::vector<ShardId>& held) {
    const NodeId self = membership_.self().id;
    for (const auto& [pool, redundancy] : membership_.view().catalog->redundancies) {
        if (redundancy.since > record.number ||
            !homes.pools.try_emplace(pool, record.parameters.buckets).second)
            continue;
        if (!record.member(self)->stores()) continue;
        const Placement placement(record, redundancy);
        for (std::uint16_t bucket = 0; bucket < record.parameters.buckets; ++bucket) {
            const Holders holders = placement.holders(bucket);
            if (!holders.contains(self)) continue;
            const ShardId shard = held.emplace_back(ShardId{.pool = pool, .bucket = bucket});
            if (homes.disks.size() < 2) continue;
            if (!holders.is_full_set()) short_of_holders_.insert(shard);
            const bool is_alone = redundancy.code ? !holders.is_full_set() : holders.nodes.size() == 1;
            if (is_alone && membership_.view().catalog->first_use_of(pool)) unshared_.insert(shard);
        }
    }
}

/// Also notes in the roster all that each disk has, or is about to have.
void ShardAssigner::fill_assignments(const DiskSurvey& survey, Homes& homes) {
    std::vector<replica::Assignment> assignments(homes.disks.size(), {.epoch = homes.epoch});
    for (const auto& [pool, buckets] : homes.pools) {
        for (replica::Assignment& assignment : assignments) assignment.pools.insert(pool);
        for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
            if (buckets[bucket] == nullptr) continue;
            const auto position = std::ranges::find(homes.disks, buckets[bucket]) - homes.disks.begin();
            assignments[position].shards[{.pool = pool, .bucket = static_cast<std::uint16_t>(bucket)}] = true;
        }
    }
    std::set<ShardId> scattered;
    for (std::size_t i = 0; i < homes.disks.size(); ++i) {
        RosterEntry& entry = survey.slots[i]->entry;
        const Contents& contents = survey.contents[i];
        for (const auto& [shard, state] : contents.shards) {
            if (const Disk* home = homes.of(shard); home != nullptr && home != homes.disks[i])
                scattered.insert(shard);
        }
        if (entry.is_own_directory()) continue;
        entry.shards.clear();
        std::ranges::set_union(assignments[i].shards | std::views::keys, contents.shards | std::views::keys,
                               std::back_inserter(entry.shards));
        entry.position = std::max(entry.position, contents.position);
    }
    homes.scattered = std::make_shared<std::vector<ShardId>>(scattered.begin(), scattered.end());
    homes.assignments.clear();
    for (replica::Assignment& assignment : assignments) {
        assignment.scattered = homes.scattered;
        homes.assignments.push_back(std::make_shared<replica::Assignment>(std::move(assignment)));
    }
}

Task<Result<>> ShardAssigner::assign(membership::RecordPointer record) {
    // Writes of the last epoch may still be on their way to a disk, and peering must see them.
    auto survey = co_await look_at_disks(true);
    if (!survey) co_return pass_on(survey);
    if (membership_.view().serving != record) co_return {};

    const bool is_first = !homes_ || homes_->epoch != record->number;
    const auto homes =
        std::make_shared<Homes>(is_first ? Homes{.epoch = record->number, .disks = survey->disks} : *homes_);
    if (homes->disks != survey->disks) {
        membership_.end_epoch(record->number);
        co_return {};
    }
    if (is_first) {
        short_of_holders_.clear();
        unshared_.clear();
    }
    std::vector<ShardId> held;
    learn_pools(*record, *homes, held);
    if (!held.empty() && homes->disks.empty())
        co_return fail(Code::retry, "the record still gives this node a weight");
    const DiskPlan planned = plan(held, *survey);
    for (std::size_t i = 0; i < held.size(); ++i)
        homes->pools.at(held[i].pool)[held[i].bucket] = homes->disks[planned.homes[i]];
    fill_assignments(*survey, *homes);
    only_copies_.clear();
    for (const ShardId shard : unshared_) only_copies_.insert(homes->of(shard)->number);

    // Before any shard is activated, or a disk could go missing with one that nobody waits for.
    if (auto saved = co_await disks_.save(); !saved) co_return saved;
    homes_ = homes;
    for (const Lane& lane : lanes_) lane.thread->post([router = lane.router, homes] { router->take(homes); });
    changed_.notify_all();
    co_return {};
}

Task<bool> ShardAssigner::wants_to_reassign() {
    const HomesPointer homes = current();
    if (!homes || disks_.slots().size() < 2) co_return false;
    const auto survey = co_await look_at_disks(false);
    if (!survey || current() != homes) co_return false;
    if (survey->disks != homes->disks) co_return true;

    std::vector<ShardId> held;
    const bool any_open =
        std::ranges::any_of(survey->contents, [](const Contents& disk) { return !disk.draining; });
    for (std::size_t i = 0; i < homes->disks.size(); ++i) {
        const ByShard<bool>& shards = homes->assignments[i]->shards;
        if (any_open && survey->contents[i].draining && !shards.empty()) co_return true;
        std::ranges::copy(shards | std::views::keys, std::back_inserter(held));
    }
    // One move ends before the next is planned.
    for (std::size_t i = 0; i < homes->disks.size(); ++i) {
        const auto is_at_rest = [&](const auto& entry) {
            const Disk* home = homes->of(entry.first);
            return home == nullptr || (home == homes->disks[i] && entry.second.activated == homes->epoch &&
                                       entry.second.lacking == 0);
        };
        if (!std::ranges::all_of(survey->contents[i].shards, is_at_rest)) co_return false;
    }
    co_return plan(held, *survey).objects_moved >= kLeastObjectsToMove;
}

}  // namespace sheepfold::disks

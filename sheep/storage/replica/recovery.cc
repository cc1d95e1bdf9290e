#include "storage/replica/recovery.h"

#include <numeric>

#include "base/log.h"
#include "storage/replica/fragments.h"

namespace sheepfold::replica {
namespace {

constexpr unsigned kWorkers = 2;
constexpr Duration kQuietTime = 3s;
/// While clients are active, recovery rests this many times as long as it works.
constexpr unsigned kRestFactor = 7;
constexpr Duration kLongestRest = 1s;

}  // namespace

bool Recovery::is_lacking(const ObjectId& object) const {
    return serving_->store->table().find(object).lacking() && !serving_->is_deleted(object.layer);
}

/// The most urgent comes last.
std::vector<ShardId> Recovery::shards_by_urgency() const {
    std::vector<ShardId> shards;
    if (serving_->store->table().lacking() == 0) return shards;
    for (const auto& [shard, state] : serving_->store->table().shards()) {
        if (state.lacking > 0 && serving_->open.contains(shard)) shards.push_back(shard);
    }
    std::ranges::stable_sort(shards, std::greater(),
                             [this](ShardId shard) { return *serving_->open.find(shard); });
    return shards;
}

bool Recovery::lacks_anything() const {
    return serving_->store->table().lacking() > 0 && !shards_by_urgency().empty();
}

/// A node that merely catches up after a restart is not worth a mention.
Task<> Recovery::report_progress(std::shared_ptr<Recovery> self) {
    ReplicaEpoch& serving = *self->serving_;
    const Instant quiet_until = now() + kQuietTime;
    while (!serving.ended) {
        const bool lacking = self->lacks_anything();
        if (!lacking || now() >= quiet_until) serving.reporter.set_rebuilding(lacking);
        co_await serving.changed.wait_for(kPatience);
    }
}

Task<> Recovery::run(std::shared_ptr<Recovery> self) {
    ReplicaEpoch& serving = *self->serving_;
    spawn(report_progress(self));
    while (!serving.ended) {
        // An object that was deleted, or a fragment that was replaced, is no longer waited for.
        const bool are_all_gone =
            std::erase_if(self->unfound_, [&](const ObjectId& object) { return !self->is_lacking(object); }) >
                0 &&
            self->unfound_.empty();
        if (self->lost_ != serving.catalog().lost || are_all_gone) {
            self->lost_ = serving.catalog().lost;
            self->unfound_.clear();
            self->awaited_.clear();
            serving.set_awaited({.what = Wait::For::objects}, {});
        }
        self->excusal_.review(serving);
        std::vector<ShardId> shards;
        if (serving.catalog().get(kRecoveryEnabled) != 0) shards = self->shards_by_urgency();
        const std::uint64_t recovered = serving.counters.objects_recovered;
        const std::size_t open = serving.open.size();
        std::vector<Task<>> workers;
        for (unsigned i = 0; i < kWorkers && !shards.empty(); ++i)
            workers.push_back(self->work_through(shards));
        for (Task<>& worker : workers) worker.start();
        for (Task<>& worker : workers) co_await worker;

        if (serving.store->table().lacking() == 0) self->out_of_space_ = false;
        if (serving.ended || serving.counters.objects_recovered != recovered || serving.open.size() != open)
            continue;
        co_await serving.changed.wait_for(kPatience);
    }
}

Task<> Recovery::work_through(std::vector<ShardId>& shards) {
    const std::size_t open = serving_->open.size();
    // A shard that opens meanwhile may be more urgent than those that are left.
    while (!shards.empty() && serving_->open.size() == open) {
        std::vector<ObjectId> objects;
        for (const auto& [id, state] : serving_->store->table().objects_of(shards.back())) {
            if (state.lacking() && !unfound_.contains(id)) objects.push_back(id);
        }
        shards.pop_back();
        for (const ObjectId& object : objects) {
            while (!serving_->ended && is_resting()) co_await serving_->changed.wait_until(next_start_);
            if (serving_->ended || serving_->catalog().get(kRecoveryEnabled) == 0) co_return;
            if (!is_lacking(object)) continue;
            const Instant began = now();
            const std::shared_ptr<Fetch> fetch = begin_fetch(object, Reserve::leave_margin);
            while (!fetch->outcome) co_await fetch->ended.wait();

            const bool full = !*fetch->outcome && fetch->outcome->error().code == Code::full;
            if (full && !out_of_space_) log::warning("recovery has stopped, since the store is nearly full");
            out_of_space_ = full;
            if (full) co_return;
            pace(began);
        }
    }
}

bool Recovery::is_resting() const {
    return now() < next_start_ && paced_for_rate_ == serving_->catalog().get(kRecoveryRate);
}

void Recovery::pace(Instant began) {
    const Counters& counters = serving_->counters;
    const std::uint64_t bytes =
        counters.recovery_bytes_received - std::exchange(bytes_seen_, counters.recovery_bytes_received);
    const bool clients_active = serving_->has_clients() || serving_->source_busy_at > now() - kBusyTime;
    const std::uint64_t rate = serving_->catalog().get(kRecoveryRate);
    if (std::exchange(paced_for_rate_, rate) != rate) next_start_ = began;
    if (rate > 0) {
        const std::chrono::duration<double> due(static_cast<double>(bytes) / static_cast<double>(rate));
        next_start_ = std::max(next_start_, began) + std::chrono::duration_cast<Duration>(due);
    } else if (clients_active) {
        next_start_ = now() + std::min((now() - began) * kRestFactor, kLongestRest);
    }
}

Task<Result<>> Recovery::demand(ObjectId object, Reserve reserve, Instant deadline) {
    if (!is_lacking(object)) co_return {};
    if (!unfound_.contains(object)) {
        const std::shared_ptr<Fetch> fetch = begin_fetch(object, reserve);
        while (!fetch->outcome && now() < deadline) co_await fetch->ended.wait_until(deadline);
        const bool refused = fetch->outcome && !*fetch->outcome && fetch->outcome->error().code == Code::full;
        if (!is_lacking(object) || (refused && fetch->reserve == reserve))
            co_return fetch->outcome.value_or(Result<>());
    }
    co_return fail(Code::retry, "the object has not arrived yet");
}

std::shared_ptr<Recovery::Fetch> Recovery::begin_fetch(const ObjectId& object, Reserve reserve) {
    if (const auto found = fetches_.find(object); found != fetches_.end()) return found->second;
    auto fetch = fetches_[object] = std::make_shared<Fetch>();
    fetch->reserve = reserve;
    spawn(run_fetch(shared_from_this(), object, fetch));
    return fetch;
}

Task<> Recovery::run_fetch(std::shared_ptr<Recovery> self, ObjectId object, std::shared_ptr<Fetch> fetch) {
    const auto turn = co_await self->transfers_.acquire();
    fetch->outcome = co_await self->fetch_object(object, fetch->reserve);
    self->fetches_.erase(object);
    fetch->ended.notify_all();
}

Task<Result<>> Recovery::fetch_object(ObjectId object, Reserve reserve) {
    if (serving_->ended || !is_lacking(object)) co_return serving_->check_current();
    if (serving_->catalog().code_of(object.shard.pool)) co_return co_await fetch_fragment(object, reserve);
    const Version wanted = serving_->store->table().find(object).wanted;
    auto update = co_await stage_copy(*serving_, object, wanted, reserve);
    if (!update && update.error().code == Code::exists) co_return co_await keep_own_version(object);
    if (!update && update.error().code == Code::missing) update = co_await give_up_or_wait(object, wanted);
    if (!update) co_return pass_on(update);

    store::Transaction transaction;
    transaction.updates.push_back(std::move(*update));
    auto done = co_await serving_->commit(std::move(transaction));
    if (done) ++serving_->counters.objects_recovered;
    if (serving_->store->table().lacking() == 0) serving_->changed.notify_all();
    co_return done;
}

Task<Result<>> Recovery::fetch_fragment(ObjectId fragment, Reserve reserve) {
    const Version wanted = serving_->store->table().find(fragment).wanted;
    const auto is_missing = [](const Result<store::Update>& update) {
        return !update && update.error().code == Code::missing;
    };
    const std::function<bool(const ObjectState&)> is_wanted = [wanted](const ObjectState& state) {
        return state.wanted == wanted;
    };
    auto update = co_await stage_copy(*serving_, fragment, wanted, reserve);
    if (is_missing(update)) update = co_await stage_rebuilt(*serving_, fragment, wanted, reserve, false);
    if (is_missing(update) && is_lacking(fragment)) {
        auto absent = whereabouts(*serving_, fragment, wanted).absent;
        if (!absent.empty()) co_return wait_for(fragment, std::move(absent));
        log::error("too few fragments are left to make all of {}", to_string(fragment));
        update = co_await stage_rebuilt(*serving_, fragment, wanted, reserve, true);
    }
    if (!update) co_return pass_on(update);
    const auto done = co_await replace_fragment(*serving_, std::move(*update), is_wanted);
    if (done) ++serving_->counters.objects_recovered;
    if (serving_->store->table().lacking() == 0) serving_->changed.notify_all();
    co_return done;
}

std::unexpected<Error> Recovery::wait_for(const ObjectId& object, membership::NodeSet absent) {
    unfound_.insert(object);
    awaited_.merge(absent);
    serving_->set_awaited({.what = Wait::For::objects}, awaited_);
    return fail(Code::retry, "only absent nodes have the object");
}

/// Lets a write that was never acknowledged take effect after all. No write has gone to the object since it
/// was found lacking, so in the next epoch this node is a source with the highest version, and wins.
Task<Result<>> Recovery::keep_own_version(ObjectId object) {
    // With a change on its way, the layer may already be a snapshot's elsewhere.
    if (!serving_->ended && serving_->cluster.view().catalog_is_current &&
        serving_->catalog().is_written_to(object.layer)) {
        log::warning("keeping an unanswered write to {}, since what it replaced has no good copy",
                     to_string(object));
        store::Transaction transaction;
        transaction.updates.push_back({.object = object, .state = serving_->store->table().find(object)});
        transaction.updates.back().state.wanted = {};
        // First, so that nobody reads this version in an epoch that has chosen another.
        serving_->cluster.end_epoch(serving_->epoch());
        (void)co_await serving_->store->commit(std::move(transaction));
    }
    co_return fail(Code::retry, "the object's version has yet to be agreed on");
}

/// For a version that no member has. The result goes by that version, so that all holders agree.
Task<Result<store::Update>> Recovery::give_up_or_wait(ObjectId object, Version wanted) {
    if (serving_->ended || !is_lacking(object)) co_return fail(Code::retry, "the object is no longer wanted");
    protocol::HolderHistory::Fates fates = whereabouts(*serving_, object, wanted);
    if (!fates.absent.empty()) co_return wait_for(object, std::move(fates.absent));

    // Unless a node was lost, a peering that never took effect has replaced it by a version that is as good:
    // the two differ only in writes that were never acknowledged.
    const auto best = co_await find_best_version(*serving_, object, wanted);
    if (!best) co_return pass_on(best);
    const bool lost = fates.any_lost && *best != wanted;
    if (lost && !*best && serving_->level() < kLevel2) co_return co_await stage_bad_blocks(object, wanted);
    Result<store::Update> update =
        store::Update{.object = object, .state = serving_->store->table().find(object)};
    if (*best && *best != update->state.version)
        update = co_await stage_copy(*serving_, object, *best, Reserve::keep);
    if (!update) co_return update;

    Marks marks{.lost = update->state.lost(), .bad = update->state.bad()};
    // Under the later version, a gap would no longer show.
    if (const std::uint32_t count = serving_->catalog().lost_in_gap(object, *best);
        count > serving_->catalog().lost_in_gap(object, wanted))
        marks.lost |= set_of({.count = count});
    if (lost) log::error("the newest version of {} is lost", to_string(object));
    if (lost && serving_->level() >= kLevel2) marks.lost.set();
    const catalog::LayerTree::Node* layer = serving_->catalog().layers.nodes().find(object.layer);
    update->state = {
        .version = wanted, .marks = share(marks), .unsettled = layer != nullptr && layer->scheme.code};
    co_return update;
}

/// For level 1, which has no marks: blocks that fail their checksums. Reading them is an error, and writing
/// them mends them.
Task<Result<store::Update>> Recovery::stage_bad_blocks(ObjectId object, Version wanted) {
    if (serving_->store->room() < kBlocksPerObject)
        co_return fail(Code::full, "the store is too full to take a copy");
    log::error("every copy of {} is lost", to_string(object));
    std::vector<std::uint32_t> blocks(kBlocksPerObject);
    std::iota(blocks.begin(), blocks.end(), 0);
    const Buffer zeros = Buffer::zeroed(kObjectBytes);
    std::vector<std::uint64_t> checksums;
    checksums.reserve(blocks.size());
    for (const std::uint32_t block : blocks) {
        checksums.push_back(~block_checksum(object, block, block_at(zeros, block)));
    }
    store::Update update{.object = object, .state = {.version = wanted}};
    if (auto staged = co_await serving_->store->stage(update, blocks, checksums, zeros); !staged)
        co_return pass_on(staged);
    co_return update;
}

}  // namespace sheepfold::replica

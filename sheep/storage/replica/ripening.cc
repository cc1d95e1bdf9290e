#include "storage/replica/ripening.h"

#include "coding/generation.h"
#include "storage/replica/replica_epoch.h"

namespace sheepfold::replica {
namespace {

constexpr std::size_t kMostDueAtOnce = 1024;
constexpr std::size_t kLooksBetweenBreaths = 256;
/// An object that is being filled is given the time to get full.
constexpr Duration kFillingTime = 5s;

}  // namespace

bool has_its_zones(ReplicaEpoch& serving, const ObjectId& object) {
    const catalog::LayerTree::Node* layer = serving.catalog().layers.nodes().find(object.layer);
    if (layer == nullptr || !layer->scheme.code) return false;
    const auto stripe = coding::Stripe::of(*layer, object.index, 0, serving.map.record().parameters.buckets);
    const Holders* holders = serving.map.holders(stripe.first.shard);
    return holders != nullptr && holders->writable;
}

bool is_first_holder(ReplicaEpoch& serving, const ObjectId& object) {
    return serving.open.contains(object.shard) &&
           serving.map.holders(object.shard)->nodes.front()->id == serving.self();
}

void Ripening::note(const Write& write) {
    if (write.encoding == Write::Encoding::none) return;
    if (write.encoding == Write::Encoding::done) {
        activities_.erase(write.object);
        return;
    }
    Activity& activity = activities_.try_emplace(write.object, Activity{now(), now()}).first->second;
    if (write.encoding == Write::Encoding::put_off) activity = {.waits_since = now(), .written_at = now()};
    if (write.filler == Write::Filler::coded) return;
    activity.written_at = now();
    activity.blocks = std::min(activity.blocks + write.range.count, kBlocksPerObject);
}

bool Ripening::has_waited_since(const ObjectId& object, Instant time) const {
    const auto found = activities_.find(object);
    return found == activities_.end() || found->second.waits_since <= time;
}

std::optional<coding::Heat> Ripening::heat_of(const ReplicaEpoch& serving, const ObjectId& object) const {
    const auto found = activities_.find(object);
    const Activity activity = found == activities_.end() ? Activity{started_at_, started_at_} : found->second;
    if (!serving.catalog().writer_of(object.layer) ||
        now() - activity.written_at >= std::chrono::seconds(serving.catalog().get(kEncodeDelay)))
        return coding::Heat::cold;
    if (activity.blocks >= coding::kBlocksBetweenLooks && now() - activity.waits_since >= kFillingTime)
        return coding::Heat::hot;
    return std::nullopt;
}

Task<std::vector<Ripening::Due>> Ripening::collect(ReplicaEpoch& serving) {
    const std::set<ObjectId>& unsettled = serving.store->table().unsettled();
    // Those that have been deleted, or have moved away, leave no word.
    if (activities_.size() > 2 * unsettled.size())
        std::erase_if(activities_, [&](const auto& entry) { return !unsettled.contains(entry.first); });
    std::vector<Due> due;
    for (std::size_t looks = 1; looks <= unsettled.size() && due.size() < kMostDueAtOnce && !serving.ended;
         ++looks) {
        const auto next = unsettled.upper_bound(cursor_);
        cursor_ = next == unsettled.end() ? *unsettled.begin() : *next;
        const auto heat = is_first_holder(serving, cursor_) ? heat_of(serving, cursor_) : std::nullopt;
        if (heat && has_its_zones(serving, cursor_)) due.push_back({.object = cursor_, .heat = *heat});
        if (looks % kLooksBetweenBreaths == 0) co_await breathe();
    }
    co_return due;
}

}  // namespace sheepfold::replica

#include "storage/disks/disk_placement.h"

#include <numeric>
#include <optional>

#include "sheepfold/cluster/placement.h"

namespace sheepfold::disks {
namespace {

/// Disks are evened out once one has this much more than its share.
constexpr double kTolerance = 0.04;

struct Item {
    ShardId shard;
    std::optional<std::size_t> home;
    std::uint64_t objects = 0;
    /// A disk with an older copy, to which a move costs only the difference.
    std::optional<std::size_t> former;
};

Item find_item(ShardId shard, std::span<const Contents> disks) {
    Item item{.shard = shard};
    Epoch newest;
    for (std::size_t disk = 0; disk < disks.size(); ++disk) {
        const store::ShardState* found = disks[disk].shards.find(shard);
        if (found == nullptr) continue;
        if (item.home && found->activated <= newest) {
            item.former = disk;
            continue;
        }
        item.former = std::exchange(item.home, disk);
        item.objects = found->objects;
        newest = found->activated;
    }
    return item;
}

/// One measure of load, in objects or in shards, against what each disk should have.
class Scales {
public:
    Scales(std::span<const Contents> disks, std::uint64_t total, std::string_view disk_class)
        : loads_(disks.size()) {
        const auto fitness = [disk_class](const Contents& disk) {
            return std::pair(disk_class.empty() || disk.disk_class == disk_class, !disk.draining);
        };
        const auto best = fitness(*std::ranges::max_element(disks, {}, fitness));
        double sizes = 0;
        for (const Contents& disk : disks)
            sizes +=
                shares_.emplace_back(fitness(disk) < best ? 0 : static_cast<double>(disk.space.usable) + 1);
        for (double& share : shares_) share *= static_cast<double>(total + 1) / sizes;
    }

    void add(std::size_t disk, std::uint64_t load) { loads_[disk] += static_cast<double>(load); }
    void take(std::size_t disk, std::uint64_t load) { loads_[disk] -= static_cast<double>(load); }
    [[nodiscard]] bool takes_any(std::size_t disk) const { return shares_[disk] > 0; }
    /// As a part of its share.
    [[nodiscard]] double fill(std::size_t disk, std::uint64_t more = 0) const {
        return (loads_[disk] + static_cast<double>(more)) / shares_[disk];
    }
    [[nodiscard]] bool is_uneven() const {
        for (std::size_t disk = 0; disk < loads_.size(); ++disk) {
            if (takes_any(disk) && fill(disk) > 1 + kTolerance) return true;
        }
        return false;
    }

private:
    std::vector<double> shares_;
    std::vector<double> loads_;
};

class Table {
public:
    Table(std::span<const ShardId> shards, std::span<const Contents> disks, std::string_view disk_class)
        : items_(find_items(shards, disks)),
          by_use_(disks, count_objects(items_), disk_class),
          by_number_(disks, shards.size(), disk_class) {
        std::uint64_t used = 0;
        std::uint64_t objects = 1;
        for (const Contents& disk : disks) {
            used += disk.space.used;
            for (const auto& [shard, state] : disk.shards) objects += state.objects;
            spare_.push_back(static_cast<std::int64_t>(disk.space.room) -
                             static_cast<std::int64_t>(guest_margin(disk.space.size) * kBlockBytes));
        }
        object_bytes_ = used / objects;
        for (Item& item : items_) {
            if (item.home && !by_use_.takes_any(*item.home)) item.home.reset();
            if (item.home) count(item);
        }
    }

    /// In the order of their buckets, so that the objects of a VDI go round the disks.
    void place_homeless() {
        for (Item& item : items_) {
            if (item.home) continue;
            put(item, emptiest(scales_for(item), item));
        }
    }

    /// Shards with objects move by use, the largest first. Empty ones then even out the number of shards, by
    /// which the disks will fill.
    std::uint64_t even_out(const std::function<bool(ShardId)>& may_move) {
        const bool uneven_use = by_use_.is_uneven();
        if (!uneven_use && !by_number_.is_uneven()) return 0;
        std::vector<Item*> order;
        for (Item& item : items_) {
            if (item.objects == 0 || uneven_use) order.push_back(&item);
        }
        std::ranges::sort(order, std::greater(), [](const Item* item) {
            return std::tuple(item->objects > 0 && item->former, item->objects, mix(item->shard.packed()));
        });
        std::uint64_t moved = 0;
        for (Item* item : order) {
            if (helps_to_move(*item) && may_move(item->shard)) moved += move(*item);
        }
        return moved;
    }

    [[nodiscard]] std::vector<std::size_t> homes() const {
        std::vector<std::size_t> all;
        all.reserve(items_.size());
        for (const Item& item : items_) all.push_back(*item.home);
        return all;
    }

private:
    static std::vector<Item> find_items(std::span<const ShardId> shards, std::span<const Contents> disks) {
        std::vector<Item> items;
        items.reserve(shards.size());
        for (const ShardId shard : shards) items.push_back(find_item(shard, disks));
        return items;
    }

    static std::uint64_t count_objects(const std::vector<Item>& items) {
        return std::accumulate(items.begin(), items.end(), std::uint64_t{0},
                               [](std::uint64_t sum, const Item& item) { return sum + item.objects; });
    }

    static std::uint64_t load_of(const Item& item) { return std::max<std::uint64_t>(item.objects, 1); }
    [[nodiscard]] const Scales& scales_for(const Item& item) const {
        return item.objects > 0 ? by_use_ : by_number_;
    }
    [[nodiscard]] bool fits(std::size_t disk, const Item& item) const {
        return std::cmp_greater(spare_[disk], item.objects * object_bytes_);
    }

    /// Of those with room, if any has.
    [[nodiscard]] std::size_t emptiest(const Scales& scales, const Item& item) const {
        std::optional<std::size_t> best;
        const auto rank = [&](std::size_t disk) {
            return std::pair(!fits(disk, item), scales.fill(disk, load_of(item)));
        };
        for (std::size_t disk = 0; disk < spare_.size(); ++disk) {
            if (scales.takes_any(disk) && (!best || rank(disk) < rank(*best))) best = disk;
        }
        return *best;
    }

    [[nodiscard]] std::size_t target_of(const Item& item) const {
        const Scales& scales = scales_for(item);
        const bool can_go_back =
            item.former && scales.takes_any(*item.former) && scales.fill(*item.former, load_of(item)) <= 1;
        return can_go_back ? *item.former : emptiest(scales, item);
    }

    [[nodiscard]] bool helps_to_move(const Item& item) const {
        const Scales& scales = scales_for(item);
        if (scales.fill(*item.home) <= 1) return false;
        const std::size_t target = target_of(item);
        return fits(target, item) && scales.fill(target, load_of(item)) < scales.fill(*item.home);
    }

    std::uint64_t move(Item& item) {
        const std::size_t target = target_of(item);
        by_use_.take(*item.home, item.objects);
        by_number_.take(*item.home, 1);
        put(item, target);
        return item.objects;
    }

    void put(Item& item, std::size_t disk) {
        item.home = disk;
        spare_[disk] -= static_cast<std::int64_t>(item.objects * object_bytes_);
        count(item);
    }

    void count(const Item& item) {
        by_use_.add(*item.home, item.objects);
        by_number_.add(*item.home, 1);
    }

    std::vector<Item> items_;
    Scales by_use_;
    Scales by_number_;
    /// In bytes, beside the guests' margin.
    std::vector<std::int64_t> spare_;
    /// On average.
    std::uint64_t object_bytes_ = 0;
};

}  // namespace

DiskPlan place_on_disks(std::span<const ShardId> shards, std::span<const Contents> disks,
                        const std::function<bool(ShardId)>& may_move, std::string_view disk_class) {
    if (disks.size() == 1) return {.homes = std::vector<std::size_t>(shards.size())};
    Table table(shards, disks, disk_class);
    table.place_homeless();
    const std::uint64_t moved = table.even_out(may_move);
    return {.homes = table.homes(), .objects_moved = moved};
}

}  // namespace sheepfold::disks

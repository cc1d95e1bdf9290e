#include "storage/disks/dealing.h"

#include <numeric>
#include <optional>

#include "sheepfold/cluster/placement.h"

namespace sheepfold::disks {
namespace {

/// Disks are evened out once one has this much more than its share.
constexpr double kTolerance = 0.04;

struct Card {
    ShardId shard;
    std::optional<std::size_t> home;
    std::uint64_t objects = 0;
    /// A disk with an older copy, to which a move costs only the difference.
    std::optional<std::size_t> former;
};

Card find_card(ShardId shard, std::span<const Contents> disks) {
    Card card{.shard = shard};
    Epoch newest;
    for (std::size_t disk = 0; disk < disks.size(); ++disk) {
        const store::ShardState* found = disks[disk].shards.find(shard);
        if (found == nullptr) continue;
        if (card.home && found->activated <= newest) {
            card.former = disk;
            continue;
        }
        card.former = std::exchange(card.home, disk);
        card.objects = found->objects;
        newest = found->activated;
    }
    return card;
}

/// One measure of load, in objects or in shards, against what each disk should have.
class Scales {
public:
    Scales(std::span<const Contents> disks, std::uint64_t total) : loads_(disks.size()) {
        const auto is_open = [](const Contents& disk) { return !disk.draining; };
        const bool any_open = std::ranges::any_of(disks, is_open);
        double sizes = 0;
        for (const Contents& disk : disks)
            sizes += shares_.emplace_back(
                disk.draining && any_open ? 0 : static_cast<double>(disk.space.usable) + 1);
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
    Table(std::span<const ShardId> shards, std::span<const Contents> disks)
        : cards_(find_cards(shards, disks)),
          by_use_(disks, count_objects(cards_)),
          by_number_(disks, shards.size()) {
        std::uint64_t used = 0;
        std::uint64_t objects = 1;
        for (const Contents& disk : disks) {
            used += disk.space.used;
            for (const auto& [shard, state] : disk.shards) objects += state.objects;
            spare_.push_back(static_cast<std::int64_t>(disk.space.room) -
                             static_cast<std::int64_t>(guest_margin(disk.space.size) * kBlockBytes));
        }
        object_bytes_ = used / objects;
        for (Card& card : cards_) {
            if (card.home && !by_use_.takes_any(*card.home)) card.home.reset();
            if (card.home) count(card);
        }
    }

    /// In the order of their buckets, so that the objects of a VDI go round the disks.
    void place_homeless() {
        for (Card& card : cards_) {
            if (card.home) continue;
            put(card, emptiest(scales_for(card), card));
        }
    }

    /// Shards with objects move by use, the largest first. Empty ones then even out the number of shards, by
    /// which the disks will fill.
    std::uint64_t even_out(const std::function<bool(ShardId)>& may_move) {
        const bool uneven_use = by_use_.is_uneven();
        if (!uneven_use && !by_number_.is_uneven()) return 0;
        std::vector<Card*> order;
        for (Card& card : cards_) {
            if (card.objects == 0 || uneven_use) order.push_back(&card);
        }
        std::ranges::sort(order, std::greater(), [](const Card* card) {
            return std::tuple(card->objects > 0 && card->former, card->objects, mix(card->shard.packed()));
        });
        std::uint64_t moved = 0;
        for (Card* card : order) {
            if (helps_to_move(*card) && may_move(card->shard)) moved += move(*card);
        }
        return moved;
    }

    [[nodiscard]] std::vector<std::size_t> homes() const {
        std::vector<std::size_t> all;
        all.reserve(cards_.size());
        for (const Card& card : cards_) all.push_back(*card.home);
        return all;
    }

private:
    static std::vector<Card> find_cards(std::span<const ShardId> shards, std::span<const Contents> disks) {
        std::vector<Card> cards;
        cards.reserve(shards.size());
        for (const ShardId shard : shards) cards.push_back(find_card(shard, disks));
        return cards;
    }

    static std::uint64_t count_objects(const std::vector<Card>& cards) {
        return std::accumulate(cards.begin(), cards.end(), std::uint64_t{0},
                               [](std::uint64_t sum, const Card& card) { return sum + card.objects; });
    }

    static std::uint64_t load_of(const Card& card) { return std::max<std::uint64_t>(card.objects, 1); }
    [[nodiscard]] const Scales& scales_for(const Card& card) const {
        return card.objects > 0 ? by_use_ : by_number_;
    }
    [[nodiscard]] bool fits(std::size_t disk, const Card& card) const {
        return std::cmp_greater(spare_[disk], card.objects * object_bytes_);
    }

    /// Of those with room, if any has.
    [[nodiscard]] std::size_t emptiest(const Scales& scales, const Card& card) const {
        std::optional<std::size_t> best;
        const auto rank = [&](std::size_t disk) {
            return std::pair(!fits(disk, card), scales.fill(disk, load_of(card)));
        };
        for (std::size_t disk = 0; disk < spare_.size(); ++disk) {
            if (scales.takes_any(disk) && (!best || rank(disk) < rank(*best))) best = disk;
        }
        return *best;
    }

    [[nodiscard]] std::size_t target_of(const Card& card) const {
        const Scales& scales = scales_for(card);
        const bool can_go_back =
            card.former && scales.takes_any(*card.former) && scales.fill(*card.former, load_of(card)) <= 1;
        return can_go_back ? *card.former : emptiest(scales, card);
    }

    [[nodiscard]] bool helps_to_move(const Card& card) const {
        const Scales& scales = scales_for(card);
        if (scales.fill(*card.home) <= 1) return false;
        const std::size_t target = target_of(card);
        return fits(target, card) && scales.fill(target, load_of(card)) < scales.fill(*card.home);
    }

    std::uint64_t move(Card& card) {
        const std::size_t target = target_of(card);
        by_use_.take(*card.home, card.objects);
        by_number_.take(*card.home, 1);
        put(card, target);
        return card.objects;
    }

    void put(Card& card, std::size_t disk) {
        card.home = disk;
        spare_[disk] -= static_cast<std::int64_t>(card.objects * object_bytes_);
        count(card);
    }

    void count(const Card& card) {
        by_use_.add(*card.home, card.objects);
        by_number_.add(*card.home, 1);
    }

    std::vector<Card> cards_;
    Scales by_use_;
    Scales by_number_;
    /// In bytes, beside the guests' margin.
    std::vector<std::int64_t> spare_;
    /// On average.
    std::uint64_t object_bytes_ = 0;
};

}  // namespace

Deal deal_shards(std::span<const ShardId> shards, std::span<const Contents> disks,
                 const std::function<bool(ShardId)>& may_move) {
    if (disks.size() == 1) return {.homes = std::vector<std::size_t>(shards.size())};
    Table table(shards, disks);
    table.place_homeless();
    const std::uint64_t moved = table.even_out(may_move);
    return {.homes = table.homes(), .objects_moved = moved};
}

}  // namespace sheepfold::disks

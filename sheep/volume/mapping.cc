#include "volume/mapping.h"

#include "volume/comparison.h"

namespace sheepfold::volume {
namespace {

constexpr std::size_t kMostLooksAtOnce = 32;
/// An answer ends after so many objects have been looked into.
constexpr std::size_t kMostLooks = 256;
/// Up to so many objects, looking into each costs less than asking all members which exist.
constexpr std::uint64_t kFewObjects = 4;
constexpr std::uint64_t kMostObjectsToList = 4096;

class Mapping {
public:
    Mapping(Gateway& gateway, const Client& client, MapRequest request)
        : gateway_(gateway),
          client_(client),
          request_(request),
          comparison_(gateway, client, request.vdi, request.since),
          shared_(gateway.shared(request.vdi)),
          at_(request.offset),
          end_(request.offset + request.length) {}

    Task<Result<std::vector<Extent>>> run() {
        for (std::size_t batch = 1, looks = 0; at_ < end_ && looks < kMostLooks;
             batch = std::min(2 * batch, kMostLooksAtOnce)) {
            if (is_worth_listing()) {
                if (auto listed = co_await list(); !listed) co_return pass_on(listed);
            }
            skip_what_does_not_exist();
            // The last extent may go on, unless one more has begun.
            if (extents_.size() > request_.most_extents) break;
            const auto looked = co_await look(batch);
            if (!looked) co_return pass_on(looked);
            if (extents_.size() > request_.most_extents) break;
            looks += *looked;
        }
        extents_.resize(std::min(extents_.size(), request_.most_extents));
        co_return std::move(extents_);
    }

private:
    [[nodiscard]] bool is_worth_listing() const {
        const GatewayEpochPointer& serving = gateway_.context().serving;
        return !existing_ && last_was_empty_ && end_ - at_ > kFewObjects * kObjectBytes && serving &&
               serving->map.record().level >= kLevel2;
    }

    Task<Result<>> list() {
        const std::uint64_t first = at_ / kObjectBytes;
        end_ = std::min(end_, (first + kMostObjectsToList) * kObjectBytes);
        const Selection window{.first = static_cast<std::uint32_t>(first),
                               .count = static_cast<std::uint32_t>(divide_up(end_, kObjectBytes) - first)};
        auto listed = co_await comparison_.objects(window);
        if (!listed) co_return pass_on(listed);
        existing_ = std::move(*listed);
        co_return {};
    }

    /// The first offset from there on at which an object may exist.
    [[nodiscard]] std::uint64_t next_existing(std::uint64_t offset) const {
        if (!existing_) return offset;
        const auto next = std::ranges::lower_bound(*existing_, offset / kObjectBytes);
        return next == existing_->end() ? end_ : std::clamp(*next * kObjectBytes, offset, end_);
    }

    void skip_what_does_not_exist() { add(next_existing(at_), true); }

    void add(std::uint64_t until, bool hole) {
        if (until == at_) return;
        if (extents_.empty() || extents_.back().hole != hole) extents_.push_back({.hole = hole});
        extents_.back().length += until - std::exchange(at_, until);
    }

    /// Whether each block holds data or, given a snapshot, may differ from that.
    Task<Result<std::vector<bool>>> mark(Piece piece) {
        const Lookup lookup{.index = piece.index, .range = piece.blocks(), .with_data = false};
        if (request_.since) co_return co_await comparison_.blocks(lookup);
        const auto found = co_await shared_->look_up(client_, lookup);
        if (!found) co_return pass_on(found);
        std::vector<bool> marks;
        marks.reserve(found->blocks.size());
        for (const Finding& block : found->blocks)
            marks.push_back(block.info.state == BlockState::data || block.lost);
        co_return marks;
    }

    /// Into up to so many objects. Returns how many.
    Task<Result<std::size_t>> look(std::size_t most) {
        std::vector<Piece> pieces;
        std::vector<Task<Result<std::vector<bool>>>> lookups;
        for (std::uint64_t offset = at_; offset < end_ && pieces.size() < most;
             offset = next_existing(pieces.back().end_in_vdi()))
            lookups.push_back(mark(pieces.emplace_back(Piece::first_of(offset, end_))));
        const auto maps = co_await when_all(std::move(lookups));
        for (std::size_t i = 0; i < pieces.size(); ++i) {
            if (!maps[i]) co_return pass_on(maps[i]);
            skip_what_does_not_exist();
            for (const bool marked : *maps[i])
                add(std::min(at_ - at_ % kBlockBytes + kBlockBytes, pieces[i].end_in_vdi()), !marked);
            last_was_empty_ = std::ranges::count(*maps[i], true) == 0;
        }
        co_return pieces.size();
    }

    Gateway& gateway_;
    const Client& client_;
    MapRequest request_;
    Comparison comparison_;
    std::shared_ptr<SharedVdi> shared_;
    std::uint64_t at_;
    std::uint64_t end_;
    std::vector<Extent> extents_;
    bool last_was_empty_ = false;
    /// From where they were listed to the end.
    std::optional<std::vector<std::uint32_t>> existing_;
};

}  // namespace

Task<Result<std::vector<Extent>>> map_range(Gateway& gateway, const Client& client, MapRequest request) {
    Mapping mapping(gateway, client, request);
    co_return co_await mapping.run();
}

}  // namespace sheepfold::volume

#include "protocol/peering_messages.h"

#include <algorithm>

namespace sheepfold::protocol {
namespace {

void pack(pb::Shards& request, Level level) {
    const auto& buckets = request.buckets();
    if (level < kLevel2 || buckets.empty() ||
        std::ranges::adjacent_find(buckets, std::greater_equal()) != buckets.end())
        return;
    const std::size_t bytes = *buckets.rbegin() / 8 + 1;
    // A bucket in a list takes two bytes.
    if (std::cmp_greater(bytes, 2 * buckets.size())) return;
    std::string& set = *request.mutable_bucket_set() = std::string(bytes, '\0');
    for (const std::uint32_t bucket : buckets)
        set[bucket / 8] = static_cast<char>(set[bucket / 8] | 1 << bucket % 8);
    request.clear_buckets();
}

bool is_alike(const pb::Survey::Shard& one, const pb::Survey::Shard& other) {
    const auto is_plain = [](const pb::Survey::Shard& shard) {
        return shard.objects() == 0 && shard.lacking() == 0 && !shard.has_home() && !shard.has_leftovers();
    };
    return is_plain(one) && is_plain(other) && one.activated() == other.activated();
}

}  // namespace

wire::Message encode(pb::Shards request, Level level) {
    pack(request, level);
    return wire::to_message(request);
}

wire::Message encode(pb::Activate request, Level level) {
    pack(*request.mutable_shards(), level);
    return wire::to_message(request);
}

void unpack(pb::Shards& request) {
    const std::string& set = request.bucket_set();
    if (!set.empty()) request.clear_buckets();
    for (std::uint32_t bucket = 0; bucket <= UINT16_MAX && bucket / 8 < set.size(); ++bucket) {
        if ((set[bucket / 8] >> bucket % 8 & 1) != 0) request.add_buckets(bucket);
    }
}

wire::Message encode(pb::Survey answer, const pb::Shards& request) {
    if (request.bucket_set().empty()) return wire::to_message(answer);
    pb::Survey packed;
    auto asked = request.buckets().begin();
    pb::Survey::Shard* last = nullptr;
    for (pb::Survey::Shard& shard : *answer.mutable_shards()) {
        const bool follows = *asked == shard.bucket();
        asked = std::next(std::find(asked, request.buckets().end(), shard.bucket()));
        if (follows && last != nullptr && is_alike(*last, shard)) {
            last->set_repeats(last->repeats() + 1);
        } else {
            last = &(*packed.add_shards() = std::move(shard));
        }
    }
    return wire::to_message(packed);
}

Result<> read_survey(const pb::Survey& answer, const pb::Shards& request,
                     const std::function<void(std::uint16_t, const pb::Survey::Shard&)>& visit) {
    const auto end = request.buckets().end();
    auto asked = request.buckets().begin();
    for (const pb::Survey::Shard& shard : answer.shards()) {
        asked = std::find(asked, end, shard.bucket());
        if (end - asked <= shard.repeats())
            return fail(Code::corrupt, "a node told of other shards than it was asked about");
        for (std::uint32_t count = 0; count <= shard.repeats(); ++count)
            visit(static_cast<std::uint16_t>(*asked++), shard);
    }
    return {};
}

}  // namespace sheepfold::protocol

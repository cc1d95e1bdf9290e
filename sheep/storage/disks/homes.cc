#include "storage/disks/homes.h"

#include "coding/messages.h"
#include "peering.pb.h"
#include "proto/convert.h"
#include "protocol/peering_messages.h"

namespace sheepfold::disks {
namespace {

using wire::Method;

template <typename Proto>
using ByDisk = std::map<std::uint16_t, std::pair<Disk*, Proto>>;

Task<wire::Reply> ask_across(Disk& disk, Method method, wire::Message request) {
    co_return co_await run_on(disk.thread, [&] { return disk.handle(method, std::move(request)); });
}

template <typename Proto>
Proto& request_to(Disk* disk, ByDisk<Proto>& requests) {
    return requests.try_emplace(disk->number, disk, Proto()).first->second.second;
}

template <typename Proto>
ByDisk<Proto> to_all(const Homes& homes, const Proto& request) {
    ByDisk<Proto> requests;
    for (Disk* disk : homes.disks) request_to(disk, requests) = request;
    return requests;
}

/// Fails if any of them does.
template <typename Answer, typename Proto>
Task<Result<ByDisk<Answer>>> ask_each(Method method, ByDisk<Proto> requests) {
    std::vector<Task<wire::Reply>> calls;
    calls.reserve(requests.size());
    for (const auto& [number, entry] : requests)
        calls.push_back(ask(*entry.first, method, wire::to_message(entry.second)));
    const auto replies = co_await when_all(std::move(calls));
    ByDisk<Answer> answers;
    auto reply = replies.begin();
    for (const auto& [number, entry] : requests) {
        auto answer = wire::parse_reply<Answer>(*reply++);
        if (!answer) co_return pass_on(answer);
        request_to(entry.first, answers) = std::move(*answer);
    }
    co_return answers;
}

/// For requests whose answer is empty.
template <typename Proto>
Task<wire::Reply> tell_each(Method method, ByDisk<Proto> requests) {
    const auto answers = co_await ask_each<pb::Indexes>(method, std::move(requests));
    if (!answers) co_return pass_on(answers);
    co_return wire::Message();
}

ShardId shard_in(const pb::Shards& shards, std::uint32_t bucket) {
    return {.pool = pool_numbered(shards.pool()), .bucket = static_cast<std::uint16_t>(bucket)};
}

void add_part(const pb::Shards& whole, int position, pb::Shards& part) {
    part.set_epoch(whole.epoch());
    part.set_pool(whole.pool());
    part.set_catalog_sequence(whole.catalog_sequence());
    part.add_buckets(whole.buckets(position));
    if (position < whole.whole_copies_size()) part.add_whole_copies(whole.whole_copies(position));
}

std::unexpected<Error> no_holder() {
    return fail(Code::failed, "the nodes disagree on who holds a shard");
}

struct Surveyed {
    /// The disk that has activated the shard last, and the node's answer.
    Disk* source = nullptr;
    pb::Survey::Shard shard;
};

Task<Result<std::map<std::uint32_t, Surveyed>>> survey_all(const Homes& homes, const pb::Shards& request) {
    pb::Shards plain = request;
    plain.clear_bucket_set();
    const auto answers = co_await ask_each<pb::Survey>(Method::survey, to_all(homes, plain));
    if (!answers) co_return pass_on(answers);
    std::map<std::uint32_t, std::vector<std::pair<Disk*, const pb::Survey::Shard*>>> copies;
    for (const auto& [number, entry] : *answers) {
        for (const pb::Survey::Shard& shard : entry.second.shards())
            copies[shard.bucket()].emplace_back(entry.first, &shard);
    }
    std::map<std::uint32_t, Surveyed> found;
    for (const auto& [bucket, all] : copies) {
        const auto newest =
            std::ranges::max(all, {}, [](const auto& copy) { return copy.second->activated(); });
        pb::Survey::Shard& shard = (found[bucket] = {newest.first, *newest.second}).shard;
        const Disk* home = homes.of(shard_in(request, bucket));
        if (home == nullptr) continue;
        shard.set_has_leftovers(all.size() > 1 || newest.first != home);
        if (newest.first == home) continue;
        pb::Survey::Shard& at_home = *shard.mutable_home();
        for (const auto& [disk, copy] : all) {
            if (disk == home) at_home = *copy;
        }
    }
    co_return found;
}

Task<wire::Reply> survey(const Homes& homes, const pb::Shards& request) {
    auto found = co_await survey_all(homes, request);
    if (!found) co_return pass_on(found);
    pb::Survey answer;
    for (auto& [bucket, entry] : *found) *answer.add_shards() = std::move(entry.shard);
    co_return protocol::encode(std::move(answer), request);
}

Task<wire::Reply> list_objects(const Homes& homes, const pb::Shards& request) {
    auto found = co_await survey_all(homes, request);
    if (!found) co_return pass_on(found);
    ByDisk<pb::Shards> requests;
    for (int i = 0; i < request.buckets_size(); ++i) {
        Disk* source = (*found)[request.buckets(i)].source;
        if (source == nullptr) co_return fail(Code::retry, "this node no longer has the shard");
        add_part(request, i, request_to(source, requests));
    }
    auto answers = co_await ask_each<pb::Listings>(Method::list_objects, std::move(requests));
    if (!answers) co_return pass_on(answers);
    pb::Listings all;
    std::map<const Disk*, int> taken;
    for (const std::uint32_t bucket : request.buckets()) {
        const Disk* source = found->at(bucket).source;
        *all.add_shards() = std::move(*answers->at(source->number).second.mutable_shards(taken[source]++));
    }
    co_return wire::to_message(all);
}

Task<wire::Reply> activate(const Homes& homes, const pb::Activate& request) {
    const pb::Shards& shards = request.shards();
    ByDisk<pb::Activate> requests;
    for (int i = 0; i < shards.buckets_size(); ++i) {
        Disk* home = homes.of(shard_in(shards, shards.buckets(i)));
        if (home == nullptr) co_return no_holder();
        add_part(shards, i, *request_to(home, requests).mutable_shards());
    }
    for (const pb::Listing& listing : request.listings()) {
        Disk* home = homes.of(shard_in(shards, listing.bucket()));
        if (home == nullptr) co_return no_holder();
        *request_to(home, requests).add_listings() = listing;
    }
    co_return co_await tell_each(Method::activate, std::move(requests));
}

Task<wire::Reply> open_shards(const Homes& homes, const pb::Shards& request) {
    ByDisk<pb::Shards> requests;
    for (int i = 0; i < request.buckets_size(); ++i) {
        Disk* home = homes.of(shard_in(request, request.buckets(i)));
        if (home == nullptr) co_return no_holder();
        add_part(request, i, request_to(home, requests));
    }
    co_return co_await tell_each(Method::open_shards, std::move(requests));
}

/// On a holder, it leaves the copy that serves.
Task<wire::Reply> purge(const Homes& homes, const pb::Shards& request) {
    ByDisk<pb::Shards> requests;
    for (int i = 0; i < request.buckets_size(); ++i) {
        for (Disk* disk : homes.disks) {
            if (disk != homes.of(shard_in(request, request.buckets(i))))
                add_part(request, i, request_to(disk, requests));
        }
    }
    co_return co_await tell_each(Method::purge, std::move(requests));
}

Task<wire::Reply> list_layers(const Homes& homes, const pb::LayerRequest& request) {
    const auto answers = co_await ask_each<pb::Indexes>(Method::list_layers, to_all(homes, request));
    if (!answers) co_return pass_on(answers);
    pb::Indexes all;
    for (const auto& [number, entry] : *answers) all.MergeFrom(entry.second);
    co_return wire::to_message(all);
}

Task<wire::Reply> list_damage(const Homes& homes, const pb::DamageRequest& request) {
    const auto answers = co_await ask_each<pb::Damaged>(Method::list_damage, to_all(homes, request));
    if (!answers) co_return pass_on(answers);
    pb::Damaged all;
    for (const auto& [number, entry] : *answers) {
        const pb::Damaged& part = entry.second;
        all.mutable_objects()->MergeFrom(part.objects());
        if (part.has_last_index() && (!all.has_last_index() || part.last_index() < all.last_index()))
            all.set_last_index(part.last_index());
    }
    co_return wire::to_message(all);
}

/// Those that may have something of the shard, its home first.
std::vector<Disk*> keepers_of(const Homes& homes, ShardId shard) {
    Disk* home = homes.of(shard);
    if (home != nullptr && !std::ranges::binary_search(*homes.scattered, shard)) return {home};
    std::vector<Disk*> disks = homes.disks;
    std::ranges::stable_partition(disks, [home](const Disk* disk) { return disk == home; });
    return disks;
}

/// Of the disk that has the version, or else of the one with the highest.
Task<wire::Reply> manifest(const Homes& homes, const pb::ObjectRequest& request) {
    pb::Manifest best;
    for (Disk* disk : keepers_of(homes, ShardId::unpack(request.shard()))) {
        wire::Reply reply = co_await ask(*disk, Method::manifest, wire::to_message(request));
        const auto found = wire::parse_reply<pb::Manifest>(reply);
        if (!found || !found->states().empty()) co_return reply;
        if (from_proto(found->version()) >= from_proto(best.version())) best = *found;
    }
    co_return wire::to_message(best);
}

Task<wire::Reply> pull(const Homes& homes, const pb::ObjectRequest& request) {
    const ObjectId object{.shard = ShardId::unpack(request.shard()),
                          .layer = LayerId(request.layer()),
                          .index = request.index()};
    wire::Message best;
    for (Disk* disk : keepers_of(homes, object.shard)) {
        wire::Reply reply = co_await ask(*disk, Method::pull, wire::to_message(request));
        if (!reply) co_return reply;
        if (best.data.empty()) {
            best = std::move(*reply);
            continue;
        }
        for (int i = 0; i < std::min(request.checksums_size(), request.blocks_size()) && !reply->data.empty();
             ++i) {
            const Bytes block = block_at(reply->data, i);
            if (block_checksum(object, request.blocks(i), block) == request.checksums(i))
                copy_bytes(block, block_at(best.data, i));
        }
    }
    co_return best;
}

Task<wire::Reply> find_fragments(HomesPointer homes, wire::Message request) {
    std::vector<wire::Message> found;
    for (Disk* disk : homes->disks) {
        wire::Reply reply = co_await ask(*disk, Method::find_fragments, request);
        if (!reply) co_return reply;
        found.push_back(std::move(*reply));
    }
    co_return coding::joined(std::move(found));
}

template <typename Proto>
Task<wire::Reply> serve(HomesPointer homes, Task<wire::Reply> (*answer)(const Homes&, const Proto&),
                        wire::Message request) {
    const auto parsed = protocol::decode_request<Proto>(request);
    if (!parsed) co_return pass_on(parsed);
    co_return co_await answer(*homes, *parsed);
}

}  // namespace

Task<wire::Reply> ask(Disk& disk, Method method, wire::Message request) {
    if (disk.thread.is_current()) return disk.handle(method, std::move(request));
    return ask_across(disk, method, std::move(request));
}

Task<wire::Reply> ask_disks(HomesPointer homes, Method method, wire::Message request) {
    if (homes->disks.size() == 1) return ask(*homes->disks.front(), method, std::move(request));
    switch (method) {
        case Method::survey: return serve(std::move(homes), survey, std::move(request));
        case Method::list_objects: return serve(std::move(homes), list_objects, std::move(request));
        case Method::activate: return serve(std::move(homes), activate, std::move(request));
        case Method::open_shards: return serve(std::move(homes), open_shards, std::move(request));
        case Method::purge: return serve(std::move(homes), purge, std::move(request));
        case Method::list_layers: return serve(std::move(homes), list_layers, std::move(request));
        case Method::list_damage: return serve(std::move(homes), list_damage, std::move(request));
        case Method::manifest: return serve(std::move(homes), manifest, std::move(request));
        case Method::pull: return serve(std::move(homes), pull, std::move(request));
        case Method::find_fragments: return find_fragments(std::move(homes), std::move(request));
        default: return net::refuse_unknown(method);
    }
}

}  // namespace sheepfold::disks

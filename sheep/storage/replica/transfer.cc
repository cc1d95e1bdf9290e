#include "storage/replica/transfer.h"

#include <numeric>

#include "base/log.h"
#include "proto/convert.h"
#include "storage/replica/fragments.h"

namespace sheepfold::replica {
namespace {

pb::ObjectRequest request_for(const ReplicaEpoch& serving, const ObjectId& object) {
    pb::ObjectRequest request;
    request.set_epoch(serving.epoch().value);
    request.set_shard(object.shard.packed());
    request.set_layer(object.layer.value);
    request.set_index(object.index);
    return request;
}

ObjectId object_of(const pb::ObjectRequest& request) {
    return {.shard = ShardId::unpack(request.shard()),
            .layer = LayerId(request.layer()),
            .index = request.index()};
}

/// The members to ask: this node if its other disks have the shard too, then the shard's holders in an order
/// that spreads the load, and then the rest.
std::vector<const Member*> other_members(ReplicaEpoch& serving, const ObjectId& object) {
    std::vector<const Member*> nodes;
    if (const Holders* holders = serving.map.holders(object.shard)) nodes = holders->nodes;
    std::erase_if(nodes, [&](const Member* node) { return node->id == serving.self(); });
    if (!nodes.empty()) std::ranges::rotate(nodes, nodes.begin() + object.index % nodes.size());
    if (std::ranges::binary_search(*serving.assignment->scattered, object.shard))
        nodes.insert(nodes.begin(), serving.map.record().member(serving.self()));
    for (const Member& member : serving.map.record().members) {
        if (member.id != serving.self() && !serving.map.holds(member.id, object.shard))
            nodes.push_back(&member);
    }
    return nodes;
}

Result<std::vector<BlockInfo>> decode_manifest(const pb::Manifest& manifest) {
    const std::string& states = manifest.states();
    const auto is_unknown = [](char state) { return static_cast<BlockState>(state) > BlockState::coded; };
    const auto has_checksum = [](char state) {
        return BlockInfo{static_cast<BlockState>(state)}.has_checksum();
    };
    if (states.size() != kBlocksPerObject || std::ranges::any_of(states, is_unknown) ||
        std::ranges::count_if(states, has_checksum) != manifest.checksums_size()) {
        return fail(Code::corrupt, "malformed manifest");
    }
    std::vector<BlockInfo> infos;
    infos.reserve(states.size());
    auto checksum = manifest.checksums().begin();
    for (const char byte : states) {
        infos.push_back(
            {.state = static_cast<BlockState>(byte), .checksum = has_checksum(byte) ? *checksum++ : 0});
    }
    return infos;
}

/// Whether this node has a later version than `theirs`, and can read all that it has written in it. Such a
/// version has every acknowledged write, and some that never were.
Task<Result<bool>> has_sound_successor(ReplicaEpoch& serving, ObjectId object, Version version,
                                       const Original& theirs) {
    if (serving.store->table().find(object).version <= version ||
        serving.catalog().code_of(object.shard.pool) || !serving.catalog().is_written_to(object.layer))
        co_return false;
    const auto own = co_await serving.store->read(object, kWholeObject);
    if (!own) co_return pass_on(own);
    for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
        const BlockInfo& info = own->infos[block];
        if (info.state == BlockState::data && info != theirs.infos[block] &&
            info.checksum != block_checksum(object, block, block_at(own->data, block)))
            co_return false;
    }
    co_return true;
}

}  // namespace

std::uint64_t room_for_copies(const ReplicaEpoch& serving, Reserve reserve) {
    const std::uint64_t room = serving.store->room();
    switch (reserve) {
        case Reserve::leave_margin:
            return room - std::min(room, guest_margin(serving.store->capacity_bytes()));
        case Reserve::keep: return room;
        case Reserve::may_use_half: return serving.store->room_with_half_reserve();
        case Reserve::may_use: break;
    }
    return UINT64_MAX;
}

Task<Result<Original>> find_original(ReplicaEpoch& serving, ObjectId object, Version version) {
    pb::ObjectRequest request = request_for(serving, object);
    *request.mutable_version() = to_proto(version);
    const wire::Message message = wire::to_message(request);
    Result<Original> outcome = fail(Code::missing, "no member has the object");
    for (const Member* node : other_members(serving, object)) {
        const wire::Reply reply = co_await serving.peers.call(*node, wire::Method::manifest, message);
        const auto manifest = wire::parse_reply<pb::Manifest>(reply);
        if (!manifest) {
            outcome = fail(Code::retry, "{}", manifest.error().message);
        } else if (!manifest->states().empty()) {
            serving.counters.recovery_bytes_received += reply->head.size();
            if (manifest->has_clients()) serving.source_busy_at = now();
            auto infos = decode_manifest(*manifest);
            if (!infos) co_return pass_on(infos);
            const auto lost = decode_block_set(manifest->lost());
            if (!lost) co_return pass_on(lost);
            co_return Original{
                .node = node, .infos = std::move(*infos), .lost = *lost, .unsettled = manifest->unsettled()};
        }
    }
    co_return outcome;
}

protocol::HolderHistory::Fates whereabouts(ReplicaEpoch& serving, const ObjectId& object, Version version) {
    const catalog::Catalog& catalog = serving.catalog();
    const auto redundancy = catalog.redundancies.find(object.shard.pool);
    if (serving.ended || redundancy == catalog.redundancies.end()) return {};
    return protocol::HolderHistory(serving.cluster.log(), serving.epoch(), redundancy->second, catalog.lost)
        .whereabouts(object.shard.bucket, version.epoch);
}

Task<Result<Version>> find_best_version(ReplicaEpoch& serving, ObjectId object, Version wanted) {
    pb::ObjectRequest request = request_for(serving, object);
    *request.mutable_version() = to_proto(wanted);
    const wire::Message message = wire::to_message(request);
    Version best = serving.store->table().find(object).version;
    for (const Member* node : other_members(serving, object)) {
        const auto manifest = wire::parse_reply<pb::Manifest>(
            co_await serving.peers.call(*node, wire::Method::manifest, message));
        if (!manifest) co_return fail(Code::retry, "{}", manifest.error().message);
        if (from_proto(manifest->version()) == wanted) co_return wanted;
        best = std::max(best, from_proto(manifest->version()));
    }
    co_return best;
}

Task<Result<Pulled>> pull_blocks(ReplicaEpoch& serving, ObjectId object,
                                 std::span<const std::uint32_t> blocks,
                                 std::span<const std::uint64_t> checksums, const Member* first) {
    std::vector<const Member*> nodes = other_members(serving, object);
    std::ranges::stable_partition(nodes, [first](const Member* node) { return node == first; });
    Pulled pulled{.bad = std::vector<std::size_t>(blocks.size())};
    std::iota(pulled.bad.begin(), pulled.bad.end(), 0);
    Result<> reached_all;
    // Twice round: a passing read error must not become a bad block while the original is deleted.
    for (std::size_t turn = 0; turn < 2 * nodes.size() && !pulled.bad.empty(); ++turn) {
        pb::ObjectRequest request = request_for(serving, object);
        for (const std::size_t position : pulled.bad) {
            request.add_blocks(blocks[position]);
            request.add_checksums(checksums[position]);
        }
        const wire::Message message = wire::to_message(request);
        const wire::Reply reply =
            co_await serving.peers.call(*nodes[turn % nodes.size()], wire::Method::pull, message);
        if (!reply) reached_all = fail(Code::retry, "{}", reply.error().message);
        if (!reply || reply->data.size() != pulled.bad.size() * kBlockBytes) continue;
        serving.counters.recovery_bytes_received += reply->data.size();

        const bool adopted = pulled.data.empty();
        if (adopted) pulled.data = reply->data;
        std::vector<std::size_t> still_bad;
        for (std::size_t i = 0; i < pulled.bad.size(); ++i) {
            const std::size_t position = pulled.bad[i];
            const Bytes contents = block_at(reply->data, i);
            if (block_checksum(object, blocks[position], contents) != checksums[position]) {
                still_bad.push_back(position);
            } else if (!adopted) {
                copy_bytes(contents, block_at(pulled.data, position));
            }
        }
        pulled.bad = std::move(still_bad);
    }
    if (pulled.data.empty()) pulled.data = Buffer::zeroed(blocks.size() * kBlockBytes);
    if (!pulled.bad.empty() && serving.catalog().code_of(object.shard.pool))
        reached_all = co_await decode_bad_blocks(serving, object, blocks, checksums, pulled);
    if (!pulled.bad.empty() && !reached_all) co_return pass_on(reached_all);
    co_return pulled;
}

Task<Result<store::Update>> stage_copy(ReplicaEpoch& serving, ObjectId object, Version version,
                                       Reserve reserve) {
    const auto original = co_await find_original(serving, object, version);
    if (!original) co_return pass_on(original);
    const auto own = co_await serving.store->describe(object, kWholeObject);
    if (!own) co_return pass_on(own);

    store::Update update{.object = object, .state = {.version = version, .unsettled = original->unsettled}};
    Marks marks{.lost = original->lost, .bad = serving.store->table().find(object).bad()};
    std::vector<std::uint32_t> blocks;
    std::vector<std::uint64_t> checksums;
    for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
        const BlockInfo& info = original->infos[block];
        if (info == (*own)[block]) continue;
        marks.bad.reset(block);
        if (info.state != BlockState::data) {
            update.add_marker(block, info);
            continue;
        }
        blocks.push_back(block);
        checksums.push_back(info.checksum);
    }
    update.state.marks = share(marks);
    if (blocks.empty()) co_return update;

    const auto fits = [&] { return room_for_copies(serving, reserve) >= blocks.size(); };
    if (!fits()) co_await serving.store->make_room();
    if (!fits()) co_return fail(Code::full, "the store is too full to take a copy");
    const auto pulled = co_await pull_blocks(serving, object, blocks, checksums, original->node);
    if (!pulled) co_return pass_on(pulled);
    if (!pulled->bad.empty()) {
        const auto keeps_own = co_await has_sound_successor(serving, object, version, *original);
        if (!keeps_own) co_return pass_on(keeps_own);
        if (*keeps_own) co_return fail(Code::exists, "this node has the only good copy of some blocks");
        // Level 1 has no marks, which keep an absent node's copy from being deleted on its return.
        if (serving.level() < kLevel2 && !whereabouts(serving, object, version).absent.empty() &&
            !protocol::absent_keepers(serving.cluster.log(), serving.catalog(), object.shard).empty())
            co_return fail(Code::missing, "no member has a good copy of the object");
        // They keep the checksums that they fail, so a good copy is known when it turns up.
        log::error("{} blocks of {} have no good copy", pulled->bad.size(), to_string(object));
        for (const std::size_t position : pulled->bad)
            marks.bad[blocks[position]] = serving.level() >= kLevel2;
        update.state.marks = share(marks);
        serving.searched.erase(object);
    }
    if (!fits()) co_return fail(Code::full, "the store is too full to take a copy");
    if (auto staged = co_await serving.store->stage(update, blocks, checksums, pulled->data); !staged) {
        co_return pass_on(staged);
    }
    co_return update;
}

Task<wire::Reply> serve_manifest(ReplicaEpoch& serving, const pb::ObjectRequest& request) {
    const ObjectId object = object_of(request);
    pb::Manifest manifest;

    const Version version = serving.store->table().find(object).version;
    *manifest.mutable_version() = to_proto(version);
    manifest.set_has_clients(serving.has_clients());
    if (version != from_proto(request.version())) co_return wire::to_message(manifest);
    const auto infos = co_await serving.store->describe(object, kWholeObject);
    if (!infos) co_return pass_on(infos);
    if (serving.store->table().find(object).version != version)
        co_return fail(Code::retry, "the object has changed");
    manifest.set_lost(encode_block_set(serving.store->table().find(object).lost()));
    manifest.set_unsettled(serving.store->table().find(object).unsettled);
    for (const BlockInfo& info : *infos) {
        manifest.mutable_states()->push_back(static_cast<char>(info.state));
        if (info.has_checksum()) manifest.add_checksums(info.checksum);
    }
    co_return wire::to_message(manifest);
}

Task<wire::Reply> serve_pull(ReplicaEpoch& serving, const pb::ObjectRequest& request) {
    const auto& blocks = request.blocks();
    if (blocks.empty() || std::ranges::adjacent_find(blocks, std::greater_equal()) != blocks.end() ||
        *blocks.rbegin() >= kBlocksPerObject) {
        co_return fail(Code::corrupt, "malformed pull request");
    }
    const ObjectId object = object_of(request);
    if (!serving.store->table().find(object).version) co_return wire::Message();

    std::vector<Task<Result<Blocks>>> reads;
    for (int first = 0, end = 0; first < blocks.size(); first = end) {
        while (end < blocks.size() && blocks[end] == blocks[first] + (end - first)) ++end;
        reads.push_back(serving.store->read(
            object, {.first = blocks[first], .count = static_cast<std::uint32_t>(end - first)}));
    }
    const auto runs = co_await when_all(std::move(reads));
    if (runs.size() == 1 && runs.front()) co_return wire::Message{.data = runs.front()->data};
    wire::Message reply{.data = Buffer::zeroed(blocks.size() * kBlockBytes)};
    MutableBytes rest = reply.data.bytes();
    for (const auto& run : runs) {
        if (!run) co_return pass_on(run);
        copy_bytes(run->data.bytes(), rest);
        rest = rest.subspan(run->infos.size() * kBlockBytes);
    }
    co_return reply;
}

}  // namespace sheepfold::replica

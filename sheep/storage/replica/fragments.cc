#include "storage/replica/fragments.h"

#include "base/log.h"
#include "storage/replica/data_service.h"

namespace sheepfold::replica {
namespace {

/// Encoding gives back more than it takes, unless the copies are on other disks than the fragments.
Reserve reserve_for_encoding(const catalog::Catalog& catalog, LayerId layer) {
    if (!catalog.layers.contains(layer)) return Reserve::leave_margin;
    const catalog::Layout layout = catalog.layout_of(catalog.layers.at(layer).scheme);
    return layout.disk_class == layout.write_class ? Reserve::may_use_half : Reserve::leave_margin;
}

/// Over all that the slot has had.
Task<Result<store::Update>> stage_fragment(ReplicaEpoch& serving, ObjectId fragment, Version version,
                                           std::span<const std::optional<std::uint64_t>> sums, Buffer data,
                                           Reserve reserve) {
    store::Update update = vacancy(fragment, version);
    std::vector<std::uint32_t> blocks;
    std::vector<std::uint64_t> checksums;
    Marks marks;
    for (std::uint32_t block = 0; block < sums.size(); ++block) {
        const std::optional<std::uint64_t>& sum = sums[block];
        marks.lost[block] = !sum;
        if (!sum) continue;
        if (blocks.size() != block) copy_bytes(block_at(data, block), block_at(data, blocks.size()));
        blocks.push_back(block);
        checksums.push_back(*sum);
    }
    update.state.marks = share(marks);
    if (blocks.empty()) co_return update;
    if (room_for_copies(serving, reserve) < blocks.size()) co_await serving.store->make_room();
    if (room_for_copies(serving, reserve) < blocks.size())
        co_return fail(Code::full, "the store at {} is too full to take a fragment",
                       to_string(serving.cluster.self().address));
    const Buffer packed = data.slice(0, blocks.size() * kBlockBytes);
    if (auto staged = co_await serving.store->stage(update, blocks, checksums, packed); !staged)
        co_return pass_on(staged);
    co_return update;
}

Task<Result<>> read_rows(store::Store& store, ObjectId fragment, BlockRange rows, coding::Piece& piece) {
    const auto found = co_await store.read(fragment, rows);
    if (!found) co_return pass_on(found);
    const std::size_t first = piece.checksums.size();
    for (const BlockInfo& info : found->infos)
        piece.checksums.push_back(info.state == BlockState::data ? std::optional(info.checksum)
                                                                 : std::nullopt);
    if (piece.data.empty()) {
        piece.data = found->data.empty() ? Buffer::zeroed(rows.count * kBlockBytes) : found->data;
    } else {
        copy_bytes(found->data.bytes(), piece.data.bytes().subspan(first * kBlockBytes));
    }
    co_return {};
}

coding::Gathering gathering_of(ReplicaEpoch& serving, const ObjectId& fragment, Version version,
                               BlockRange rows) {
    const ErasureCode code = serving.catalog().code_of(fragment.shard.pool);
    return {serving.map,
            serving.peers,
            {.stripe = coding::Stripe::around(fragment, code),
             .stamp = coding::stamp_of(version),
             .position = fragment.shard.bucket % code.fragments(),
             .rows = rows}};
}

Task<Result<>> gather(ReplicaEpoch& serving, coding::Gathering& gathering) {
    co_await gathering.ask_other_holders();
    const Result<> searched = co_await gathering.ask_all_members();
    serving.counters.recovery_bytes_received += gathering.bytes_received;
    if (gathering.met_clients) serving.source_busy_at = now();
    co_return searched ? serving.check_current() : searched;
}

}  // namespace

store::Update vacancy(const ObjectId& fragment, Version version) {
    store::Update update = store::Update::removal(fragment);
    update.state.version = version;
    return update;
}

Task<Result<>> replace_fragment(ReplicaEpoch& serving, store::Update update,
                                std::function<bool(const ObjectState&)> allows) {
    const ObjectId fragment = update.object;
    while (!serving.replacing.insert(fragment).second) co_await serving.replaced.wait();
    // As for a write, so that it does not come between the look and the change of a mend.
    co_await serving.write_order.acquire();
    store::Transaction transaction;
    transaction.updates.push_back(std::move(update));
    Result<> outcome = fail(Code::exists, "the fragment has been replaced meanwhile");
    if (allows(serving.store->table().find(fragment))) {
        outcome = co_await serving.commit(std::move(transaction));
    } else {
        serving.discard(transaction);
    }
    serving.replacing.erase(fragment);
    serving.replaced.notify_all();
    co_return outcome;
}

Task<wire::Reply> serve_fragment_put(ReplicaEpoch& serving, Write write) {
    const ObjectId fragment = write.object;
    if (auto open = co_await until_open(serving, fragment.shard, now() + kPatience); !open)
        co_return pass_on(open);
    const bool empties = write.data.empty();
    if (!serving.catalog().code_of(fragment.shard.pool) || write.range.first != 0 ||
        coding::is_vacancy(write.makes) != empties ||
        write.checksums.size() * kBlockBytes != write.data.size())
        co_return fail(Code::corrupt, "malformed fragment");
    if (serving.is_deleted(fragment.layer)) co_return fail(Code::missing, "the VDI has been deleted");

    const std::vector<std::optional<std::uint64_t>> sums(write.checksums.begin(), write.checksums.end());
    auto update = co_await stage_fragment(serving, fragment, write.makes, sums, write.data,
                                          reserve_for_encoding(serving.catalog(), fragment.layer));
    if (!update) co_return pass_on(update);
    serving.counters.bytes_written += write.data.size();
    const std::function<bool(const ObjectState&)> is_newer = [&](const ObjectState& state) {
        const bool is_empty = !state.exists() || coding::is_vacancy(state.reported());
        return write.makes > state.reported() && !(empties && is_empty) &&
               !serving.is_deleted(fragment.layer);
    };
    const auto done = co_await replace_fragment(serving, std::move(*update), is_newer);
    if (!done && !(empties && done.error().code == Code::exists)) co_return pass_on(done);
    co_return wire::Message();
}

Task<wire::Reply> serve_fragment_query(ReplicaEpoch& serving, coding::FragmentQuery query) {
    if (query.for_client) ++serving.counters.reads;
    std::vector<wire::Message> replies;
    ObjectId fragment = query.first;
    for (std::uint8_t position = 0; position < query.positions; ++position, ++fragment.shard.bucket) {
        const Version version = serving.store->table().find(fragment).version;
        if (!version || coding::is_vacancy(version) || coding::stamp_of(version) != query.stamp) continue;
        coding::Piece piece{.position = position, .has_clients = !query.for_client && serving.has_clients()};
        Result<> read;
        if (query.with_header) {
            piece.data = Buffer::zeroed(query.blocks() * kBlockBytes);
            read = co_await read_rows(*serving.store, fragment, {.count = 1}, piece);
        }
        if (read && query.rows.count > 0)
            read = co_await read_rows(*serving.store, fragment, query.rows, piece);
        if (!read) co_return pass_on(read);
        if (serving.store->table().find(fragment).version != version) continue;
        if (query.for_client) serving.counters.bytes_read += piece.data.size();
        replies.push_back(coding::encode(std::move(piece)));
    }
    co_return coding::joined(std::move(replies));
}

Task<Result<store::Update>> stage_rebuilt(ReplicaEpoch& serving, ObjectId fragment, Version version,
                                          Reserve reserve, bool gives_up) {
    const ErasureCode code = serving.catalog().code_of(fragment.shard.pool);
    if (!code) co_return fail(Code::retry, "the cluster has been formatted anew");
    coding::Gathering first = gathering_of(serving, fragment, version, {});
    if (auto searched = co_await gather(serving, first); !searched) co_return pass_on(searched);
    const std::optional<coding::Header>& header = first.header();
    const auto rows = static_cast<std::uint32_t>(header ? header->checks.size() : 0);
    std::vector<std::optional<std::uint64_t>> sums(1 + rows);
    const Buffer data(sums.size() * kBlockBytes);
    if (header && serving.catalog().code_of(fragment.shard.pool)) {
        header->write(code, block_at(data, 0));
        sums[0] = block_checksum(fragment, 0, block_at(data, 0));
        coding::Gathering rest = gathering_of(serving, fragment, version, {.first = 1, .count = rows});
        if (auto searched = co_await gather(serving, rest); !searched) co_return pass_on(searched);
        copy_bytes(rest.data().bytes(), data.bytes().subspan(kBlockBytes));
        for (std::uint32_t i = 0; i < rows; ++i) {
            if (rest.has(i)) sums[1 + i] = rest.checksum(i);
        }
    }
    if (!gives_up && !std::ranges::all_of(sums, [](const auto& sum) { return sum.has_value(); }))
        co_return fail(Code::missing, "the members have too few fragments");
    co_return co_await stage_fragment(serving, fragment, version, sums, data, reserve);
}

Task<Result<>> decode_bad_blocks(ReplicaEpoch& serving, ObjectId fragment,
                                 std::span<const std::uint32_t> blocks,
                                 std::span<const std::uint64_t> checksums, Pulled& pulled) {
    const ErasureCode code = serving.catalog().code_of(fragment.shard.pool);
    const Version version = serving.store->table().find(fragment).reported();
    const std::uint32_t first = std::max(blocks[pulled.bad.front()], 1U);
    const std::uint32_t end = blocks[pulled.bad.back()] + 1;
    coding::Gathering gathering =
        gathering_of(serving, fragment, version, {.first = first, .count = end - first});
    const Result<> searched = co_await gather(serving, gathering);
    const Buffer rows = end > first ? gathering.data() : Buffer();
    std::erase_if(pulled.bad, [&](std::size_t i) {
        const MutableBytes into = block_at(pulled.data, i);
        const std::optional<coding::Header>& header = gathering.header();
        if (blocks[i] > 0 && gathering.has(blocks[i] - first))
            copy_bytes(block_at(rows, blocks[i] - first), into);
        if (blocks[i] == 0 && header) header->write(code, into);
        return block_checksum(fragment, blocks[i], into) == checksums[i];
    });
    co_return pulled.bad.empty() ? Result<>() : searched;
}

}  // namespace sheepfold::replica

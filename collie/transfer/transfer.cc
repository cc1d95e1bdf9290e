#include "transfer/transfer.h"

#include <algorithm>

#include "admin.pb.h"
#include "output/console.h"
#include "output/progress.h"
#include "transfer/sparse_streams.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using wire::Method;

constexpr std::uint64_t kMaxBytesInFlight = 4 * kObjectBytes;
/// What even the smallest request counts for, which bounds their number.
constexpr std::uint64_t kMinCostBytes = kMaxBytesInFlight / 64;
/// For longer ranges it pays to ask first where there is anything to zero.
constexpr std::uint64_t kMaxBlindZeroBytes = 64 * kObjectBytes;

/// Pieces end at the boundaries of objects, so that each request touches one.
std::uint64_t piece_length(std::uint64_t offset, std::uint64_t end) {
    return std::min(end - offset, kObjectBytes - offset % kObjectBytes);
}

std::unexpected<Error> stopped_at(std::uint64_t offset, const Error& cause) {
    // The arguments were sound, so a refused range is no usage error.
    return fail(cause.code == Code::invalid ? Code::failed : cause.code, "stopped at offset {}: {}", offset,
                cause.message);
}

Result<> for_each_part(Session& session, const Chunk& range, std::uint64_t since,
                       const std::function<Result<>(const pb::Map::Part&)>& visit) {
    for (std::uint64_t offset = range.offset; offset < range.end();) {
        pb::MapQuery query;
        query.mutable_range()->set_offset(offset);
        query.mutable_range()->set_length(range.end() - offset);
        query.set_since(since);
        const auto map = session.ask<pb::Map>(Method::vdi_map, wire::to_message(query));
        if (!map) return stopped_at(offset, map.error());
        const auto malformed = [&] {
            return stopped_at(offset, {Code::corrupt, "the sheep's map is malformed"});
        };
        if (map->end() <= offset || map->end() > range.end()) return malformed();
        for (const pb::Map::Part& part : map->parts()) {
            if (part.offset() < offset || part.offset() > map->end() ||
                part.length() > map->end() - part.offset())
                return malformed();
            if (auto done = visit(part); !done) return done;
            offset = part.offset() + part.length();
        }
        offset = map->end();
    }
    return {};
}

/// Joins neighbouring ranges of zeros, so that a long one costs as little as a short one.
class ZeroJoiner {
public:
    explicit ZeroJoiner(Pipeline& pipeline) : pipeline_(pipeline) {}

    Result<> add(const Chunk& chunk) {
        if (chunk.data.empty()) {
            if (zeros_.length == 0) zeros_.offset = chunk.offset;
            zeros_.length += chunk.length;
            return {};
        }
        if (auto sent = flush(); !sent) return sent;
        return pipeline_.write(chunk);
    }

    Result<> flush() { return zeros_.length == 0 ? Result<>() : pipeline_.write(std::exchange(zeros_, {})); }

private:
    Pipeline& pipeline_;
    Chunk zeros_;
};

}  // namespace

Result<> split_off_zeros(const Chunk& chunk, const ChunkSink& sink) {
    if (chunk.data.empty()) return sink(chunk);
    const auto block_end = [&](std::uint64_t at) {
        return std::min(chunk.end(), at - at % kBlockBytes + kBlockBytes);
    };
    const auto is_zero = [&](std::uint64_t at) {
        return is_all_zeros(chunk.data.bytes().subspan(at - chunk.offset, block_end(at) - at));
    };
    for (std::uint64_t first = chunk.offset, end = first; first < chunk.end(); first = end) {
        const bool zeros = is_zero(first);
        end = block_end(first);
        while (end < chunk.end() && is_zero(end) == zeros) end = block_end(end);
        const Buffer data = zeros ? Buffer() : chunk.data.slice(first - chunk.offset, end - first);
        if (auto taken = sink({.offset = first, .length = end - first, .data = data}); !taken) return taken;
    }
    return {};
}

Result<> Pipeline::read(Chunk range) {
    for (const std::uint64_t end = range.end(); range.offset < end; range.offset += range.length) {
        range.length = piece_length(range.offset, end);
        if (auto sent = submit(Method::vdi_read, range); !sent) return sent;
    }
    return {};
}

Result<> Pipeline::skip(const Chunk& range) {
    if (auto made = make_room(kMinCostBytes); !made) return made;
    pieces_.push_back({.range = range, .cost = kMinCostBytes});
    return {};
}

Result<> Pipeline::write(const Chunk& chunk) {
    if (!chunk.data.empty()) return submit(Method::vdi_write, chunk);
    return chunk.length <= kMaxBlindZeroBytes ? submit(Method::vdi_zero, chunk) : zero_where_needed(chunk);
}

Result<> Pipeline::zero_where_needed(const Chunk& range) {
    auto zeroed = for_each_part(session_, range, 0, [this](const pb::Map::Part& part) {
        return submit(Method::vdi_zero, {.offset = part.offset(), .length = part.length()});
    });
    return zeroed ? skip(range) : zeroed;
}

Result<> Pipeline::drain() {
    while (!pieces_.empty()) {
        if (auto ended = end_oldest(); !ended) return ended;
    }
    return {};
}

Result<> Pipeline::make_room(std::uint64_t cost) {
    while (!pieces_.empty() && cost_in_flight_ + cost > kMaxBytesInFlight) {
        if (auto ended = end_oldest(); !ended) return ended;
    }
    cost_in_flight_ += cost;
    return {};
}

Result<> Pipeline::submit(Method method, const Chunk& chunk) {
    const std::uint64_t cost = std::max(method == Method::vdi_zero ? 0 : chunk.length, kMinCostBytes);
    if (auto made = make_room(cost); !made) return made;
    const auto client = session_.client(session_.deadline());
    if (!client) return pass_on(client);
    client_ = *client;
    pb::Range range;
    range.set_offset(chunk.offset);
    range.set_length(chunk.length);
    const auto call = client_->send(method, wire::to_message(range, chunk.data), session_.deadline());
    if (!call) return stopped_at(pieces_.empty() ? chunk.offset : pieces_.front().range.offset, call.error());
    pieces_.push_back({.range = {.offset = chunk.offset, .length = chunk.length},
                       .call = *call,
                       .reads = method == Method::vdi_read,
                       .cost = cost});
    return {};
}

Result<> Pipeline::end_oldest() {
    Piece piece = std::move(pieces_.front());
    pieces_.pop_front();
    cost_in_flight_ -= piece.cost;
    if (piece.call) {
        auto reply = client_->receive(piece.call, session_.deadline());
        if (!reply) return stopped_at(piece.range.offset, reply.error());
        if (reply->data.size() != (piece.reads ? piece.range.length : 0))
            return stopped_at(piece.range.offset, {Code::corrupt, "the sheep's reply has the wrong length"});
        piece.range.data = std::move(reply->data);
    }
    return sink_(piece.range);
}

Result<> read_sparsely(Session& session, const Chunk& range, std::uint64_t since, const ChunkSink& sink) {
    Pipeline pipeline(session, sink);
    auto sent = for_each_part(session, range, since, [&](const pb::Map::Part& part) {
        const Chunk wanted{.offset = part.offset(), .length = part.length()};
        return part.hole() ? pipeline.skip(wanted) : pipeline.read(wanted);
    });
    return sent ? pipeline.drain() : sent;
}

Result<> copy_to_output(Session& session, std::uint64_t offset, std::uint64_t length) {
    SparseOutput output;
    Progress progress(length);
    std::uint64_t position = offset;
    const ChunkSink put = [&](const Chunk& chunk) -> Result<> {
        if (auto skipped = output.write_zeros(chunk.offset - position); !skipped) return skipped;
        position = chunk.end();
        progress.advance_to(position - offset);
        return write_output(chunk.data.bytes());
    };
    if (auto copied = read_sparsely(session, {.offset = offset, .length = length}, 0, put); !copied)
        return copied;
    if (auto ended = put({.offset = offset + length}); !ended) return ended;
    return output.finish();
}

Result<std::uint64_t> copy_from_input(Session& session, std::uint64_t offset, std::uint64_t limit) {
    Progress progress(std::min(limit, input_bytes_left().value_or(limit)));
    Pipeline pipeline(session, [&](const Chunk& chunk) {
        progress.advance_to(chunk.end() - offset);
        return Result<>();
    });
    ZeroJoiner joiner(pipeline);
    const ChunkSink put = [&](const Chunk& chunk) { return joiner.add(chunk); };
    const std::uint64_t end = offset + limit;
    std::uint64_t position = offset;
    for (bool more = true; more && position < end;) {
        Chunk chunk{.offset = position, .length = skip_input_hole(end - position)};
        if (chunk.length == 0) {
            const Buffer room(piece_length(position, end));
            const auto count = read_input(room.bytes());
            if (!count) return pass_on(count);
            more = *count == room.size();
            chunk.length = *count;
            chunk.data = room.slice(0, *count);
        }
        if (const auto sent = split_off_zeros(chunk, put); !sent) return pass_on(sent);
        position = chunk.end();
    }
    if (const auto sent = joiner.flush(); !sent) return pass_on(sent);
    if (const auto drained = pipeline.drain(); !drained) return pass_on(drained);
    progress.finish();
    return position - offset;
}

}  // namespace sheepfold::collie

#include "transfer.h"

#include <algorithm>
#include <deque>

#include "admin.pb.h"
#include "console.h"

namespace sheepfold::collie {
namespace {

using wire::Method;

constexpr std::size_t kMaxPiecesInFlight = 4;

/// Pieces end at the boundaries of objects, so that each request touches one.
std::uint64_t piece_length(std::uint64_t offset, std::uint64_t end) {
    return std::min(end - offset, kObjectBytes - offset % kObjectBytes);
}

/// Keeps a few requests in flight and ends them in order. The data of their replies goes to stdout.
class Pipeline {
public:
    explicit Pipeline(Session& session) : session_(session) {}

    Result<> submit(Method method, std::uint64_t offset, std::uint64_t length, Buffer data = {}) {
        if (pieces_.size() == kMaxPiecesInFlight) {
            if (auto ended = end_oldest(); !ended) return ended;
        }
        const auto client = session_.client(session_.deadline());
        if (!client) return pass_on(client);
        admin::pb::Range range;
        range.set_offset(offset);
        range.set_length(length);
        const auto call =
            (*client)->send(method, wire::to_message(range, std::move(data)), session_.deadline());
        if (!call) return stopped_at(pieces_.empty() ? offset : pieces_.front().offset, call.error());
        pieces_.push_back({*client, *call, offset, method == Method::vdi_read ? length : 0});
        return {};
    }

    Result<> drain() {
        while (!pieces_.empty()) {
            if (auto ended = end_oldest(); !ended) return ended;
        }
        return {};
    }

private:
    struct Piece {
        wire::Client* client;
        wire::CallId call;
        std::uint64_t offset;
        std::uint64_t reply_bytes;
    };

    static std::unexpected<Error> stopped_at(std::uint64_t offset, const Error& cause) {
        // The arguments were sound, so a refused range is no usage error.
        return fail(cause.code == Code::invalid ? Code::failed : cause.code, "stopped at offset {}: {}",
                    offset, cause.message);
    }

    Result<> end_oldest() {
        const Piece piece = pieces_.front();
        pieces_.pop_front();
        const auto reply = piece.client->receive(piece.call, session_.deadline());
        if (!reply) return stopped_at(piece.offset, reply.error());
        if (reply->data.size() != piece.reply_bytes) {
            return stopped_at(piece.offset, {Code::corrupt, "the sheep's reply has the wrong length"});
        }
        return write_output(reply->data.bytes());
    }

    Session& session_;
    std::deque<Piece> pieces_;
};

}  // namespace

Result<> copy_to_output(Session& session, std::uint64_t offset, std::uint64_t length) {
    Pipeline pipeline(session);
    const std::uint64_t end = offset + length;
    while (offset < end) {
        const std::uint64_t piece = piece_length(offset, end);
        if (auto sent = pipeline.submit(Method::vdi_read, offset, piece); !sent) return sent;
        offset += piece;
    }
    return pipeline.drain();
}

Result<std::uint64_t> copy_from_input(Session& session, std::uint64_t offset, std::uint64_t limit) {
    Pipeline pipeline(session);
    const std::uint64_t end = offset + limit;
    std::uint64_t position = offset;
    while (position < end) {
        const Buffer room(piece_length(position, end));
        const auto count = read_input(room.bytes());
        if (!count) return pass_on(count);
        if (*count == 0) break;
        const Buffer data = room.slice(0, *count);
        const bool aligned = position % kBlockBytes == 0 && data.size() % kBlockBytes == 0;
        const auto sent = aligned && is_all_zeros(data.bytes())
                              ? pipeline.submit(Method::vdi_zero, position, data.size())
                              : pipeline.submit(Method::vdi_write, position, data.size(), data);
        if (!sent) return pass_on(sent);
        position += data.size();
        if (data.size() < room.size()) break;
    }
    if (const auto drained = pipeline.drain(); !drained) return pass_on(drained);
    return position - offset;
}

}  // namespace sheepfold::collie

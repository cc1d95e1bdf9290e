#include "frontend/nbd/transmission.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "frontend/nbd/bounds.h"
#include "frontend/nbd/request.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/units.h"
#include "sheepfold/wire/nbd.h"

namespace sheepfold::nbd {
namespace {

/// About what the tasks that serve a request take.
constexpr std::uint64_t kMinChargeBytes = 8 * kKiB;
/// A dead client's end can be stuck behind what its host has yet to send. The reply that ends a long pause
/// then draws a reset, and that gets some time to arrive before more of its requests are served.
constexpr Duration kLongPause = 1s;
constexpr Duration kResetTime = 100ms;
constexpr std::uint64_t kZeroPieceBytes = kObjectBytes;

/// The memory that a request holds until its reply has left.
std::uint64_t bytes_held_by(const Request& request) {
    if (request.command == command::kRead || request.command == command::kWrite) return request.length;
    if (request.has(command_flag::kNoHole)) return std::min<std::uint64_t>(request.length, kZeroPieceBytes);
    return request.command == command::kBlockStatus ? kMaxExtentsInReply * 2 * sizeof(std::uint32_t) : 0;
}

net::Use use_of(const Request& request) {
    const bool reads = request.command == command::kRead || request.command == command::kBlockStatus;
    return reads ? net::Use::reading : net::Use::writing;
}

std::uint64_t payload_bytes_of(const Request& request) {
    return request.command == command::kWrite ? request.length : 0;
}

/// `rest` is what the client sent after the header of `current`.
bool leads_to_disconnect(const Request& current, Bytes rest) {
    for (std::optional<Request> request = current; request;) {
        if (request->command == command::kDisconnect) return true;
        if (rest.size() < payload_bytes_of(*request) + kRequestHeaderBytes) break;
        rest = rest.subspan(payload_bytes_of(*request));
        request = Request::decode(rest.first(kRequestHeaderBytes));
        rest = rest.subspan(kRequestHeaderBytes);
    }
    return false;
}

std::uint32_t error_number(Code code) {
    switch (code) {
        case Code::full: return error::kNoSpace;
        case Code::invalid: return error::kInvalid;
        case Code::denied: return error::kNotPermitted;
        default: return error::kIo;
    }
}

class Transmission {
public:
    Transmission(Channel& channel, net::Account& account, const Export& target, volume::Volume& volume,
                 frontend::Traffic& traffic)
        : channel_(channel), account_(account), export_(target), volume_(volume), traffic_(traffic) {}

    Task<Result<>> run() {
        const Result<> ended = co_await receive_requests();
        disconnecting_ = ended.has_value();
        if (!disconnecting_) hang_up();
        co_await pending_.drained();
        hang_up();
        co_return ended || ended.error().code == Code::closed ? Result<>() : ended;
    }

private:
    /// Succeeds at NBD_CMD_DISC. A spawned task runs at once, so requests reach the volume in their order.
    Task<Result<>> receive_requests() {
        std::array<std::byte, kRequestHeaderBytes> header{};
        while (true) {
            const Instant listening_since = was_paused_ ? now() : Instant();
            if (auto received = co_await channel_.read(header); !received) co_return received;
            if (was_paused_ && now() - listening_since >= kResetTime) {
                was_paused_ = false;
                volume_.set_unread_since(std::nullopt);
            }
            const std::optional<Request> request = Request::decode(header);
            if (!request) co_return fail(Code::invalid, "a request has the wrong magic number");
            if (request->command == command::kDisconnect) co_return {};

            const std::optional<Refusal> refusal = vet(*request, export_, volume_.size());
            const std::uint64_t charge = std::max(refusal ? 0 : bytes_held_by(*request), kMinChargeBytes);
            auto share = channel_.ended() ? std::nullopt : account_.try_take(charge, use_of(*request));
            if (!share) share = co_await await_share(*request, charge);
            if (!share) co_return fail(Code::closed, "the connection was closed");
            Buffer payload;
            if (request->command == command::kWrite) {
                if (!refusal) payload = Buffer(request->length);
                auto receiving = refusal ? channel_.skip(request->length) : channel_.read(payload.bytes());
                if (auto received = co_await receiving; !received) co_return received;
            }
            if (hung_up_ || (channel_.closed() && !disconnecting_)) {
                co_return fail(Code::closed, "the connection was closed");
            }
            spawn(serve(*request, refusal, std::move(payload), std::move(*share)));
        }
    }

    /// None if the client has gone meanwhile, without a goodbye among the requests that are still unread.
    Task<std::optional<net::Account::Share>> await_share(Request request, std::uint64_t charge) {
        const volume::Volume::Mark began = volume_.mark();
        auto share = co_await account_.take(charge, use_of(request));
        const bool long_pause = now() - began.time >= kLongPause;
        if (long_pause) volume_.set_unread_since(began);
        was_paused_ |= long_pause;
        const Instant resume_at = long_pause ? now() + kResetTime : began.time;
        while (!channel_.ended() && now() < resume_at) co_await channel_.pause().wait_until(resume_at);
        if (disconnecting_ || !channel_.ended()) co_return share;

        const Bytes rest = co_await channel_.read_ahead();
        if (!leads_to_disconnect(request, rest)) co_return std::nullopt;
        disconnecting_ = true;
        account_.ignore_end();
        if (!share) share = co_await account_.take(charge, use_of(request));
        co_return share;
    }

    Task<> serve(Request request, std::optional<Refusal> refusal, Buffer payload,
                 [[maybe_unused]] net::Account::Share share) {
        const Gate::Pass pass(pending_);
        const Instant began = now();
        if (refusal) {
            reply_error(request, refusal->error, refusal->reason);
        } else if (request.length == 0 || request.command == command::kFlush ||
                   request.command == command::kCache) {
            reply_done(request);
        } else if (request.command == command::kRead) {
            reply_data(request, co_await volume_.read(request.offset, request.length));
        } else if (request.command == command::kWrite) {
            reply(request, co_await volume_.write(request.offset, std::move(payload)));
        } else if (request.command == command::kBlockStatus) {
            co_await tell_status(request);
        } else if (request.command == command::kTrim) {
            reply(request, co_await trim(request));
        } else if (request.has(command_flag::kNoHole)) {
            reply(request, co_await write_zero_blocks(request));
        } else {
            reply(request, co_await volume_.zero(request.offset, request.length));
        }
        if (!refusal) count(request, now() - began);
        co_await channel_.flushed();
        // A failed send shows that the client is gone, even if its end is stuck behind unsent requests.
        if (channel_.closed() && !disconnecting_) hang_up();
    }

    void count(const Request& request, Duration time) {
        switch (request.command) {
            case command::kRead: traffic_.reads.add(request.length, time); break;
            case command::kWrite: traffic_.writes.add(request.length, time); break;
            case command::kTrim:
            case command::kWriteZeroes: traffic_.zeroings.add(request.length, time); break;
            default: break;
        }
    }

    /// A trim is a hint, so its ragged edges are not worth a read-modify-write.
    Task<Result<>> trim(Request request) {
        const std::uint64_t begin = divide_up(request.offset, kBlockBytes) * kBlockBytes;
        const std::uint64_t end = (request.offset + request.length) / kBlockBytes * kBlockBytes;
        if (begin >= end) co_return {};
        co_return co_await volume_.zero(begin, end - begin);
    }

    Task<Result<>> write_zero_blocks(Request request) {
        const Buffer zeros = Buffer::zeroed(bytes_held_by(request));
        const std::uint64_t end = request.offset + request.length;
        for (std::uint64_t offset = request.offset; offset < end;) {
            const std::uint64_t length = std::min(end - offset, kZeroPieceBytes - offset % kZeroPieceBytes);
            Buffer piece = zeros.slice(0, length);
            if (auto written = co_await volume_.write(offset, std::move(piece)); !written) co_return written;
            offset += length;
        }
        co_return {};
    }

    void reply(const Request& request, const Result<>& outcome) {
        if (outcome) {
            reply_done(request);
        } else {
            reply_failure(request, outcome.error());
        }
    }

    void reply_done(const Request& request) {
        if (export_.structured_replies && request.command == command::kRead) {
            send_chunk_header(request, chunk::kNone, 0);
        } else {
            send_simple_header(request, 0);
        }
    }

    void reply_data(const Request& request, Result<Buffer> data) {
        if (!data) {
            reply_failure(request, data.error());
            return;
        }
        INVARIANT(data->size() == request.length);
        if (export_.structured_replies) {
            send_chunk_header(request, chunk::kData, sizeof request.offset + data->size());
            channel_.send(encode_fields(request.offset));
        } else {
            send_simple_header(request, 0);
        }
        channel_.send(std::move(*data));
    }

    /// A chunk for each context. An error chunk may follow others, and ends the reply.
    Task<> tell_status(Request request) {
        const std::size_t wanted =
            request.has(command_flag::kOneExtent) ? 1 : kMaxExtentsInReply / export_.contexts.size();
        for (std::uint32_t id = kFirstContextId; const MetaContext& context : export_.contexts) {
            const auto extents = co_await context.extents(volume_, request.offset, request.length, wanted);
            if (!extents) co_return reply_failure(request, extents.error());
            INVARIANT(!extents->empty());
            Encoder body;
            body.put(id++);
            for (const volume::Extent& extent :
                 std::span(*extents).first(std::min(wanted, extents->size()))) {
                INVARIANT(extent.length > 0 && extent.length <= request.length);
                body.put(static_cast<std::uint32_t>(extent.length), context.flags_of(extent));
            }
            send_chunk_header(request, chunk::kBlockStatus, body.view().size(),
                              &context == &export_.contexts.back());
            channel_.send(body.view());
        }
    }

    void reply_failure(const Request& request, const Error& failure) {
        // A client passes any error on to its user, but repeats the requests of a lost connection.
        if (failure.code == Code::closed) {
            hang_up();
            return;
        }
        log::write(std::exchange(failed_before_, true) ? log::Level::debug : log::Level::warning,
                   fmt::format("an NBD request for {} bytes at {} of {} failed: {}", request.length,
                               request.offset, quoted_text(export_.name), failure.message));
        reply_error(request, error_number(failure.code), clipped(failure.message));
    }

    void reply_error(const Request& request, std::uint32_t number, std::string_view reason) {
        ++traffic_.errors;
        if (export_.structured_replies) {
            const std::string body =
                encode_fields(number, static_cast<std::uint16_t>(reason.size())).append(reason);
            send_chunk_header(request, chunk::kError, body.size());
            channel_.send(body);
        } else {
            send_simple_header(request, number);
        }
    }

    void send_simple_header(const Request& request, std::uint32_t number) {
        channel_.send(encode_fields(kSimpleReplyMagic, number, request.cookie));
    }

    void send_chunk_header(const Request& request, std::uint16_t type, std::size_t length, bool last = true) {
        channel_.send(encode_fields(kChunkMagic, last ? chunk::kDoneFlag : std::uint16_t{0}, type,
                                    request.cookie, static_cast<std::uint32_t>(length)));
    }

    void hang_up() {
        if (std::exchange(hung_up_, true)) return;
        channel_.close();
        volume_.close();
    }

    Channel& channel_;
    net::Account& account_;
    const Export& export_;
    volume::Volume& volume_;
    frontend::Traffic& traffic_;
    Gate pending_;
    /// The client said goodbye, so its requests are finished even if it does not wait for them.
    bool disconnecting_ = false;
    /// Requests from before the end of a long pause may still be unread.
    bool was_paused_ = false;
    bool hung_up_ = false;
    bool failed_before_ = false;
};

}  // namespace

Task<Result<>> transmit(std::shared_ptr<Channel> channel, net::Account& account, const Export& target,
                        volume::Volume& volume, frontend::Traffic& traffic) {
    volume.on_revoked([channel] { channel->close(); });
    Transmission transmission(*channel, account, target, volume, traffic);
    co_return co_await transmission.run();
}

}  // namespace sheepfold::nbd

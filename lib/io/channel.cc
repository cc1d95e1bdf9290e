#include "sheepfold/io/channel.h"

#include <algorithm>

#include "sheepfold/base/codec.h"
#include "sheepfold/base/limits.h"

namespace sheepfold {
namespace {

constexpr std::size_t kSmallInboxBytes = 16 * kKiB;
constexpr std::size_t kLargeInboxBytes = 256 * kKiB;
/// From this size on, reading straight into place beats saving a system call.
constexpr std::size_t kDirectReadBytes = 32 * kKiB;

/// The other end lags if it takes longer than this, and a second more for each so many bytes.
constexpr Duration kLagTime = 3s;
constexpr std::uint64_t kLagBytesPerSecond = 16 * kMiB;

Instant due_time_of(std::uint64_t bytes) {
    return now() + kLagTime + std::chrono::seconds(bytes / kLagBytesPerSecond);
}

}  // namespace

void Channel::attach(std::unique_ptr<Stream> stream) {
    stream_ = std::move(stream);
    if (closed_) stream_->shut_down();
    start_sending();
}

Task<Result<>> Channel::read(MutableBytes into) {
    std::optional<Instant> due;
    while (true) {
        if (all_read_ahead_ ? into.size() > unread_.size() : closed_) {
            co_return fail(Code::closed, "the connection was closed");
        }
        const std::size_t buffered = std::min(into.size(), unread_.size());
        copy_bytes(unread_.first(buffered), into);
        unread_ = unread_.subspan(buffered);
        into = into.subspan(buffered);
        if (into.empty()) co_return {};

        const bool direct = into.size() >= kDirectReadBytes;
        // Only a connection that fills the small inbox gets the large one.
        if (inbox_.empty()) {
            inbox_ = Buffer(kSmallInboxBytes);
        } else if (inbox_.size() < kLargeInboxBytes && unread_.data() == inbox_.data() + inbox_.size()) {
            inbox_ = Buffer(kLargeInboxBytes);
        }
        unread_ = {};
        if (direct && !due) due = due_time_of(into.size());
        read_due_ = due;
        const auto received = co_await stream_->read_some(direct ? into : inbox_.bytes());
        read_due_.reset();
        if (!received) co_return pass_on(received);
        if (direct) {
            into = into.subspan(*received);
        } else {
            unread_ = inbox_.bytes().first(*received);
        }
    }
}

Task<Result<>> Channel::skip(std::uint64_t size) {
    const Buffer scratch(std::min<std::uint64_t>(size, kLargeInboxBytes));
    while (size > 0) {
        const std::size_t part = std::min<std::uint64_t>(size, scratch.size());
        if (auto skipped = co_await read(scratch.bytes().first(part)); !skipped) co_return skipped;
        size -= part;
    }
    co_return {};
}

Task<Bytes> Channel::read_ahead() {
    std::string rest(as_text(unread_));
    const Buffer scratch(kLargeInboxBytes);
    while (!closed_) {
        const auto received = co_await stream_->read_some(scratch.bytes());
        if (!received) break;
        rest += as_text(scratch.bytes().first(*received));
    }
    inbox_ = Buffer::copy_of(as_bytes(rest));
    unread_ = inbox_.bytes();
    all_read_ahead_ = true;
    co_return unread_;
}

void Channel::watch_for_end() {
    if (!std::exchange(watching_, true)) spawn(watch(shared_from_this()));
}

Task<> Channel::watch(std::shared_ptr<Channel> self) {
    self->input_ended_ = co_await self->stream_->await_end();
    self->watch_has_ended_ = true;
    self->pause_.notify_all();
    self->progress_.notify_all();
}

bool Channel::lagging() const {
    const Instant time = now();
    return time > send_due_.value_or(time) || time > read_due_.value_or(time);
}

Channel::Piece& Channel::open_piece() {
    if (outbox_.empty() || !outbox_.back().payload.empty()) outbox_.emplace_back();
    return outbox_.back();
}

void Channel::send(std::string_view bytes) {
    if (closed_ || bytes.empty()) return;
    open_piece().head.append(bytes);
    queued_bytes_ += bytes.size();
    start_sending();
}

void Channel::send(Buffer payload) {
    if (closed_ || payload.empty()) return;
    queued_bytes_ += payload.size();
    open_piece().payload = std::move(payload);
    start_sending();
}

void Channel::start_sending() {
    if (stream_ && !outbox_.empty() && !std::exchange(sending_, true)) spawn(send_queued(shared_from_this()));
}

Task<> Channel::send_queued(std::shared_ptr<Channel> self) {
    std::vector<Piece> batch;
    std::vector<Bytes> pieces;
    while (!self->outbox_.empty()) {
        co_await yield();
        batch.swap(self->outbox_);
        const std::uint64_t end = self->queued_bytes_;
        for (const Piece& piece : batch) {
            pieces.push_back(as_bytes(piece.head));
            pieces.emplace_back(piece.payload.bytes());
        }
        self->send_due_ = due_time_of(end - self->sent_bytes_);
        const auto written = co_await self->stream_->write_all(pieces);
        self->send_due_.reset();
        if (!written) self->close();
        batch.clear();
        pieces.clear();
        self->sent_bytes_ = end;
        self->progress_.notify_all();
    }
    self->sending_ = false;
}

Task<> Channel::flushed() {
    const std::uint64_t end = queued_bytes_;
    while (!closed_ && sent_bytes_ < end) co_await progress_.wait();
}

Task<> Channel::at_rest() {
    while (sending_ || (watching_ && !watch_has_ended_)) co_await progress_.wait();
}

void Channel::close() {
    if (std::exchange(closed_, true)) return;
    outbox_.clear();
    if (stream_) stream_->shut_down();
    pause_.notify_all();
    progress_.notify_all();
}

}  // namespace sheepfold

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sheepfold/async/sync.h"
#include "sheepfold/io/network.h"

namespace sheepfold {

/// A Stream with buffering: many small messages take one system call each way, and large payloads are not
/// copied. Make it with std::make_shared. One coroutine reads; any number send.
class Channel : public std::enable_shared_from_this<Channel> {
public:
    /// Without a stream, what is sent waits for `attach`.
    explicit Channel(std::unique_ptr<Stream> stream = nullptr) : stream_(std::move(stream)) {}

    void attach(std::unique_ptr<Stream> stream);

    Task<Result<>> read(MutableBytes into);
    Task<Result<>> skip(std::uint64_t size);

    /// Queues bytes, in order. The sender bounds the queue, with `flushed` or `backlog`.
    void send(std::string_view bytes);
    void send(Buffer payload);
    /// Ends when all that was queued before has been handed to the network, or the channel is closed.
    Task<> flushed();
    [[nodiscard]] std::uint64_t backlog() const { return queued_bytes_ - sent_bytes_; }

    /// The other end is far too slow in taking what is sent, or in sending the rest of a large message.
    [[nodiscard]] bool lagging() const;

    /// For a reader that has to pause, and so would not meet the end of the stream.
    void watch_for_end();
    /// Where that reader waits. It is notified when `ended` becomes true, and by whoever ends the pause.
    Condition& pause() { return pause_; }
    /// It is closed, or the watch has found that the other end sends no more.
    [[nodiscard]] bool ended() const { return closed_ || input_ended_; }
    /// Once `ended`, takes in all that is left to read, which the socket's buffer bounds. `read` then gives
    /// it even after `close`.
    Task<Bytes> read_ahead();

    /// Drops what is queued and fails reads. A failed send closes the channel too.
    void close();
    [[nodiscard]] bool closed() const { return closed_; }
    /// Ends when nothing is being sent or watched for, so that the channel can move to another thread.
    Task<> at_rest();

private:
    /// Copied bytes, followed by a payload.
    struct Piece {
        std::string head;
        Buffer payload;
    };

    Piece& open_piece();
    void start_sending();
    static Task<> send_queued(std::shared_ptr<Channel> self);
    static Task<> watch(std::shared_ptr<Channel> self);

    std::unique_ptr<Stream> stream_;
    bool closed_ = false;

    Buffer inbox_;
    Bytes unread_;
    std::optional<Instant> read_due_;
    Condition pause_;
    bool watching_ = false;
    bool watch_has_ended_ = false;
    bool input_ended_ = false;
    bool all_read_ahead_ = false;

    std::vector<Piece> outbox_;
    bool sending_ = false;
    std::optional<Instant> send_due_;
    std::uint64_t queued_bytes_ = 0;
    std::uint64_t sent_bytes_ = 0;
    Condition progress_;
};

}  // namespace sheepfold

#include "sim/world/connection.h"

#include <algorithm>

#include "sheepfold/base/codec.h"

namespace sheepfold::sim {
namespace {

/// A writer waits while more than this is unread.
constexpr std::size_t kWindowBytes = kMiB;
constexpr Duration kLongestRetransmission = 200ms;

}  // namespace

class Connection::SimStream final : public Stream {
public:
    SimStream(std::shared_ptr<Connection> connection, unsigned side)
        : connection_(std::move(connection)),
          side_(side),
          near_(connection_->ends_.at(side)),
          far_(connection_->ends_.at(1 - side)) {}
    ~SimStream() override { connection_->close(side_); }

    Task<Result<std::size_t>> read_some(MutableBytes into) override {
        while (near_.received.empty() && !near_.closed && !near_.peer_closed) co_await near_.readable.wait();
        if (near_.closed || near_.received.empty()) co_return fail(Code::closed, "the connection was closed");

        std::size_t size = std::min(into.size(), near_.received.size() - near_.consumed);
        if (Dice& dice = connection_->fabric_.world_.dice(); dice.one_in(16)) size = 1 + dice.below(size);
        copy_bytes(as_bytes(near_.received).subspan(near_.consumed, size), into);
        near_.consumed += size;
        if (near_.consumed == near_.received.size()) {
            near_.received.clear();
            near_.consumed = 0;
        }
        if (near_.backlog > kWindowBytes) far_.wake();
        near_.backlog -= size;
        co_return size;
    }

    Task<Result<>> write_all(std::span<const Bytes> pieces) override {
        std::size_t size = 0;
        for (const Bytes piece : pieces) size += piece.size();
        std::string bytes;
        bytes.reserve(size);
        for (const Bytes piece : pieces) bytes += as_text(piece);
        if (!near_.closed && !bytes.empty()) connection_->send(1 - side_, std::move(bytes));
        while (!near_.closed && far_.backlog > kWindowBytes) co_await near_.writable.wait();
        if (near_.closed) co_return fail(Code::closed, "the connection was closed");
        co_return {};
    }

    Task<bool> await_end() override {
        while (!near_.closed && !near_.peer_closed) co_await near_.readable.wait();
        co_return true;
    }

    void shut_down() override { connection_->close(side_); }

private:
    std::shared_ptr<Connection> connection_;
    unsigned side_;
    End& near_;
    End& far_;
};

void Connection::End::wake() {
    readable.notify_all();
    writable.notify_all();
    host->poke();
}

Connection::Connection(Fabric& fabric, Host& caller, Host& callee) : fabric_(fabric) {
    ends_[0].host = &caller;
    ends_[1].host = &callee;
}

std::unique_ptr<Stream> Connection::stream(unsigned side) {
    return std::make_unique<SimStream>(shared_from_this(), side);
}

bool Connection::joins(const Host& one, const Host& other) const {
    return (ends_[0].host == &one && ends_[1].host == &other) ||
           (ends_[0].host == &other && ends_[1].host == &one);
}

void Connection::send(unsigned to, std::string bytes) {
    End& end = ends_.at(to);
    const Duration now = fabric_.world_.now();
    Duration arrival = now + fabric_.draw_delay();
    if (!end.approaching.empty()) arrival = std::max(arrival, end.approaching.back().arrival);
    end.backlog += bytes.size();
    end.approaching.push_back({.bytes = std::move(bytes), .arrival = arrival});
    deliver_after(arrival - now, to);
}

void Connection::close(unsigned side) {
    End& end = ends_.at(side);
    if (std::exchange(end.closed, true)) return;
    end.wake();
    send(1 - side, "");
    // Closing with unread bytes sends a reset.
    if (end.backlog > kWindowBytes) reset();
}

void Connection::reset() {
    for (End& end : ends_) {
        end.closed = true;
        end.approaching.clear();
        end.wake();
    }
}

void Connection::lose_power(const Host& host) {
    for (unsigned side = 0; side < 2; ++side) {
        if (ends_.at(side).host != &host) continue;
        ends_.at(side).closed = ends_.at(side).forgotten = true;
        ends_.at(1 - side).approaching.clear();
        fabric_.world_.after(kKeepaliveTime, [self = shared_from_this()] { self->reset(); });
    }
}

void Connection::retry_deliveries() {
    for (unsigned to = 0; to < 2; ++to) {
        if (ends_.at(to).approaching.empty()) continue;
        deliver_after(fabric_.world_.dice().between(0s, kLongestRetransmission), to);
    }
}

void Connection::deliver_after(Duration delay, unsigned to) {
    fabric_.world_.after(delay, [self = shared_from_this(), to] { self->deliver(to); });
}

void Connection::deliver(unsigned to) {
    End& end = ends_.at(to);
    while (!end.approaching.empty() && end.approaching.front().arrival <= fabric_.world_.now() &&
           fabric_.carries(*ends_.at(1 - to).host, *end.host)) {
        Segment& segment = end.approaching.front();
        if (segment.bytes.empty()) {
            end.peer_closed = true;
        } else if (end.closed) {
            // What the closed end had sent is still to be read, so only later writes fail.
            if (end.forgotten || ends_.at(1 - to).peer_closed) return reset();
            end.backlog -= segment.bytes.size() - segment.delivered;
            ends_.at(1 - to).wake();
        } else if (!fabric_.fits(*ends_.at(1 - to).host, *end.host,
                                 segment.bytes.size() - segment.delivered)) {
            return;
        } else {
            const std::size_t size = admit(to, std::string_view(segment.bytes).substr(segment.delivered));
            if (size == 0 || end.approaching.empty()) return;
            if (end.received.empty() && size == segment.bytes.size()) {
                end.received = std::exchange(segment.bytes, {});
            } else {
                end.received.append(segment.bytes, segment.delivered, size);
                segment.delivered += size;
            }
        }
        if (end.closed || segment.delivered == segment.bytes.size()) end.approaching.pop_front();
        end.wake();
    }
}

std::size_t Connection::admit(unsigned to, std::string_view bytes) {
    World& world = fabric_.world_;
    const std::shared_ptr<Fabric::Tap> tap = fabric_.tap_;
    const bool narrated = world.tracing() && fabric_.narrator_;
    if (!tap && !narrated) return bytes.size();
    if (bytes.size() >= wire::kHelloBytes && wire::decode_hello(bytes)) return wire::kHelloBytes;
    const auto header = wire::decode_header(bytes.substr(0, wire::kHeaderBytes));
    if (!header) return bytes.size();

    // The tap may end this connection, and the segment with it.
    const std::string head(bytes.substr(wire::kHeaderBytes, header->head_bytes));
    const Frame frame{.from = *ends_.at(1 - to).host,
                      .to = *ends_.at(to).host,
                      .header = *header,
                      .head = head,
                      .reply = to == 0};
    const Verdict verdict = tap ? (*tap)(frame) : Verdict::deliver;
    if (verdict == Verdict::reset) reset();
    if (verdict != Verdict::deliver) return 0;
    if (const std::string words = narrated ? fabric_.narrator_(frame) : ""; !words.empty()) {
        world.trace("{} > {}: {}", frame.from.name(), frame.to.name(), words);
    }
    return std::min(bytes.size(), wire::kHeaderBytes + header->head_bytes + header->data_bytes);
}

}  // namespace sheepfold::sim

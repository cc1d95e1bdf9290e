#pragma once

#include <array>
#include <deque>
#include <memory>
#include <string>

#include "sheepfold/async/sync.h"
#include "sim/world/network.h"

namespace sheepfold::sim {

/// Two ends, and the bytes on their way to each. Side 0 is the one that connected.
class Connection : public std::enable_shared_from_this<Connection> {
public:
    Connection(Fabric& fabric, Host& caller, Host& callee);

    std::unique_ptr<Stream> stream(unsigned side);
    [[nodiscard]] bool joins(const Host& one, const Host& other) const;
    void reset();
    void lose_power(const Host& host);
    /// After a cut or a hold.
    void retry_deliveries();

private:
    class SimStream;

    /// One write. An empty one ends the stream.
    struct Segment {
        std::string bytes;
        Duration arrival;
        std::size_t delivered = 0;
    };
    struct End {
        Host* host = nullptr;
        std::deque<Segment> approaching;
        std::string received;
        std::size_t consumed = 0;
        /// Approaching, or received and not yet read.
        std::size_t backlog = 0;
        bool peer_closed = false;
        bool closed = false;
        /// Its host lost power, and forgot the connection without a word.
        bool forgotten = false;
        Condition readable;
        Condition writable;

        void wake();
    };

    void send(unsigned to, std::string bytes);
    void close(unsigned side);
    void deliver_after(Duration delay, unsigned to);
    void deliver(unsigned to);
    /// How many bytes at the front of `bytes` may pass now.
    std::size_t admit(unsigned to, std::string_view bytes);

    Fabric& fabric_;
    std::array<End, 2> ends_;
};

}  // namespace sheepfold::sim

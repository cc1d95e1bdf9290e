#pragma once

#include <memory>
#include <span>

#include "sheepfold/async/task.h"
#include "sheepfold/base/address.h"
#include "sheepfold/base/buffer.h"
#include "sheepfold/base/error.h"

namespace sheepfold {

/// A connection. One read and one write may be under way at a time, and it must outlive both.
class Stream {
public:
    virtual ~Stream() = default;
    /// Yields at least one byte; the end of the stream is Code::closed.
    virtual Task<Result<std::size_t>> read_some(MutableBytes into) = 0;
    virtual Task<Result<>> write_all(std::span<const Bytes> pieces) = 0;
    /// Waits until the other end has stopped sending, or `shut_down`, without reading what came before.
    /// False, at once, from a stream that cannot tell. It must outlive this call too.
    virtual Task<bool> await_end() { co_return false; }
    /// Makes pending and later calls fail. That of a socket may be called from any thread.
    virtual void shut_down() = 0;
    /// First sends these few bytes, if that takes no waiting. No write may be under way.
    virtual void shut_down_after(Bytes /*last*/) { shut_down(); }

    /// The other end's IP address; empty if it has none.
    [[nodiscard]] virtual std::string remote_host() const { return {}; }
    /// Once something has been read: the client whose key the other end has shown. Empty if it has every
    /// right.
    [[nodiscard]] virtual std::string client() const { return {}; }
};

class Listener {
public:
    virtual ~Listener() = default;
    /// Fails with Code::closed after `shut_down`. Any other failure is passing.
    virtual Task<Result<std::unique_ptr<Stream>>> accept() = 0;
    virtual void shut_down() = 0;
};

/// The seam for the network. Any thread may connect.
class Network {
public:
    virtual ~Network() = default;
    virtual Task<Result<std::unique_ptr<Listener>>> listen(Address address) = 0;
    /// Gives up by itself after a few seconds.
    virtual Task<Result<std::unique_ptr<Stream>>> connect(Address address) = 0;
};

}  // namespace sheepfold

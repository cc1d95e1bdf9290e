#pragma once

#include <memory>
#include <optional>

#include "sheepfold/io/descriptor.h"
#include "sheepfold/io/event_loop.h"

namespace sheepfold::group {

/// Lets one task wait for any of several descriptors, a deadline, or a call from another thread. The event
/// loop cannot cancel a poll, so they all sit behind a single descriptor.
class Wakeups {
public:
    static Result<std::shared_ptr<Wakeups>> create();

    /// Ends waits for as long as `descriptor` is readable, until it is closed.
    Result<> add(const Descriptor& descriptor);
    /// Ends the current wait, or else the next. Any thread may call this.
    void ring();
    Task<> wait(EventLoop& loop, std::optional<Instant> deadline);

private:
    Descriptor set_;
    Descriptor bell_;
    Descriptor timer_;
};

}  // namespace sheepfold::group

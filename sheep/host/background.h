#pragma once

#include <utility>

#include "sheepfold/base/error.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold::host {

/// A child's tie to the command that waits for it to start. Until `detach` they share a terminal and stderr,
/// so the child reports its own failure and Ctrl-C reaches it.
class Background {
public:
    /// Returns only in the child. The parent exits with 0 at `detach`, or with 1 if the child ends first.
    /// Threads and rings do not survive a fork, so there must be none yet.
    static Result<Background> enter();

    /// Lets go of the terminal, stdin and stdout, then of the parent. Stderr must point elsewhere by now.
    void detach();

private:
    Background(Descriptor parent, Descriptor null) : parent_(std::move(parent)), null_(std::move(null)) {}

    Descriptor parent_;
    Descriptor null_;
};

}  // namespace sheepfold::host

#pragma once

#include "volume/ownership.h"

namespace sheepfold::volume {

/// Remembers where the coded blocks of one VDI are, so that a read goes straight to its fragment. A
/// generation never changes, so a reference stays right, or leads nowhere, until the block is written.
class Shortcuts {
public:
    Task<Result<Findings>> look_up(AccessPointer access, Lookup lookup);
    /// After every try at a write, and before any read of its blocks.
    void note_write(Memory& memory, std::uint32_t index, BlockRange range) const;

private:
    Task<> learn(AccessPointer access, Memory::Key key, std::shared_ptr<Shortcut> shortcut);

    /// Others may have written between two.
    std::weak_ptr<const Access> access_;
    /// In the gateway's Memory.
    std::uint64_t number_ = 0;
    unsigned misses_ = 0;
};

}  // namespace sheepfold::volume

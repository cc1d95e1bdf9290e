#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sim/cluster/machine.h"
#include "sim/stamp.h"

namespace sheepfold::sim {

/// A call that may still be under way. One whose gateway has ended stays empty.
template <typename T = void>
using Pending = std::shared_ptr<std::optional<Result<T>>>;

/// Blocks of a VDI.
struct Blocks {
    std::uint64_t first = 0;
    std::uint64_t count = 1;
};

/// One connection to a VDI through one gateway, for scripted tests.
class Client {
public:
    /// Runs the world until the VDI is open.
    static Result<Client> open(Machine& machine, const std::string& vdi, Duration patience = 60s);

    /// Stamp 0 trims.
    Pending<> begin_write(Blocks blocks, Stamp stamp);
    /// Fails unless all the blocks have one stamp.
    Pending<Stamp> begin_read(Blocks blocks);
    Result<> write(Blocks blocks, Stamp stamp) { return await(begin_write(blocks, stamp)); }
    Result<Stamp> read(Blocks blocks) { return await(begin_read(blocks)); }

    /// For as long as its gateway runs.
    volume::Volume& volume() { return *volume_.lock(); }
    [[nodiscard]] Thread& thread() const { return *thread_; }

    template <typename T>
    Result<T> await(const Pending<T>& call, Duration patience = 60s) {
        machine_->host.world().run_until([&] { return call->has_value(); }, patience);
        return call->value_or(fail(Code::unavailable, "{} does not answer", machine_->host.name()));
    }

private:
    Client(Machine& machine, Thread& thread) : machine_(&machine), thread_(&thread) {}

    Machine* machine_;
    Thread* thread_;
    std::weak_ptr<volume::Volume> volume_;
};

}  // namespace sheepfold::sim

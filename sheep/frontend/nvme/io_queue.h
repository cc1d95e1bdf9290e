#pragma once

#include <set>

#include "frontend/nvme/link.h"
#include "net/budget.h"
#include "volume/volume.h"

namespace sheepfold::nvme {

/// Turns the commands of one connection into calls of a `Volume`. It is used only on the VDI's thread.
class IoQueue {
public:
    IoQueue(std::shared_ptr<Link> link, volume::Volumes& volumes, volume::VolumeInfo info, volume::Path path)
        : link_(std::move(link)), volumes_(volumes), info_(std::move(info)), path_(std::move(path)) {}

    /// Ends with the connection. Fails if the host has broken the rules.
    Task<Result<>> run();
    /// Cuts the host off, and drops the commands that have not reached a holder.
    void hang_up();
    /// Ends a command that waits. The others that wait end too, and the host repeats them.
    void abort(std::uint16_t command);

private:
    using VolumePointer = std::shared_ptr<volume::Volume>;

    void open_volume();
    Task<> serve(Command command, net::Account& account);
    Task<Result<Completion>> carry_out(Command& command, volume::Volume& volume);
    Task<Result<Completion>> trim(const Command& command, volume::Volume& volume);
    Completion report_failure(const Command& command, const Error& failure);

    std::shared_ptr<Link> link_;
    volume::Volumes& volumes_;
    volume::VolumeInfo info_;
    volume::Path path_;
    /// Null once it has hung up.
    VolumePointer volume_;
    Gate pending_;
    /// Until their completions have left.
    std::size_t unanswered_ = 0;
    std::set<std::uint16_t> running_;
    std::set<std::uint16_t> aborted_;
    bool failed_before_ = false;
};

}  // namespace sheepfold::nvme

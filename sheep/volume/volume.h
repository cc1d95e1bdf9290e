#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sheepfold/async/thread.h"
#include "sheepfold/base/buffer.h"
#include "sheepfold/base/error.h"
#include "sheepfold/base/ids.h"

namespace sheepfold::net {
class Budget;
}

namespace sheepfold::volume {

struct Extent {
    std::uint64_t length = 0;
    /// Takes no space and reads as zeros.
    bool hole = false;

    bool operator==(const Extent&) const = default;
};

struct Snapshot {
    VdiId id;
    std::string tag;
};

/// One of several ways by which a client reaches a VDI. Once it gives a path up, it repeats its writes on
/// another, and the first tries may still arrive.
struct Path {
    /// Not 0, and the same for all volumes that are given up together.
    std::uint64_t number = 0;
    /// Whether the client, by the deadline, has answered something that was sent after the call.
    std::function<Task<bool>(Instant deadline)> is_still_used;
};

/// One client's open VDI, on the thread that has the VDI. Calls may overlap, have any alignment, and wait
/// while the cluster does not serve. A change is durable, and visible through every node, when its call
/// returns.
///
/// Errors: Code::invalid past the end or past kMaxRequestBytes of data, Code::full, Code::corrupt where no
/// good copy is left, Code::missing once the VDI is deleted, Code::denied for a write that a lock forbids,
/// and Code::closed once the volume is closed.
class Volume {
public:
    /// A moment in the life of the VDI.
    struct Mark {
        Instant time;
        OwnerGeneration generation;
    };

    virtual ~Volume() = default;

    [[nodiscard]] virtual std::uint64_t size() const = 0;
    [[nodiscard]] virtual bool read_only() const = 0;

    virtual Task<Result<Buffer>> read(std::uint64_t offset, std::uint64_t length) = 0;
    virtual Task<Result<>> write(std::uint64_t offset, Buffer data) = 0;
    /// Makes the range read as zeros and frees its whole blocks.
    virtual Task<Result<>> zero(std::uint64_t offset, std::uint64_t length) = 0;
    /// Describes at least the first byte of a range that is not empty, and never more than the range, in at
    /// most so many extents.
    virtual Task<Result<std::vector<Extent>>> extents(std::uint64_t offset, std::uint64_t length,
                                                      std::size_t most) = 0;
    /// Like `extents`, where a hole is a range that is the same in the snapshot. The others may differ.
    virtual Task<Result<std::vector<Extent>>> changes(VdiId snapshot, std::uint64_t offset,
                                                      std::uint64_t length, std::size_t most) = 0;

    [[nodiscard]] virtual Mark mark() const = 0;
    /// Says that the client's requests have long lain unread, or that all those have been read. Its next
    /// change then closes the volume if the client may have gone on through another node meanwhile.
    virtual void set_unread_since(std::optional<Mark> mark) = 0;

    /// From now on, its client is asked before a write if anybody else may have written since it last
    /// answered. If it does not answer, the volume is revoked.
    virtual void set_path(Path path) = 0;

    /// Fails the calls that have not reached a holder yet. Call it as soon as the client is gone: the client
    /// may repeat them through another node and then move on.
    virtual void close() = 0;
    /// `hang_up` runs if the gateway closes the volume. The client must then be cut off without a reply, so
    /// that it reconnects and sends its requests again.
    virtual void on_revoked(std::function<void()> hang_up) = 0;
    /// For a protocol that can tell its client. From then on `size` follows the VDI's, and `tell` runs when
    /// it changes.
    virtual void on_resized(std::function<void()> tell) = 0;
};

/// A VDI as it was found, and where its clients are served.
struct VolumeInfo {
    VdiId id;
    std::uint64_t size = 0;
    bool read_only = false;
    /// It is being restored, so its writes leave the guests their margin of space.
    bool staged = false;
    Thread* thread = nullptr;
    /// That thread's.
    net::Budget* budget = nullptr;
    /// The named client that it was found for, if any.
    std::string client;
    /// For listings, from the front end: its protocol, and where the client is.
    std::string_view protocol;
    std::string remote_host;
};

/// What a front end knows of the node. The tasks run on the control thread. They wait a few seconds for a
/// cluster that does not serve, then fail with Code::unavailable. They show a named `client` only what its
/// rights cover, and fail with Code::denied for the rest; an empty one has every right.
class Volumes {
public:
    virtual ~Volumes() = default;

    virtual Task<Result<std::vector<std::string>>> names(std::string client) = 0;
    /// Those of the VDI that `name` is or is a snapshot of, other than `name` itself.
    virtual Task<Result<std::vector<Snapshot>>> snapshots(std::string name, std::string client) = 0;
    virtual Task<Result<VolumeInfo>> find(std::string name, std::string client) = 0;
    /// On `info.thread`. Takes no lock. The volume must outlive the calls made on it.
    virtual std::unique_ptr<Volume> open(const VolumeInfo& info) = 0;
};

}  // namespace sheepfold::volume

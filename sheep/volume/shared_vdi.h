#pragma once

#include <functional>
#include <memory>

#include "volume/ownership.h"
#include "volume/range_lock.h"
#include "volume/shortcuts.h"

namespace sheepfold::volume {

/// Bytes within one object.
struct Piece {
    std::uint32_t index = 0;
    std::uint32_t offset = 0;
    std::uint32_t length = 0;

    /// Of a range of the VDI.
    static Piece first_of(std::uint64_t offset, std::uint64_t end) {
        const std::uint64_t within = offset % kObjectBytes;
        return {.index = static_cast<std::uint32_t>(offset / kObjectBytes),
                .offset = static_cast<std::uint32_t>(within),
                .length = static_cast<std::uint32_t>(std::min(end - offset, kObjectBytes - within))};
    }

    [[nodiscard]] BlockRange blocks() const {
        const auto first = static_cast<std::uint32_t>(offset / kBlockBytes);
        return {.first = first,
                .count = static_cast<std::uint32_t>(divide_up(offset + length, kBlockBytes)) - first};
    }
    [[nodiscard]] bool is_aligned() const { return offset % kBlockBytes == 0 && length % kBlockBytes == 0; }
    [[nodiscard]] std::uint64_t end_in_vdi() const { return index * kObjectBytes + offset + length; }
};

/// One VDI on this gateway, shared by all who have it open. Its requests are repeated until they succeed,
/// fail for a lasting reason, or their client is closed.
class SharedVdi {
public:
    /// One try at a change, with the range to itself.
    using Attempt = std::function<Task<Result<>>(const Access&)>;

    /// A client that is cut off if the gateway must drop its requests.
    struct Attachment : ListLink {
        Client client;
        std::function<void()> hang_up;
        std::function<void(std::uint64_t)> see_size;
        Gate writes;
        std::optional<Volume::Mark> unread_since;
        Path path;
        VolumeInfo info;
        WallTime since = wall_time();
    };

    SharedVdi(Context& context, VdiId vdi)
        : context_(context), ownership_(std::make_shared<Ownership>(context, vdi)) {}

    Task<Result<Findings>> look_up(const Client& client, Lookup lookup);
    /// Without data it zeroes the piece, which must then be aligned or lie within one block.
    Task<Result<>> write(Attachment& attachment, Piece piece, Buffer data);
    /// For background work on a whole object of the writable layer.
    Task<Result<>> rearrange(const Client& client, std::uint32_t index, const Attempt& attempt);

    Ownership& ownership() { return *ownership_; }
    void attach(Attachment& attachment) { attachments_.push_back(attachment); }
    IntrusiveList<Attachment>& attachments() { return attachments_; }
    void close(Client& client);
    enum class Whom : std::uint8_t { everyone, writers };
    void tell_size(std::uint64_t size);
    /// Closes attached clients.
    void revoke(Whom whom);

private:
    struct Change;

    /// Passes on why a write was not admitted.
    std::unexpected<Error> drop_late_writes(const Client& client, const Error& cause);
    Task<Result<>> confirm_path(Attachment& attachment, OwnerGeneration generation);
    Task<Result<>> try_write(const Access& access, Change& change);
    Task<Result<Buffer>> fill_edges(const Access& access, const Change& change);
    Task<Result<bool>> changes_nothing(const Access& access, const Change& change,
                                       const Writer::Ticket& ticket);
    [[nodiscard]] Result<> check_still_valid(const Client& client, const Access& access);
    /// Or a new size. That holds no write up, though it has to begin again.
    bool has_only_new_layers(const Access& since);
    /// Whether to go round again.
    static bool is_passing(const Error& error) {
        return error.code == Code::retry || error.code == Code::missing;
    }
    Task<> pause(const Access& after);

    Context& context_;
    std::shared_ptr<Ownership> ownership_;
    RangeLock::Table locks_;
    Shortcuts shortcuts_;
    IntrusiveList<Attachment> attachments_;
    /// The path that alone has written since its client answered, in that generation. 0 for none.
    std::pair<std::uint64_t, OwnerGeneration> confirmed_;
    Semaphore confirming_{1};
};

}  // namespace sheepfold::volume

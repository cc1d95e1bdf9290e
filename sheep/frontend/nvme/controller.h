#pragma once

#include <map>

#include "frontend/nvme/authentication.h"
#include "frontend/nvme/io_queue.h"
#include "frontend/nvme/pages.h"

namespace sheepfold::nvme {

/// One host's association with one subsystem through this node: its admin queue, on the control thread, and
/// the I/O queues that end with it.
class Controller {
public:
    struct Terms {
        Host host;
        std::string host_id;
        Subsystem subsystem;
        /// Not for discovery.
        volume::VolumeInfo volume;
        std::uint16_t id = 0;
        /// Unlike the id, it never comes again.
        std::uint64_t serial = 0;
        /// 0 if the host sends no keep-alives.
        Duration keep_alive{};
    };

    Controller(Fabric& fabric, std::shared_ptr<Link> link, Terms terms)
        : fabric_(fabric), link_(std::move(link)), terms_(std::move(terms)) {}

    /// Serves the admin queue, on which the host may authenticate again. Fails with why the host was cut off.
    Task<Result<>> run(std::optional<Authentication> authentication);
    [[nodiscard]] const Terms& terms() const { return terms_; }

    [[nodiscard]] bool has_room_for(std::uint16_t queue) const;
    void add_queue(std::uint16_t id, std::shared_ptr<IoQueue> queue) { queues_[id] = std::move(queue); }
    /// The host repeats the commands of all its queues once it has lost one.
    void end_io();

    /// Whether the host still uses this path at some moment after the call. It shows that by asking for the
    /// next event once it has been given one. True for a host that takes no events, which cannot be asked.
    Task<bool> is_still_used(Instant deadline);

private:
    /// None for a request for an event, which is answered when there is one.
    Task<std::optional<Completion>> handle(const Command& command);
    Completion access_property(const Command& command);
    [[nodiscard]] Completion identify(const Command& command) const;
    Task<Completion> read_log(const Command& command);
    Completion access_feature(const Command& command);
    Completion abort(const Command& command);

    Task<> watch();
    void follow_vdi();
    void tell_events();
    void cut_off(std::string_view reason);
    [[nodiscard]] bool is_enabled() const { return (configuration_ & 1U) != 0; }
    [[nodiscard]] bool is_shut_down() const { return (configuration_ >> 14U & 0b11U) != 0; }

    Fabric& fabric_;
    std::shared_ptr<Link> link_;
    Terms terms_;
    std::uint32_t configuration_ = 0;
    std::uint16_t granted_queues_ = kMaxIoQueues;
    std::map<std::uint16_t, std::shared_ptr<IoQueue>> queues_;
    bool io_has_ended_ = false;
    bool has_ended_ = false;
    Result<> outcome_;
    Instant last_heard_ = now();

    /// Bits of `notice`: those that the host takes, and those that it has yet to be told.
    std::uint32_t wanted_notices_ = 0;
    std::uint32_t due_notices_ = 0;
    std::optional<std::uint16_t> event_request_;
    std::uint64_t event_requests_ = 0;
    Condition event_requested_;

    bool size_has_changed_ = false;
    bool is_best_path_ = false;
    std::uint64_t access_changes_ = 0;
    DiscoveryLog discovery_;
};

}  // namespace sheepfold::nvme

#include "mapping/mapper.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <array>

#include "sheepfold/base/units.h"

namespace sheepfold::collie::mapping {
namespace {

constexpr Duration kDialPatience = 10s;
constexpr Duration kQuickLook = 100ms;
constexpr Duration kSlowLook = 1s;
/// By then the kernel has seen the end of the old connection, and taken the new one.
constexpr Duration kSwitchTime = 1s;

/// While the device is down, whatever makes room by writing to it would wait for this very process.
void stay_clear_of_writeback() {
    ::prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
    ::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
}

}  // namespace

void Mapper::run(Descriptor seat, const Descriptor& stop) {
    stay_clear_of_writeback();
    while (mapping_.is_current()) {
        if (!seat) {
            seat = take_mapper_seat(mapping_).value_or(Descriptor());
            if (seat) note_mapper(seat, ::getpid());
        }
        if (seat && !connection_) reconnect();

        std::array watched{pollfd{.fd = stop.get(), .events = POLLIN},
                           pollfd{.fd = connection_ ? connection_->socket.get() : -1, .events = POLLRDHUP}};
        ::poll(watched.data(), watched.size(), static_cast<int>(pause() / 1ms));
        if (watched[0].revents != 0) return;
        if (!mapping_.is_current()) break;
        if (watched[1].revents != 0) {
            say("the connection has ended; requests wait for the next");
            connection_.reset();
            changed_at_ = Clock::now();
        }
        if (connection_ && !tend()) break;
    }
    // A forced unmap waits for a sender that is stuck on a frozen sheep.
    if (connection_) ::shutdown(connection_->socket.get(), SHUT_RDWR);
    // For a device that something other than collie has disconnected.
    if (const auto lock = lock_mappings()) forget_mapping(mapping_);
}

void Mapper::reconnect() {
    auto connection = dial(mapping_.target, wire::deadline_in(kDialPatience));
    if (!connection) return say(connection.error().message + "; trying on");
    connection_ = std::move(*connection);
    changed_at_ = Clock::now();
    completed_at_last_look_.reset();
    say("connected to " + quoted_text(endpoint_text(mapping_.target.endpoint)));
}

bool Mapper::tend() {
    // Again and again, since nothing tells when the kernel is done with the old socket.
    auto done = driver_.offer(mapping_.device, mapping_.backend(), connection_->socket.get());
    if (done && mapping_.device.size() != connection_->size && is_safe_to_resize()) {
        done = driver_.resize(mapping_.device, mapping_.backend(), connection_->size);
        if (done) say("the size is now " + format_size(connection_->size));
    }
    if (!done) say(done.error().message);
    return done || done.error().code != Code::missing;
}

/// A resize that waits for a request which waits for a new socket would never end.
bool Mapper::is_safe_to_resize() {
    const std::uint64_t completed = mapping_.device.completed_requests();
    const bool flows = std::exchange(completed_at_last_look_, completed).value_or(completed) != completed;
    const Duration age = Clock::now() - changed_at_;
    return age > kSwitchTime && (mapping_.device.is_idle() || (flows && age > 2 * kRepeatInterval));
}

Duration Mapper::pause() const {
    const bool is_resizing = connection_ && mapping_.device.size() != connection_->size;
    return is_resizing || Clock::now() - changed_at_ <= kSwitchTime ? kQuickLook : kSlowLook;
}

void Mapper::say(const std::string& news) {
    if (std::exchange(last_news_, news) == news) return;
    log_(fmt::format("{} ({}): {}", mapping_.device.path(), quoted_text(mapping_.full_name()), news));
}

}  // namespace sheepfold::collie::mapping

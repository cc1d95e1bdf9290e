#include "control/group/wakeups.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <cerrno>

namespace sheepfold::group {

Result<std::shared_ptr<Wakeups>> Wakeups::create() {
    auto wakeups = std::make_shared<Wakeups>();
    wakeups->set_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
    wakeups->bell_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    wakeups->timer_ = Descriptor(timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC));
    if (!wakeups->set_ || !wakeups->bell_ || !wakeups->timer_) {
        return fail_errno(errno, "cannot open the descriptors for watching the group");
    }
    if (auto added = wakeups->add(wakeups->bell_); !added) return pass_on(added);
    if (auto added = wakeups->add(wakeups->timer_); !added) return pass_on(added);
    return wakeups;
}

Result<> Wakeups::add(const Descriptor& descriptor) {
    epoll_event interest{.events = EPOLLIN};
    if (epoll_ctl(set_.get(), EPOLL_CTL_ADD, descriptor.get(), &interest) != 0) {
        return fail_errno(errno, "cannot watch a descriptor");
    }
    return {};
}

void Wakeups::ring() {
    eventfd_write(bell_.get(), 1);
}

Task<> Wakeups::wait(EventLoop& loop, std::optional<Instant> deadline) {
    // Setting the timer clears an earlier expiry, and zero turns it off.
    const Duration time = deadline.value_or(Instant()).time_since_epoch();
    const itimerspec setting{.it_value = {.tv_sec = time / 1s, .tv_nsec = (time % 1s).count()}};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
    co_await loop.until_readable(set_.get());
    eventfd_t rings = 0;
    eventfd_read(bell_.get(), &rings);
}

}  // namespace sheepfold::group

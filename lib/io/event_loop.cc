#include "sheepfold/io/event_loop.h"

#include <liburing.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <future>
#include <system_error>
#include <thread>

#include "sheepfold/base/invariant.h"

namespace sheepfold {
namespace {

constexpr unsigned kRingEntries = 1024;
constexpr unsigned kMaxKernelHelpers = 1024;
/// IORING_FEAT_NO_IOWAIT and IORING_ENTER_NO_IOWAIT, which Debian 12's headers lack.
constexpr unsigned kFeatureNoIowait = 1U << 17U;
constexpr unsigned kEnterNoIowait = 1U << 7U;
constexpr Duration kPollTime = 150us;
constexpr unsigned kShortWaitsToPoll = 8;
constexpr unsigned kPollBackOff = 50;

Task<> wait_for_ever() {
    co_await Waiter();
}

Task<> run_then_set(Task<> task, bool& done) {
    co_await task;
    done = true;
}

bool waits_for_others(const io_uring_sqe& entry) {
    return entry.opcode == IORING_OP_RECV || entry.opcode == IORING_OP_SENDMSG ||
           entry.opcode == IORING_OP_CONNECT || entry.opcode == IORING_OP_POLL_ADD;
}

std::unexpected<Error> explain_refusal(int number) {
    if (number == EINVAL)
        return fail(Code::failed, "this kernel's io_uring is too old: use Linux 6.1 or later");
    if (number != EPERM && number != EACCES && number != ENOSYS) {
        return fail_errno(number, "cannot set up io_uring");
    }
    return fail(Code::failed,
                "io_uring is not allowed here ({}). On a host, run 'sysctl kernel.io_uring_disabled=0'. In a "
                "container, use a seccomp profile that allows io_uring_setup, io_uring_enter and "
                "io_uring_register, or pass '--security-opt seccomp=unconfined' to Docker",
                std::generic_category().message(number));
}

}  // namespace

Result<std::unique_ptr<EventLoop>> EventLoop::create() {
    Descriptor doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!doorbell) return fail_errno(errno, "cannot open an eventfd");
    auto ring = std::make_unique<io_uring>();
    const int result = io_uring_queue_init(kRingEntries, ring.get(),
                                           IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                               IORING_SETUP_SUBMIT_ALL | IORING_SETUP_TASKRUN_FLAG);
    if (result < 0) return explain_refusal(-result);
    std::unique_ptr<EventLoop> loop(new EventLoop(std::move(ring), std::move(doorbell)));
    // A disk that hangs keeps the kernel's helpers, of which there are few by default. Other disks need some
    // too.
    std::array<unsigned, 2> helpers{kMaxKernelHelpers, 0};
    io_uring_register_iowq_max_workers(loop->ring_.get(), helpers.data());
    loop->listen_for_jobs();
    return loop;
}

Result<EventLoop*> EventLoop::start_thread(const std::string& name) {
    std::promise<Result<EventLoop*>> promise;
    std::future<Result<EventLoop*>> started = promise.get_future();
    // Only the thread that has made a ring may use it.
    std::thread([&name, promise = std::move(promise)]() mutable {
        pthread_setname_np(pthread_self(), name.c_str());
        const auto loop = create();
        if (!loop) return promise.set_value(pass_on(loop));
        promise.set_value(loop->get());
        (*loop)->run(wait_for_ever());
    }).detach();
    return started.get();
}

void EventLoop::post(Job job) {
    {
        const std::scoped_lock lock(jobs_mutex_);
        jobs_.push_back(std::move(job));
        if (jobs_.size() > 1) return;
        has_jobs_ = true;
    }
    if (sleeping_.exchange(false)) eventfd_write(doorbell_.get(), 1);
}

void EventLoop::listen_for_jobs() {
    const Operation listen(*this);
    io_uring_prep_poll_multishot(listen.entry(), doorbell_.get(), POLLIN);
    io_uring_sqe_set_data(listen.entry(), &doorbell_);
}

void EventLoop::run_jobs() {
    if (!has_jobs_.load(std::memory_order_relaxed)) return;
    {
        const std::scoped_lock lock(jobs_mutex_);
        running_jobs_.swap(jobs_);
        has_jobs_.store(false, std::memory_order_relaxed);
    }
    for (Job& job : running_jobs_) job();
    running_jobs_.clear();
}

EventLoop::EventLoop(std::unique_ptr<io_uring> ring, Descriptor doorbell)
    : ring_(std::move(ring)), doorbell_(std::move(doorbell)) {}

EventLoop::~EventLoop() {
    io_uring_queue_exit(ring_.get());
}

void EventLoop::run(Task<> main) {
    const Scheduler::Scope scope(scheduler_);
    bool done = false;
    spawn(run_then_set(std::move(main), done));
    // NOLINTNEXTLINE(bugprone-infinite-loop): the task sets it.
    for (scheduler_.run(); !done; scheduler_.run()) {
        wait_for_completions();
        run_jobs();
    }
    io_uring_submit(ring_.get());
}

/// Waking from sleep takes longer than a fast disk or peer takes to answer. Other processes go first.
bool EventLoop::poll_until(Instant end) {
    io_uring_submit_and_get_events(ring_.get());
    io_uring_cqe* completion = nullptr;
    while (io_uring_peek_cqe(ring_.get(), &completion) != 0 && !has_jobs_.load(std::memory_order_relaxed)) {
        if (now() >= end) return false;
        sched_yield();
    }
    return true;
}

void EventLoop::sleep_until(Instant end) {
    const Duration patience = std::max(end - now(), Duration{0});
    __kernel_timespec timeout{.tv_sec = patience / 1s, .tv_nsec = (patience % 1s).count()};
    io_uring_cqe* completion = nullptr;
    const int result = io_uring_submit_and_wait_timeout(ring_.get(), &completion, 1, &timeout, nullptr);
    INVARIANT(result >= 0 || result == -ETIME || result == -EINTR || result == -EBUSY || result == -EAGAIN);
}

/// The kernel counts a sleep in the ring as iowait, even if only sockets are awaited. Since Linux 6.15 a flag
/// prevents that. It must be used there, since newer kernels wake a poll of the ring only after some 10 ms.
void EventLoop::idle_until(Instant end) {
    io_uring_submit_and_get_events(ring_.get());
    io_uring_cqe* completion = nullptr;
    if (io_uring_peek_cqe(ring_.get(), &completion) == 0 || io_uring_sq_ready(ring_.get()) > 0) return;
    const Duration patience = std::max(end - now(), Duration{0});
    const timespec timeout{.tv_sec = patience / 1s, .tv_nsec = (patience % 1s).count()};
    if ((ring_->features & kFeatureNoIowait) != 0) {
        io_uring_getevents_arg arguments{.ts = reinterpret_cast<std::uintptr_t>(&timeout)};
        io_uring_enter2(ring_->ring_fd, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG | kEnterNoIowait,
                        reinterpret_cast<sigset_t*>(&arguments), sizeof arguments);
        return;
    }
    pollfd ring{.fd = ring_->ring_fd, .events = POLLIN};
    ppoll(&ring, 1, &timeout, nullptr);
    io_uring_get_events(ring_.get());
}

void EventLoop::wait_for_completions() {
    const Instant began = now();
    const Instant end = scheduler_.next_deadline().value_or(began + 1h);
    bool completed = false;
    if (short_waits_ >= kShortWaitsToPoll && began >= poll_again_at_) {
        completed = poll_until(std::min(end, began + kPollTime));
        // On a busy core, a thread that gives way waits longer than one that wakes up.
        if (const Duration took = now() - began; took > 4 * kPollTime)
            poll_again_at_ = began + took * kPollBackOff;
    }
    if (!completed) {
        // In this order, either this sees the job, or its sender sees that it must ring.
        sleeping_ = true;
        if (has_jobs_) {
            io_uring_submit_and_get_events(ring_.get());
        } else if (disk_operations_ > 0) {
            sleep_until(end);
        } else {
            idle_until(end);
        }
        sleeping_.store(false, std::memory_order_relaxed);
    }
    short_waits_ = now() - began < kPollTime ? short_waits_ + 1 : 0;

    io_uring_cqe* completion = nullptr;
    unsigned head = 0;
    unsigned seen = 0;
    bool listens = true;
    io_uring_for_each_cqe(ring_.get(), head, completion) {
        ++seen;
        if (io_uring_cqe_get_data(completion) == &doorbell_) {
            listens &= (completion->flags & IORING_CQE_F_MORE) != 0;
        } else if (auto* operation = static_cast<Operation*>(io_uring_cqe_get_data(completion))) {
            operation->result_ = completion->res;
            if (operation->on_disk_) --disk_operations_;
            operation->waiter_.wake();
        }
    }
    io_uring_cq_advance(ring_.get(), seen);
    if (!listens) listen_for_jobs();
}

EventLoop::Operation::Operation(EventLoop& loop) : loop_(loop) {
    while ((entry_ = io_uring_get_sqe(loop.ring_.get())) == nullptr) io_uring_submit(loop.ring_.get());
}

EventLoop::Operation::Completion EventLoop::Operation::finished() {
    io_uring_sqe_set_data(entry_, this);
    on_disk_ = !waits_for_others(*entry_);
    if (on_disk_) ++loop_.disk_operations_;
    return {{}, &waiter_};
}

bool EventLoop::Operation::interrupted() const {
    return result_ == -EINTR || result_ == -EAGAIN;
}

Task<> EventLoop::until_readable(int descriptor) {
    return until_event(descriptor, POLLIN);
}

Task<> EventLoop::until_event(int descriptor, unsigned events) {
    while (true) {
        Operation poll(*this);
        io_uring_prep_poll_add(poll.entry(), descriptor, events);
        co_await poll.finished();
        if (!poll.interrupted()) co_return;
    }
}

Instant EventLoop::now() const {
    timespec time{};
    clock_gettime(CLOCK_BOOTTIME, &time);
    return Instant(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
}

WallTime EventLoop::wall_time() const {
    return std::chrono::floor<WallTime::duration>(std::chrono::system_clock::now());
}

}  // namespace sheepfold

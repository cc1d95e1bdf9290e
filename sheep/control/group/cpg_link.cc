#include "control/group/cpg_link.h"

#include <corosync/cpg.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <set>
#include <span>
#include <thread>
#include <vector>

#include "control/group/announcement.h"
#include "control/group/corosync.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold::group {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kReconnectInterval = 200ms;
constexpr milliseconds kResendInterval = 20ms;
constexpr milliseconds kQueueInterval = 10ms;
/// Every member answers each arrival. Waking for each answer, the sheep of a crowded host starve Corosync.
constexpr milliseconds kGatherTimePerMember = 1ms;
constexpr milliseconds kForever = -1ms;
/// The most that Corosync lists in an answer: its PROCESSOR_COUNT_MAX.
constexpr std::size_t kMaxListedMembers = 384;

static_assert(kMaxGroupNameBytes == CPG_MAX_NAME_LENGTH);
static_assert(kMaxNodes <= CPG_MEMBERS_MAX);

std::unexpected<Error> explain(cs_error_t error) {
    switch (error) {
        case CS_ERR_LIBRARY:
            return fail(Code::unavailable,
                        "Corosync is not running on this host, or is in another network namespace; start it "
                        "with 'systemctl start corosync'");
        case CS_ERR_ACCESS:
            return fail(Code::failed,
                        "Corosync does not admit user {0}; add a 'uidgid' section with 'uid: {0}' to "
                        "corosync.conf and restart Corosync",
                        geteuid());
        case CS_ERR_NOT_EXIST:
            return fail(Code::unavailable,
                        "Corosync's buffers are out of reach; sheep must share its /dev/shm");
        case CS_ERR_EXIST:
            return fail(Code::unavailable,
                        "another member on this host has pid {} too; run all sheep of a host in one pid "
                        "namespace (with Docker, pass '--pid host')",
                        getpid());
        case CS_ERR_TRY_AGAIN:
            return fail(Code::unavailable,
                        "Corosync is still settling its membership; check the links between the hosts with "
                        "'corosync-cfgtool -s'");
        default:
            return fail(
                Code::unavailable,
                "Corosync refuses with {}; check its log, and that /dev/shm has 3 MiB free for each sheep",
                cs_strerror(error));
    }
}

cpg_name name_of(const std::string& group) {
    cpg_name name{};
    name.length = static_cast<std::uint32_t>(group.copy(name.value, sizeof name.value));
    return name;
}

Result<std::set<CpgMember>> members_of(cpg_handle_t handle, cpg_name group) {
    std::vector<cpg_address> listed(kMaxListedMembers);
    auto count = static_cast<int>(listed.size());
    const cs_error_t error = cpg_membership_get(handle, &group, listed.data(), &count);
    if (error != CS_OK) return explain(error);
    std::set<CpgMember> members;
    for (const cpg_address& member : std::span(listed).first(count))
        members.insert({member.nodeid, member.pid});
    return members;
}

}  // namespace

struct CpgLink::Shared {
    /// Returns early when the link is told to stop. With a descriptor, also when that is readable or there is
    /// a new announcement.
    void wait(milliseconds patience, int descriptor = -1) const {
        std::array<pollfd, 3> sources{{{.fd = stop_bell.get(), .events = POLLIN},
                                       {.fd = descriptor < 0 ? -1 : news_bell.get(), .events = POLLIN},
                                       {.fd = descriptor, .events = POLLIN}}};
        poll(sources.data(), sources.size(), static_cast<int>(patience.count()));
    }

    void publish(const CpgView& latest) {
        {
            const std::scoped_lock lock(mutex);
            view = latest;
        }
        changed();
    }

    std::string group;
    std::function<void()> changed;
    Descriptor news_bell{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    Descriptor stop_bell{eventfd(0, EFD_CLOEXEC)};
    std::atomic<bool> stopping = false;
    std::mutex mutex;
    std::string announcement;
    CpgView view;
};

/// One connection to Corosync, from joining the group until either side ends it.
class CpgLink::Connection {
public:
    Connection(Shared& shared, std::uint64_t number)
        : shared_(shared), name_(name_of(shared.group)), view_{.connection = number} {}
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    /// This leaves the group too, and unlike cpg_leave it is never put off with TRY_AGAIN.
    ~Connection() {
        if (handle_) cpg_finalize(*handle_);
    }

    /// Succeeds only by being told to stop.
    Result<> run() {
        cpg_model_v1_data_t callbacks{.model = CPG_MODEL_V1,
                                      .cpg_deliver_fn = on_message,
                                      .cpg_confchg_fn = on_members,
                                      .cpg_totem_confchg_fn = on_ring};
        cpg_handle_t handle = 0;
        const cs_error_t error = cpg_model_initialize(&handle, CPG_MODEL_V1,
                                                      reinterpret_cast<cpg_model_data_t*>(&callbacks), this);
        if (error != CS_OK) return explain(error);
        handle_ = handle;
        if (auto joined = join(handle); !joined) return joined;
        return serve(handle);
    }

private:
    Result<> join(cpg_handle_t handle) {
        cs_error_t error = cpg_local_get(handle, &view_.own_host);
        if (error != CS_OK) return explain(error);
        cpg_model_v1_data_t no_callbacks{.model = CPG_MODEL_V1};
        cpg_handle_t queue = 0;
        error = cpg_model_initialize(&queue, CPG_MODEL_V1, reinterpret_cast<cpg_model_data_t*>(&no_callbacks),
                                     nullptr);
        if (error != CS_OK) return explain(error);
        Result<> placed = await_place(queue);
        if (placed) error = cpg_join(handle, &name_);
        cpg_finalize(queue);
        return error == CS_OK ? placed : explain(error);
    }

    /// One member too many would overrun libcpg's arrays in all of them, and Corosync does not refuse it. So
    /// those who join at once count each other, in a second group whose events nobody reads.
    Result<> await_place(cpg_handle_t queue) {
        const cpg_name queue_name =
            name_of(fmt::format("sheepfold-joining-{:016x}", hash_bytes(shared_.group)));
        if (const cs_error_t error = cpg_join(queue, &queue_name); error != CS_OK) return explain(error);
        const CpgMember self{view_.own_host, static_cast<std::uint32_t>(getpid())};
        for (; !shared_.stopping; shared_.wait(kQueueInterval)) {
            // In this order, since a process enters the group before it leaves the queue.
            auto joining = members_of(queue, queue_name);
            if (!joining) return pass_on(joining);
            const auto members = members_of(queue, name_);
            if (!members) return pass_on(members);
            if (!joining->contains(self)) continue;
            std::erase_if(*joining,
                          [&](CpgMember other) { return other != self && members->contains(other); });
            if (members->size() + joining->size() <= kMaxNodes) return {};
            // The others step back and try again, so that one of them gets the last place.
            const bool full = members->size() >= kMaxNodes;
            if (!full && *joining->begin() == self) continue;
            return fail(full ? Code::failed : Code::unavailable, "the group is full: it can hold {} sheep",
                        kMaxNodes);
        }
        return fail(Code::closed, "this sheep is leaving");
    }

    Result<> serve(cpg_handle_t handle) {
        int descriptor = -1;
        cs_error_t error = cpg_fd_get(handle, &descriptor);
        while (error == CS_OK || error == CS_ERR_TRY_AGAIN) {
            shared_.wait(announcement_due_ ? kResendInterval : kForever, descriptor);
            shared_.wait(kGatherTimePerMember * std::ssize(view_.members));
            if (shared_.stopping) return {};
            if (eventfd_t news = 0; eventfd_read(shared_.news_bell.get(), &news) == 0)
                announcement_due_ = true;
            error = cpg_dispatch(handle, CS_DISPATCH_ALL);
            if (error != CS_OK) continue;
            if (std::exchange(view_changed_, false)) shared_.publish(view_);
            if (announcement_due_) error = announce(handle);
        }
        return explain(error);
    }

    cs_error_t announce(cpg_handle_t handle) {
        std::string bytes;
        {
            const std::scoped_lock lock(shared_.mutex);
            bytes = shared_.announcement;
        }
        const iovec message{.iov_base = bytes.data(), .iov_len = bytes.size()};
        const cs_error_t error = cpg_mcast_joined(handle, CPG_TYPE_AGREED, &message, 1);
        announcement_due_ = error != CS_OK;
        return error;
    }

    static Connection& of(cpg_handle_t handle) {
        void* context = nullptr;
        INVARIANT(cpg_context_get(handle, &context) == CS_OK);
        return *static_cast<Connection*>(context);
    }

    static void on_message(cpg_handle_t handle, const cpg_name* /*group*/, std::uint32_t host,
                           std::uint32_t pid, void* bytes, std::size_t size) {
        Connection& self = of(handle);
        const std::string_view message(static_cast<const char*>(bytes),
                                       std::min(size, kMaxAnnouncementBytes));
        const auto sender = self.view_.members.find({host, pid});
        // Each join makes everybody repeat themselves, which is no reason to wake the event loop.
        if (sender == self.view_.members.end() || sender->second == message) return;
        sender->second = message;
        self.view_changed_ = true;
    }

    static void on_members(cpg_handle_t handle, const cpg_name* /*group*/, const cpg_address* members,
                           std::size_t member_count, const cpg_address* left, std::size_t left_count,
                           const cpg_address* /*joined*/, std::size_t joined_count) {
        Connection& self = of(handle);
        auto before = std::exchange(self.view_.members, {});
        // Another process may come back under the same pid.
        for (const cpg_address& gone : std::span(left, left_count)) before.erase({gone.nodeid, gone.pid});
        for (const cpg_address& member : std::span(members, member_count)) {
            const CpgMember key{member.nodeid, member.pid};
            self.view_.members[key] = before[key];
        }
        self.view_changed_ = true;
        // Corosync replays nothing, neither to a joiner nor to the other side of a merge.
        if (joined_count > 0) self.announcement_due_ = true;
    }

    /// Others may have dropped us without our dropping them. That ends in a new ring for both.
    static void on_ring(cpg_handle_t handle, cpg_ring_id /*ring*/, std::uint32_t /*host_count*/,
                        const std::uint32_t* /*hosts*/) {
        of(handle).announcement_due_ = true;
    }

    Shared& shared_;
    cpg_name name_;
    std::optional<cpg_handle_t> handle_;
    CpgView view_;
    bool view_changed_ = false;
    /// The send queue. The only message is our announcement, and one copy answers all who have arrived by the
    /// time that it is sent, so the queue never needs a second place.
    bool announcement_due_ = false;
};

Result<std::unique_ptr<CpgLink>> CpgLink::start(std::string group, std::string announcement,
                                                std::function<void()> changed) {
    INVARIANT(group.size() <= kMaxGroupNameBytes);
    auto shared = std::make_shared<Shared>();
    if (!shared->stop_bell || !shared->news_bell) return fail_errno(errno, "cannot open an eventfd");
    shared->group = std::move(group);
    shared->announcement = std::move(announcement);
    shared->changed = std::move(changed);
    std::thread(keep_connected, shared).detach();
    return std::unique_ptr<CpgLink>(new CpgLink(std::move(shared)));
}

CpgLink::CpgLink(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

CpgLink::~CpgLink() {
    shared_->stopping = true;
    eventfd_write(shared_->stop_bell.get(), 1);
}

CpgView CpgLink::view() const {
    const std::scoped_lock lock(shared_->mutex);
    return shared_->view;
}

void CpgLink::announce(std::string announcement) {
    const std::scoped_lock lock(shared_->mutex);
    shared_->announcement = std::move(announcement);
    eventfd_write(shared_->news_bell.get(), 1);
}

void CpgLink::keep_connected(const std::shared_ptr<Shared>& shared) {
    // Signals are for the data thread.
    sigset_t all{};
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    pthread_setname_np(pthread_self(), "corosync-link");

    for (std::uint64_t number = 1; !shared->stopping; ++number) {
        const Result<> ended = Connection(*shared, number).run();
        if (!ended) shared->publish({.trouble = ended.error()});
        shared->wait(kReconnectInterval);
    }
}

}  // namespace sheepfold::group

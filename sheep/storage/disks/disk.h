#pragma once

#include <functional>
#include <memory>

#include "sheepfold/async/thread.h"
#include "storage/disks/disk_placement.h"
#include "storage/disks/folders.h"
#include "storage/replica/replica.h"

namespace sheepfold::disks {

/// One disk from its opening to its release: its files, its store and its replica. All calls but the
/// constructor and the two constants are made on its thread. It lives as long as the node, so a request that
/// comes late finds it and is refused.
class Disk {
public:
    struct Status {
        health::Space space;
        replica::Counters counters;
        store::ScrubPlace scrub;
        /// Only if it was asked for.
        replica::Backlog backlog;
        /// For how long it has stood still within the last kStallWindow, and kept its oldest operation
        /// waiting.
        std::chrono::seconds stall{};
        Duration longest_wait{};
    };

    /// Without `may_be_absent`, the node stands and falls with it.
    Disk(Thread& owner, std::uint16_t disk_number, bool may_be_absent);
    ~Disk();

    Task<Result<>> open(std::unique_ptr<DiskFiles> files, store::Store::Options options);
    /// For a clean stop.
    Task<Result<>> close();
    /// Ends its epoch and fails its requests, also those that wait for it in vain.
    void suspend();
    void resume() { suspended_ = false; }
    /// Suspends it for good, and lets go of its files once nothing uses them. If it hangs, that is never.
    Task<> release();

    /// With `sync`, all writes that it has taken count.
    Task<Result<Contents>> contents(bool sync);
    void assign(membership::Cluster& cluster, net::Peers& peers,
                std::shared_ptr<const replica::Assignment> assignment);
    void on_view();
    void set_cache_bytes(std::uint64_t bytes);
    Task<wire::Reply> handle(wire::Method method, wire::Message request);
    /// `work` may go on after this has failed, so it must own all that it uses.
    template <typename T>
    Task<Result<T>> in_epoch(Epoch epoch, std::function<Task<Result<T>>(replica::ReplicaEpoch&)> work) {
        if (!serves()) co_return out_of_service();
        co_return co_await guard(work_in_epoch(*replica(), epoch, std::move(work)));
    }

    Status status(bool with_backlog);
    /// In its journal, as of the last checkpoint.
    [[nodiscard]] std::uint64_t position() const;
    /// While any disk is in doubt, each is given some work, so that an idle one can be compared, and one that
    /// is set aside shows whether it is still bad.
    void set_probing(bool probing) { probing_ = probing; }

    Thread& thread;
    const std::uint16_t number;

private:
    struct Parts;
    struct Request : ListLink {
        Condition changed;
        bool cut_off = false;
    };

    static std::unexpected<Error> out_of_service() { return fail(Code::retry, "the disk is not in service"); }
    [[nodiscard]] replica::Replica* replica() const;
    [[nodiscard]] bool serves() const { return !suspended_ && replica() != nullptr; }
    [[nodiscard]] health::Space space() const;
    Task<> watch();
    Task<> probe();

    template <typename T>
    static Task<Result<T>> work_in_epoch(replica::Replica& replica, Epoch epoch,
                                         std::function<Task<Result<T>>(replica::ReplicaEpoch&)> work) {
        const auto serving = co_await replica.await_epoch(epoch);
        if (!serving) co_return pass_on(serving);
        co_return co_await work(**serving);
    }

    template <typename T>
    struct Guarded : Request {
        std::optional<Result<T>> result;
    };

    template <typename T>
    Task<> finish(Task<Result<T>> work, std::shared_ptr<Guarded<T>> request) {
        const Gate::Pass pass(work_);
        request->result.emplace(co_await work);
        request->changed.notify_all();
    }

    /// Lets the caller go if the disk is suspended meanwhile.
    template <typename T>
    Task<Result<T>> guard(Task<Result<T>> work) {
        if (suspended_) co_return out_of_service();
        const auto request = std::make_shared<Guarded<T>>();
        requests_.push_back(*request);
        spawn(finish(std::move(work), request));
        while (!request->result && !request->cut_off) co_await request->changed.wait();
        request->unlink();
        if (request->cut_off) co_return out_of_service();
        co_return std::move(*request->result);
    }

    bool may_be_absent_;
    /// Null before the opening and after the release.
    std::unique_ptr<Parts> parts_;
    bool suspended_ = true;
    bool releasing_ = false;
    bool probing_ = false;
    IntrusiveList<Request> requests_;
    Gate work_;
    replica::Counters counters_;
};

}  // namespace sheepfold::disks

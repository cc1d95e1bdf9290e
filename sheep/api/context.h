#pragma once

#include "admin.pb.h"
#include "api/examination.h"
#include "control/catalog/timetable.h"
#include "sheepfold/io/random.h"
#include "storage/disks/disk_monitor.h"
#include "volume/gateways.h"

namespace sheepfold::api {

using catalog::CatalogPointer;
struct LayerUsage;
struct Caller;
class Keys;

/// The parts of a node that the management service reaches.
struct Context {
    /// If the cluster does not serve, the error gives its status.
    Task<Result<CatalogPointer>> current_catalog();
    /// Notes it in the log.
    Task<Result<>> change(catalog::Action action, const Caller& caller);
    /// For a change to something else than the catalog. While the cluster does not serve, only the node's own
    /// log gets it.
    Task<> remark(std::string what, const Caller& caller);
    /// Ends when every member that answers acts on all changes confirmed so far.
    Task<> await_members();
    /// Asks every member at once. The replies are in the order of `members`.
    Task<std::vector<wire::Reply>> ask_each(std::vector<Member> members, wire::Method method,
                                            wire::Message request);
    /// Runs for as long as the node, and keeps a silent member from holding up `ask_each`.
    Task<> watch_links();

    /// Has each disk of the latest epoch do `work` on its thread, all at once. It must own all that it uses.
    template <typename T>
    Task<Result<std::vector<T>>> on_each_disk(std::function<Task<Result<T>>(replica::ReplicaEpoch&)> work) {
        const auto homes = co_await assigner.homes();
        if (!homes) co_return pass_on(homes);
        const Epoch epoch = (*homes)->epoch;
        std::vector<Task<Result<T>>> calls;
        for (disks::Disk* disk : (*homes)->disks)
            calls.push_back(
                run_on(disk->thread, [disk, epoch, &work] { return disk->in_epoch(epoch, work); }));
        std::vector<Result<T>> outcomes = co_await when_all(std::move(calls));
        std::vector<T> all;
        for (Result<T>& outcome : outcomes) {
            if (!outcome) co_return pass_on(outcome);
            all.push_back(std::move(*outcome));
        }
        if (membership.log().epoch() != epoch) co_return fail(Code::retry, "epoch {} has ended", epoch.value);
        co_return all;
    }

    membership::Service& membership;
    volume::Gateways& gateways;
    disks::DiskSet& disks;
    disks::ShardAssigner& assigner;
    disks::DiskMonitor& disk_monitor;
    net::Peers& peers;
    Random& random;
    std::uint16_t buckets;
    /// Null without a key.
    Keys* keys;
    std::shared_ptr<Examination> last_examination;
    std::shared_ptr<const LayerUsage> last_usage;
    /// The restores that this node still has a client for.
    std::set<catalog::StageId> restores;
    catalog::Timetable timetable;
};

}  // namespace sheepfold::api

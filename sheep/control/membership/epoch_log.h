#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "control/membership/electorate.h"
#include "sheepfold/base/error.h"

namespace sheepfold::membership {

/// A record with the bytes that its successor's hash covers.
struct SealedRecord : EpochRecord {
    std::string bytes;
    std::uint64_t hash = 0;
};

using RecordPointer = std::shared_ptr<const SealedRecord>;

/// Every record of the cluster, as one hash chain. It only ever grows.
class EpochLog {
public:
    [[nodiscard]] bool empty() const { return records_.empty(); }
    /// 0 and 0 while it is empty.
    [[nodiscard]] Epoch epoch() const { return Epoch(records_.size()); }
    [[nodiscard]] std::uint64_t hash() const { return hash_at(epoch()); }
    [[nodiscard]] std::uint64_t hash_at(Epoch epoch) const { return epoch ? at(epoch)->hash : 0; }
    [[nodiscard]] const RecordPointer& at(Epoch epoch) const { return records_.at(epoch.value - 1); }
    [[nodiscard]] const SealedRecord& latest() const { return *at(epoch()); }
    [[nodiscard]] const Electorate& electorate() const { return electorate_; }
    /// The latest run of each node that was ever a member.
    [[nodiscard]] const std::map<NodeId, Member>& last_runs() const { return last_runs_; }

    [[nodiscard]] bool has_run(const Member& run) const;
    /// Whether another node has become a member at its address since it last was one.
    [[nodiscard]] bool was_replaced(NodeId node) const;

    [[nodiscard]] Result<> check_successors(std::span<const RecordPointer> records) const;
    /// Refuses a record that is not the successor of the latest.
    Result<> append(RecordPointer record);

private:
    std::vector<RecordPointer> records_;
    Electorate electorate_;
    std::map<NodeId, Member> last_runs_;
    std::map<Address, NodeId> last_residents_;
};

}  // namespace sheepfold::membership

#include "control/membership/epoch_log.h"

namespace sheepfold::membership {

Result<> EpochLog::check_successors(std::span<const RecordPointer> records) const {
    const SealedRecord* previous = empty() ? nullptr : &latest();
    for (const RecordPointer& record : records) {
        const bool follows = previous == nullptr ? record->number == Epoch(1) && record->serving
                                                 : record->number == previous->number.next() &&
                                                       record->previous_hash == previous->hash &&
                                                       record->parameters == previous->parameters;
        if (!follows) {
            return fail(Code::corrupt, "epoch record {} does not follow the one before it",
                        record->number.value);
        }
        previous = record.get();
    }
    return {};
}

Result<> EpochLog::append(RecordPointer record) {
    if (auto follows = check_successors(std::span(&record, 1)); !follows) return follows;
    if (record->serving) electorate_ = Electorate(*record);
    for (const Member& member : record->members) {
        last_runs_[member.id] = member;
        last_residents_[member.address] = member.id;
    }
    records_.push_back(std::move(record));
    return {};
}

bool EpochLog::was_replaced(NodeId node) const {
    const auto run = last_runs_.find(node);
    return run != last_runs_.end() && last_residents_.at(run->second.address) != node;
}

bool EpochLog::has_run(const Member& run) const {
    const auto found = last_runs_.find(run.id);
    return found != last_runs_.end() && found->second.start == run.start;
}

}  // namespace sheepfold::membership

#include "membership/epoch_log.h"

namespace sheepfold::membership {

Result<> EpochLog::append(RecordPointer record) {
    const bool follows = record->number == epoch().next() && record->previous_hash == hash() &&
                         (empty() ? record->serving : record->charter == latest().charter);
    if (!follows) {
        return fail(Code::corrupt, "epoch record {} does not follow record {}", record->number.value,
                    epoch().value);
    }
    if (record->serving) electorate_ = Electorate(*record);
    for (const Member& member : record->members) last_runs_[member.id] = member;
    records_.push_back(std::move(record));
    return {};
}

}  // namespace sheepfold::membership

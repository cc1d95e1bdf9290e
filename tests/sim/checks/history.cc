#include "sim/checks/history.h"

#include "sim/cluster/cluster.h"

namespace sheepfold::sim {

Result<> HistoryCheck::look_at(const Disk& disk) {
    for (const membership::RecordPointer& record : records_on(disk)) {
        if (hashes_.try_emplace(record->number, record->hash).first->second != record->hash) {
            return fail(Code::corrupt, "two nodes logged different records as epoch {}",
                        record->number.value);
        }
    }
    return {};
}

}  // namespace sheepfold::sim

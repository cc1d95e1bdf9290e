#pragma once

#include "control/membership/epoch_log.h"
#include "control/membership/report.h"
#include "membership.pb.h"

namespace sheepfold::membership {

RecordPointer seal(const EpochRecord& record);
Result<RecordPointer> decode_record(std::string bytes);

pb::Report encode_report(const Report& report);
Report decode_report(const pb::Report& report);

}  // namespace sheepfold::membership

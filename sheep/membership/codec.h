#pragma once

#include "catalog/catalog.h"
#include "membership.pb.h"
#include "membership/epoch_log.h"
#include "membership/report.h"

namespace sheepfold::membership {

RecordPointer seal(const EpochRecord& record);
Result<RecordPointer> decode_record(std::string bytes);

/// A record with the catalog that its epoch starts from: the value that consensus decides.
pb::History make_proposal(EpochRecord record, catalog::Catalog catalog);

pb::Report encode_report(const Report& report);
Report decode_report(const pb::Report& report);

}  // namespace sheepfold::membership

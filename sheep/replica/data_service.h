#pragma once

#include "replica/data_messages.h"
#include "replica/recovery.h"

/// A holder's answers to gateways. Code::retry means that nothing was done.
namespace sheepfold::replica {

Task<wire::Reply> serve_prepare(Term& term, Recovery& recovery, Prepare request);
/// Writes enter the store in the order of their calls.
Task<wire::Reply> serve_write(Term& term, store::Write write);
Task<wire::Reply> serve_query(Term& term, Recovery& recovery, Query query, bool with_data);
Task<wire::Reply> serve_mend(Term& term, Query query);

}  // namespace sheepfold::replica

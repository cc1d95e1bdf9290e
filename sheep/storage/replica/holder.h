#pragma once

#include "peering.pb.h"
#include "storage/replica/term.h"

/// A node's answers to the leaders of shards.
namespace sheepfold::replica {

Task<wire::Reply> serve_survey(Term& term, const pb::Shards& request);
Task<wire::Reply> serve_listing(Term& term, const pb::Shards& request);
Task<wire::Reply> serve_activation(Term& term, const pb::Activate& request);
Task<wire::Reply> serve_opening(Term& term, const pb::Shards& request);
/// Answers only once all of this node's shards of the class are peered, so that no object is missed.
Task<wire::Reply> serve_layer_listing(Term& term, const pb::LayerRequest& request);
Task<wire::Reply> serve_purge(Term& term, const pb::Shards& request);

}  // namespace sheepfold::replica

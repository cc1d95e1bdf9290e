#pragma once

#include "control/catalog/archive.h"
#include "control/membership/consensus.h"
#include "control/membership/epoch_log.h"
#include "sheepfold/io/key_value.h"

/// The rows that membership keeps; see docs/formats.md.
namespace sheepfold::membership {

struct Stored {
    /// None in a new store.
    NodeId node;
    Incarnation incarnation;
    /// The highest that this store has seen. A sheep that cannot run it refuses the store.
    Level level = kLevel1;
    EpochLog log;
    /// About the record after the latest.
    Consensus::Ballot ballot;
    catalog::Archive::Contents catalog;
};

Task<Result<Stored>> load(KeyValue& table);

RowChange identity_row(NodeId node, Incarnation incarnation, Level level);
RowChange record_row(const SealedRecord& record);
RowChange ballot_row(Epoch about, const Consensus::Ballot& ballot);

}  // namespace sheepfold::membership

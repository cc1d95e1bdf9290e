#include "control/membership/proposal.h"

#include "control/catalog/codec.h"
#include "control/catalog/whole.h"
#include "control/membership/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::membership {
namespace {

/// The absent nodes may have given out ids that this side has never heard of.
constexpr std::uint64_t kIdsSkippedByForce = 1'000'000'000;

catalog::Catalog begin_epoch(catalog::Catalog catalog, Epoch epoch, bool forced) {
    catalog.position = {.epoch = epoch};
    if (forced) catalog.next_id += kIdsSkippedByForce;
    return catalog;
}

}  // namespace

pb::History make_proposal(EpochRecord record, const catalog::Catalog& last, bool forced,
                          const std::optional<pb::CatalogStep>& step) {
    if (forced) {
        ++record.generation;
        record.changes_kept = last.position.sequence;
    }
    const catalog::Catalog first = begin_epoch(last, record.number, forced);
    record.level = first.level;
    pb::History proposal;
    if (step) {
        *proposal.mutable_step() = *step;
        record.catalog_hash = hash_bytes(catalog::encode_header(first));
    } else {
        proposal.set_catalog(catalog::encode_whole(first));
        record.catalog_hash = hash_bytes(proposal.catalog());
    }
    proposal.add_records(seal(record)->bytes);
    return proposal;
}

std::optional<catalog::Catalog> catalog_for(const EpochRecord& next, const EpochRecord& latest,
                                            const catalog::Replicator& replicator,
                                            const pb::CatalogStep& step) {
    const catalog::CatalogPointer last = replicator.reach(step);
    if (!last || next.number != latest.number.next()) return std::nullopt;
    catalog::Catalog first = begin_epoch(*last, next.number, next.generation > latest.generation);
    if (hash_bytes(catalog::encode_header(first)) != next.catalog_hash) return std::nullopt;
    return first;
}

bool can_vouch_for(const std::string& value, const EpochLog& log, const catalog::Replicator& replicator) {
    if (log.latest().level < kLevel2) return true;
    const auto proposal = wire::parse<pb::History>(value);
    if (!proposal || proposal->records_size() != 1) return false;
    const auto record = decode_record(proposal->records(0));
    return record && catalog_for(**record, log.latest(), replicator, proposal->step());
}

}  // namespace sheepfold::membership

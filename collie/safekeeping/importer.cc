#include "safekeeping/importer.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using wire::Method;

/// In between, an interruption costs at most half of the work.
constexpr Duration kFirstCheckpoint = 1s;
constexpr Duration kLongestCheckpointGap = 1min;

}  // namespace

Importer::Importer(const Session& cluster)
    : session_(cluster.another()), pipeline_(session_, [](const Chunk& /*written*/) { return Result<>(); }) {}

Result<std::uint64_t> Importer::begin(const pb::Import& import) {
    const auto present = session_.ask<pb::Range>(Method::import_begin, wire::to_message(import));
    if (!present) return pass_on(present);
    began_ = Clock::now();
    next_checkpoint_ = began_ + kFirstCheckpoint;
    return std::min(present->length(), import.snapshot().size());
}

Result<> Importer::reach(std::uint64_t offset) {
    if (Clock::now() < next_checkpoint_) return {};
    if (auto drained = pipeline_.drain(); !drained) return drained;
    pb::Range written;
    written.set_length(offset);
    const auto kept = session_.ask<pb::Nothing>(Method::import_progress, wire::to_message(written));
    next_checkpoint_ = Clock::now() + std::min(Clock::now() - began_, kLongestCheckpointGap);
    return kept ? Result<>() : pass_on(kept);
}

Result<VdiInfo> Importer::end() {
    if (auto drained = pipeline_.drain(); !drained) return pass_on(drained);
    return session_.ask<VdiInfo>(Method::import_end);
}

}  // namespace sheepfold::collie

#include "sim/random/restore.h"

namespace sheepfold::sim {
namespace {

admin::pb::Restore request_for(const Backup& backup) {
    admin::pb::Restore request;
    request.set_name(backup.snapshot->vdi());
    request.set_tag(backup.snapshot->tag());
    request.set_size(backup.size);
    request.set_copies(backup.storage.has_code() ? 0 : backup.copies);
    if (!backup.storage.empty()) backup.storage.put(*request.mutable_storage());
    if (backup.base != nullptr) request.set_base(backup.base->tag());
    return request;
}

/// Whole blocks, as in a backup.
Task<Result<>> restore_a_range(Line& line, Dice& dice, Ledger& ledger, const std::string& staged) {
    Call wanted;
    wanted.vdi = staged;
    wanted.write = true;
    wanted.pieces = 2 * dice.between<std::uint64_t>(1, kWindowPieces / 2);
    wanted.first_piece =
        start_of_window(dice.below(kWindows)) + 2 * dice.below((kWindowPieces - wanted.pieces) / 2 + 1);
    Call& call = ledger.begin(std::move(wanted), dice.one_in(4));
    // Unless it succeeds, nothing is published, and nobody can tell.
    ledger.end(call, Access::Outcome::done);

    admin::pb::Range range;
    range.set_offset(call.first_piece * kPieceBytes);
    range.set_length(call.pieces * kPieceBytes);
    auto order = call.stamp == 0 ? line.call(wire::Method::vdi_zero, range.SerializeAsString())
                                 : line.call(wire::Method::vdi_write, range.SerializeAsString(),
                                             stamped(call.stamp, call.pieces / 2));
    const wire::Reply reply = co_await order;
    if (!reply) co_return pass_on(reply);
    co_return {};
}

Task<Result<std::uint64_t>> publish_backup(Line& line, Ledger& ledger, Backup backup,
                                           const std::string& staged) {
    const std::string& snapshot = backup.snapshot->name;
    ledger.begin_snapshot(snapshot, staged);
    Ledger::Reset* reset = nullptr;
    if (backup.base == nullptr) {
        ledger.note_clone(backup.snapshot->vdi(), snapshot);
    } else {
        reset = &ledger.begin_reset(
            {.vdi = backup.snapshot->vdi(), .snapshot = snapshot, .base = backup.base->name});
    }
    auto order = line.call(wire::Method::vdi_publish, {});
    const wire::Reply reply = co_await order;
    const auto restored = wire::parse_reply<admin::pb::Restored>(reply);
    if (reset != nullptr)
        ledger.end_reset(*reset,
                         restored && !restored->current() ? Access::Outcome::failed : outcome_of(reply));
    if (!restored) co_return pass_on(restored);
    co_return restored->snapshot().id();
}

}  // namespace

Task<Result<std::uint64_t>> restore_backup(Cluster& cluster, Ledger& ledger, Backup backup) {
    Dice& dice = cluster.world.dice();
    cluster.world.trace("{} is to be restored with {} copies", backup.snapshot->name, backup.copies);
    const auto line = co_await cluster.admin.connect(cluster.pick_machine().config.address);
    if (!line) co_return pass_on(line);
    auto staging = (*line)->call(wire::Method::vdi_stage, request_for(backup).SerializeAsString());
    if (const wire::Reply reply = co_await staging; !reply) co_return pass_on(reply);

    const std::string staged = Ledger::kStagedMark + backup.snapshot->tag();
    if (backup.base != nullptr) ledger.note_clone(staged, backup.base->name);
    for (int count = dice.between(0, 4); count > 0; --count) {
        if (auto done = co_await restore_a_range(**line, dice, ledger, staged); !done)
            co_return pass_on(done);
        co_await sleep_for(dice.between(0s, dice.one_in(2) ? 1ms : 500ms));
    }
    if (dice.one_in(6)) co_return fail(Code::closed, "the operator has hung up");
    co_return co_await publish_backup(**line, ledger, backup, staged);
}

}  // namespace sheepfold::sim

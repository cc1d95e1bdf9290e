// A restore that takes any snapshot as its base, and goes on where an earlier attempt was cut off.

#include "api/open_vdi.h"
#include "api/requests.h"

namespace sheepfold::api {
namespace {

/// Null unless an earlier attempt at the very same has left one.
const catalog::Vdi* find_checkpoint(const catalog::Catalog& catalog, const pb::Import& import) {
    const pb::Restore& wanted = import.snapshot();
    for (const catalog::Vdi* trashed : catalog.find_trashed(wanted.name() + '@' + wanted.tag())) {
        const std::optional<catalog::Partial>& partial = trashed->safekeeping().partial;
        if (partial && partial->base.value == import.base() && trashed->identity &&
            trashed->identity.value == wanted.identity() && trashed->size == wanted.size())
            return trashed;
    }
    return nullptr;
}

Result<catalog::Safekeeping> marks_from(const pb::Safekeeping& in) {
    if (!pb::Hold::Purpose_IsValid(in.purpose()) || in.every() > kSecondsPerYear ||
        std::cmp_greater(in.holds_size(), kMaxHolds))
        return fail(Code::invalid, "the snapshot's marks are out of range");
    catalog::Safekeeping marks{.purpose = static_cast<catalog::Purpose>(in.purpose()),
                               .every = std::chrono::seconds(in.every())};
    for (const pb::Hold& entry : in.holds()) {
        const auto hold = hold_from(entry);
        if (!hold) return pass_on(hold);
        marks.holds.push_back(*hold);
    }
    return marks;
}

}  // namespace

Task<wire::Reply> OpenVdi::begin_import(wire::Message request) {
    auto import = wire::parse<pb::Import>(request.head);
    if (!import) co_return pass_on(import);
    const auto marks = marks_from(import->marks());
    if (!marks) co_return pass_on(marks);
    const auto current = co_await context_.current_catalog();
    if (!current) co_return pass_on(current);
    if ((*current)->level < kLevel2) co_return catalog::needs_level(kLevel2);
    const catalog::Vdi* base = (*current)->find(VdiId(import->base()));
    if (import->base() != 0 && (base == nullptr || !base->is_listed()))
        co_return fail(Code::missing, "the snapshot to rest on has been deleted");

    pb::Restore& snapshot = *import->mutable_snapshot();
    catalog::Stage stage{.imports = true,
                         .vdi = VdiId(import->base()),
                         .branches = base != nullptr && base->name != snapshot.name()};
    pb::Range present;
    if (const catalog::Vdi* checkpoint = find_checkpoint(**current, *import)) {
        stage.vdi = checkpoint->id;
        stage.branches = false;
        present.set_length(checkpoint->safekeeping().partial->offset);
        snapshot.clear_stream_bytes();
    }
    const auto staged = co_await begin_stage(snapshot, std::move(stage));
    if (!staged) co_return pass_on(staged);
    import_ = {.name = snapshot.name(),
               .tag = snapshot.tag(),
               .time = WallTime(std::chrono::seconds(snapshot.unix_seconds())),
               .identity = catalog::Identity(snapshot.identity()),
               .vdi = VdiId(import->kin()),
               .safekeeping = *marks};
    import_base_ = VdiId(import->base());
    attach(*staged);
    co_return wire::to_message(present);
}

Task<wire::Reply> OpenVdi::checkpoint_import(wire::Message request) {
    const auto written = wire::parse<pb::Range>(request.head);
    if (!written) co_return pass_on(written);
    if (!import_ || written->length() > restore_.size())
        co_return fail(Code::invalid, "no such range is being imported");
    catalog::Checkpoint checkpoint{.name = import_->name,
                                   .tag = import_->tag,
                                   .time = wall_time(),
                                   .identity = import_->identity,
                                   .partial = {.base = import_base_, .offset = written->length()}};
    const volume::Ownership::ActionMaker make = [&checkpoint](const catalog::Claim& claim) {
        checkpoint.claim = claim;
        return checkpoint;
    };
    if (auto done = co_await change_at_rest(context_, vdi_, make, caller_); !done) co_return pass_on(done);
    co_return wire::Message();
}

Task<wire::Reply> OpenVdi::end_import() {
    if (!import_) co_return fail(Code::invalid, "no snapshot is being imported");
    close_contents();
    catalog::Import import = *import_;
    const volume::Ownership::ActionMaker make = [&import](const catalog::Claim& claim) {
        import.claim = claim;
        return import;
    };
    if (auto done = co_await change_at_rest(context_, vdi_, make, caller_); !done) co_return pass_on(done);
    const auto snapshot = describe_vdi(context_, vdi_);
    if (!snapshot) co_return pass_on(snapshot);
    co_return wire::to_message(*snapshot);
}

}  // namespace sheepfold::api

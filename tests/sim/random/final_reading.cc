#include "sim/random/final_reading.h"

#include "sim/random/workload.h"

namespace sheepfold::sim {
namespace {

Result<std::vector<admin::pb::Damage>> ask_for_lost_ranges(Cluster& cluster) {
    std::vector<admin::pb::Damage> ranges;
    const Address sheep = cluster.pick_machine().config.address;
    for (admin::pb::LostQuery query;;) {
        const auto page = wire::parse_reply<admin::pb::LostRanges>(
            cluster.admin.call(sheep, wire::Method::lost_ranges, query.SerializeAsString()));
        if (!page) return pass_on(page);
        ranges.insert(ranges.end(), page->ranges().begin(), page->ranges().end());
        if (page->cursor().empty()) return ranges;
        query.set_cursor(page->cursor());
    }
}

}  // namespace

Result<> check_all_copies(Cluster& cluster) {
    const Address sheep = cluster.pick_machine().config.address;
    for (admin::pb::Check request;;) {
        Result<admin::pb::Checked> step;
        // As in collie, a view change only delays a step. Mending a block can end an epoch.
        const auto take_step = [&]() -> Result<> {
            step = wire::parse_reply<admin::pb::Checked>(
                cluster.admin.call(sheep, wire::Method::cluster_check, request.SerializeAsString()));
            const bool passing =
                !step && (step.error().code == Code::retry || step.error().code == Code::unavailable);
            return passing ? pass_on(step) : Result<>();
        };
        (void)cluster.poll(take_step, 5s);
        if (!step) return fail(Code::failed, "a calm cluster cannot be checked: {}", step.error().message);
        if (step->cursors().empty()) return {};
        *request.mutable_cursors() = step->cursors();
    }
}

Result<> check_losses_named(Cluster& cluster,
                            const std::map<std::string, std::set<std::uint64_t>>& unreadable) {
    const auto ranges = ask_for_lost_ranges(cluster);
    if (!ranges)
        return fail(Code::failed, "a calm cluster does not list its losses: {}", ranges.error().message);
    for (const auto& [name, blocks] : unreadable) {
        for (std::uint64_t i = 0; i < kWindows * kWindowPieces; i += 2) {
            const std::uint64_t block = (start_of_window(i / kWindowPieces) + i % kWindowPieces) / 2;
            const bool named =
                std::ranges::any_of(*ranges, [&, &image = name](const admin::pb::Damage& range) {
                    return range.name() == image && block * kBlockBytes - range.offset() < range.length();
                });
            if (named == blocks.contains(block)) continue;
            return fail(Code::corrupt, "piece {} of {} {}", block * 2, name,
                        named ? "is named as lost, and can be read" : "gives EIO, and is not named as lost");
        }
    }
    return {};
}

Result<> FinalReading::run() {
    Result<> outcome = visit_all(Aim::find_losses);
    if (outcome) outcome = ledger_.check();
    const auto info = cluster_.admin.info(cluster_.address(0));
    if (outcome && info && info->level() >= kLevel2.value)
        outcome = check_losses_named(cluster_, unreadable_);
    if (!outcome || ledger_.unreadable() == 0) return outcome;
    outcome = visit_all(Aim::end_losses);
    return outcome ? ledger_.check() : outcome;
}

Result<> FinalReading::visit_all(Aim aim) {
    for (const Image& image : images_.all()) {
        Machine& machine = cluster_.pick_machine();
        auto read = machine.host.finish(visit(machine, image, aim));
        if (!read) return fail(Code::failed, "a calm cluster does not serve {}", image.name);
        if (!*read)
            return fail(Code::failed, "a client of {} was told: {}", image.name, read->error().message);
    }
    return {};
}

Task<Result<>> FinalReading::visit(Machine& machine, const Image& image, Aim aim) {
    const auto found = co_await machine.volumes().find(image.name, "");
    if (!found && found.error().code == Code::missing && !image.must_exist()) co_return {};
    if (!found) co_return pass_on(found);
    if (image.deleted != 0) co_return fail(Code::failed, "it is back after its deletion");
    co_return co_await run_on(*found->thread, [&]() -> Task<Result<>> {
        const std::unique_ptr<volume::Volume> volume = machine.volumes().open(*found);
        co_return co_await visit(*volume, image, aim);
    });
}

Task<Result<>> FinalReading::visit(volume::Volume& volume, const Image& image, Aim aim) {
    if (!image.may_shrink && volume.size() < image.least_bytes)
        co_return fail(Code::failed, "its resize is undone");
    if (image.is_snapshot()) ledger_.end_snapshot(image.name);

    Result<> outcome;
    if (aim == Aim::end_losses && !image.is_snapshot()) outcome = co_await overwrite(volume, image);
    if (outcome && (aim == Aim::find_losses || !image.is_snapshot())) outcome = co_await read(volume, image);
    volume.close();
    co_return outcome;
}

Call& FinalReading::begin(const Image& image, std::uint64_t first_piece, std::uint64_t pieces, bool write) {
    Call call;
    call.vdi = image.name;
    call.write = write;
    call.first_piece = first_piece;
    call.pieces = pieces;
    return ledger_.begin(std::move(call), write && cluster_.world.dice().one_in(3));
}

/// Where a window gives EIO, block by block.
Task<Result<>> FinalReading::read(volume::Volume& volume, const Image& image) {
    std::set<std::uint64_t>& unreadable = unreadable_[image.name];
    unreadable.clear();
    for (std::uint64_t window = 0; window < kWindows; ++window) {
        Call& whole = begin(image, start_of_window(window), kWindowPieces, false);
        if (auto done = co_await perform_call(volume, ledger_, whole); !done) co_return done;
        for (std::uint64_t piece = 0; whole.unreadable && piece < kWindowPieces; piece += 2) {
            Call& one = begin(image, whole.first_piece + piece, 2, false);
            if (auto done = co_await perform_call(volume, ledger_, one); !done) co_return done;
            if (one.unreadable) unreadable.insert(one.first_piece / 2);
        }
    }
    co_return {};
}

/// Some lost blocks, so that the next reading shows that their neighbours do not come back with other bytes.
Task<Result<>> FinalReading::overwrite(volume::Volume& volume, const Image& vdi) {
    for (const std::uint64_t block : unreadable_[vdi.name]) {
        if (!cluster_.world.dice().one_in(3)) continue;
        if (auto done = co_await perform_call(volume, ledger_, begin(vdi, block * 2, 2, true)); !done)
            co_return done;
    }
    co_return {};
}

}  // namespace sheepfold::sim

#include "storage/replica/scrubber.h"

#include "storage/replica/mender.h"

namespace sheepfold::replica {
namespace {

using Seconds = std::chrono::duration<double>;

/// Of the period. An idle disk gets ahead, so that a busy one can go slower.
constexpr double kIdleGoal = 0.7;
constexpr double kBusyGoal = 0.95;
/// A round that is late still takes this share of the period for what is left.
constexpr double kLeastTimeLeft = 0.02;
/// Guests keep so many times as much of the disk's time, even if the round is then late.
constexpr unsigned kScrubRestFactor = 4;
/// While guests are active, so that none of their reads waits behind a whole object.
constexpr std::uint32_t kBusyStepBlocks = 128;
/// What a step counts for at least, since it takes a seek.
constexpr std::uint64_t kLeastStepBytes = 32 * kKiB;
constexpr Duration kSaveEvery = 10s;

}  // namespace

Duration ScrubPace::interval(std::uint64_t bytes, Duration took, bool has_clients) const {
    const Seconds time_left =
        std::max(Seconds(period) * (has_clients ? kBusyGoal : kIdleGoal) - Seconds(elapsed),
                 Seconds(period) * kLeastTimeLeft);
    const double needed = period > 0s ? static_cast<double>(bytes_left) / time_left.count() : 0;
    const Seconds earned(static_cast<double>(bytes) / std::max(static_cast<double>(least_rate), needed));
    return std::max(std::chrono::duration_cast<Duration>(earned),
                    has_clients ? took * (1 + kScrubRestFactor) : took);
}

Task<bool> Scrubber::await_turn(ReplicaEpoch& serving) {
    while (!serving.ended) {
        const std::pair settings(serving.catalog().get(kScrubRate), serving.catalog().get(kScrubPeriod));
        // An operator who changes them wants to see it at work.
        if (std::exchange(settings_, settings).value_or(settings) != settings) due_ = now();
        if (settings.first != 0 && now() >= due_) co_return true;
        co_await serving.changed.wait_until(settings.first == 0 ? now() + kDelay : due_);
    }
    co_return false;
}

void Scrubber::rest_after(ReplicaEpoch& serving, Instant began, std::uint64_t bytes) {
    const store::ScrubPlace& place = serving.store->scrub_place();
    const std::uint64_t used = serving.store->used_bytes();
    // What is written behind the cursor, and deleted ahead of it, makes this a guess.
    const ScrubPace pace{.least_rate = std::max<std::uint64_t>(serving.catalog().get(kScrubRate), 1),
                         .period = std::chrono::seconds(serving.catalog().get(kScrubPeriod)),
                         .elapsed = std::max<Duration>(wall_time() - place.began, 0s),
                         .bytes_left = std::max(used - std::min(used, place.bytes), used / 50)};
    due_ = std::max(now() + Duration(1), began + pace.interval(std::max(bytes, kLeastStepBytes),
                                                               now() - began, serving.has_clients()));
}

Task<> Scrubber::scrub(ReplicaEpoch& serving, ObjectId object) {
    std::uint64_t bytes = 0;
    for (BlockRange step; step.end() < kBlocksPerObject;) {
        if (!co_await await_turn(serving)) co_return;
        const Instant began = now();
        const std::uint32_t left = kBlocksPerObject - step.end();
        step = {.first = step.end(), .count = serving.has_clients() ? std::min(left, kBusyStepBlocks) : left};
        const auto inspection = co_await inspect(serving, object, step, Repair::mend);
        const std::uint64_t read = inspection ? inspection->bytes_read : 0;
        bytes += read;
        const bool is_last = step.end() == kBlocksPerObject;
        if (is_last && serving.open.contains(object.shard) && !serving.ended)
            (void)co_await serving.store->defragment(object);
        if (read > 0 || (is_last && bytes == 0)) rest_after(serving, began, read);
    }
    if (serving.ended) co_return;
    serving.store->scrub_place().cursor = object;
    serving.store->scrub_place().bytes += bytes;
}

Task<> Scrubber::run(ReplicaEpochPointer serving) {
    store::ScrubPlace& place = serving->store->scrub_place();
    if (place.began == WallTime()) place.began = wall_time();
    // The objects of a shard that has not opened would be passed over.
    const Instant patient_until = now() + kDelay;
    while (!serving->ended && now() < patient_until &&
           serving->open.size() < serving->assignment->shards.size())
        co_await serving->changed.wait_until(patient_until);

    while (co_await await_turn(*serving)) {
        const store::ObjectTable::Objects& objects = serving->store->table().objects();
        if (const auto next = objects.upper_bound(place.cursor); next != objects.end()) {
            co_await scrub(*serving, ObjectId(next->first));
        } else {
            if (objects.empty()) due_ = now() + kDelay;
            place = {.began = wall_time(), .has_finished_one = true};
        }
        if (serving->ended || now() < saved_at_ + kSaveEvery) continue;
        saved_at_ = now();
        (void)co_await serving->store->save_scrub_place();
    }
}

}  // namespace sheepfold::replica

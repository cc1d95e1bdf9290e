#include "api/appointments.h"

#include "api/management.h"

namespace sheepfold::api {
namespace {

/// The wall clock may be set meanwhile.
constexpr Duration kLongestDoze = 1min;
constexpr Duration kAppointmentPause = 200ms;
constexpr Duration kRekeyTime = 5s;

struct Appointment {
    /// From now on.
    Duration due_in;
    catalog::Action action;
};

Duration until(WallTime time) {
    return std::clamp<WallTime::duration>(time - wall_time(), 0s,
                                          std::chrono::duration_cast<WallTime::duration>(kLongestDoze));
}

std::optional<Appointment> next_appointment(const catalog::Catalog& catalog, Instant keys_changed_at) {
    std::vector<Appointment> all;
    if (!catalog.trash_by_time.empty()) {
        const std::chrono::seconds kept(catalog.get(kTrashTime));
        catalog::EmptyTrash expired{.time = wall_time() - kept};
        for (const auto& [entry, unused] : catalog.trash_by_time) {
            if (entry.first > expired.time || expired.vdis.size() == catalog::EmptyTrash::kMostAtOnce) break;
            expired.vdis.push_back(entry.second);
        }
        all.push_back({expired.vdis.empty()
                           ? std::max(until(catalog.trash_by_time.begin()->first.first + kept), Duration(1ms))
                           : 0s,
                       expired});
    }
    for (const auto& [node, end] : catalog.maintenance)
        all.push_back({until(end), catalog::Maintain{.node = node, .time = end, .cancel = true}});
    using enum catalog::KeyHistory::Stage;
    if (const auto& keys = catalog.keys; keys && keys->stage != settled)
        all.push_back({keys_changed_at + kRekeyTime - now(),
                       catalog::Rekey{.key_stage = keys->stage == offered ? switched : settled,
                                      .new_key = keys->new_key}});
    if (all.empty()) return std::nullopt;
    return *std::ranges::min_element(all, {}, &Appointment::due_in);
}

}  // namespace

Task<> keep_appointments(Context& context) {
    const Caller master{.user = "sheep"};
    const membership::View& view = context.membership.view();
    std::shared_ptr<const catalog::KeyHistory> keys;
    Instant keys_changed_at;
    while (true) {
        if (std::exchange(keys, view.catalog->keys) != view.catalog->keys) keys_changed_at = now();
        const bool leads = view.serving && view.serving->members.front().id == context.membership.self().id;
        std::optional<Appointment> next =
            leads ? next_appointment(*view.catalog, keys_changed_at) : std::nullopt;
        if (!next) {
            co_await context.membership.view_changed().wait();
        } else if (next->due_in > 0s) {
            co_await context.membership.view_changed().wait_for(next->due_in);
        } else {
            const auto done = co_await context.change(std::move(next->action), master);
            if (!done) co_await sleep_for(kAppointmentPause);
        }
    }
}

}  // namespace sheepfold::api

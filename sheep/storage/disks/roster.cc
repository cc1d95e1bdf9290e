#include "storage/disks/roster.h"

#include <map>

#include "proto/convert.h"
#include "roster.pb.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::disks {
namespace {

constexpr const char* kRosterKey = "d";

AbsentDisk contents_of(const RosterEntry& entry) {
    return {.id = entry.id, .until = entry.absent_after.value_or(Epoch()), .shards = entry.shards};
}

}  // namespace

Task<Result<Roster>> load_roster(KeyValue& table) {
    std::vector<std::string> keys{kRosterKey};
    const auto rows = co_await table.get(std::move(keys));
    if (!rows) co_return pass_on(rows);
    const auto stored = wire::parse<pb::Roster>(rows->front().value_or(""));
    if (!stored) co_return pass_on(stored);
    Roster roster;
    for (const pb::Roster::Disk& disk : stored->disks()) {
        if (disk.role() > std::to_underlying(RosterEntry::Role::lost))
            co_return fail(Code::corrupt, "the list of this node's disks is malformed");
        AbsentDisk contents = from_proto(disk.contents());
        roster.push_back({.id = contents.id,
                          .path = disk.path(),
                          .size = disk.size(),
                          .role = static_cast<RosterEntry::Role>(disk.role()),
                          .shards = std::move(contents.shards),
                          .absent_after = disk.absent() ? std::optional(contents.until) : std::nullopt,
                          .position = disk.position(),
                          .outstayed_grace = disk.outstayed_grace(),
                          .disk_class = disk.disk_class()});
    }
    co_return roster;
}

RowChange roster_row(const Roster& roster) {
    pb::Roster stored;
    for (const RosterEntry& entry : roster) {
        pb::Roster::Disk& disk = *stored.add_disks();
        *disk.mutable_contents() = to_proto(contents_of(entry));
        disk.set_absent(entry.absent_after.has_value());
        disk.set_path(entry.path);
        disk.set_size(entry.size);
        disk.set_role(std::to_underlying(entry.role));
        disk.set_position(entry.position);
        disk.set_outstayed_grace(entry.outstayed_grace);
        disk.set_disk_class(entry.disk_class);
    }
    return {kRosterKey, stored.SerializeAsString()};
}

void describe(const Roster& roster, Member& run) {
    run.weight = 0;
    run.absent_disks.clear();
    bool has_a_disk = false;
    std::map<std::string, ClassShare> classes;
    for (const RosterEntry& entry : roster) {
        if (!entry.is_in_use()) continue;
        const bool counts = entry.role == RosterEntry::Role::active && !entry.outstayed_grace;
        if (counts) run.weight += entry.size;
        if (entry.absent_after) run.absent_disks.push_back(contents_of(entry));
        has_a_disk |= !entry.absent_after;
        if (!counts || entry.disk_class.empty()) continue;
        ClassShare& share =
            classes.try_emplace(entry.disk_class, ClassShare{.name = entry.disk_class, .diskless = true})
                .first->second;
        share.weight += entry.size;
        share.diskless &= entry.absent_after.has_value();
    }
    run.classes.clear();
    for (auto& [name, share] : classes) run.classes.push_back(std::move(share));
    run.diskless = !has_a_disk && !run.absent_disks.empty();
}

}  // namespace sheepfold::disks

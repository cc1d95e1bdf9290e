#include "sim/random/losses.h"

#include <ranges>

namespace sheepfold::sim {
namespace {

Epoch last_epoch_on(const Disk& disk) {
    return Epoch(std::ranges::count_if(disk.epochs.rows(),
                                       [](const auto& row) { return row.first.starts_with('e'); }));
}

}  // namespace

void Losses::note_epochs() {
    for (const Machine& machine : cluster_.machines) {
        if (!machine.shunned) highest_ = std::max(highest_, last_epoch_on(machine.disk()));
    }
    highest_at_[ledger_.mark()] = highest_;
}

std::optional<Position> Losses::time_before(Epoch epoch) const {
    if (highest_ < epoch) return std::nullopt;
    for (const auto& [position, highest] : std::views::reverse(highest_at_)) {
        if (highest < epoch) return position;
    }
    return 0;
}

void Losses::fork_after(Epoch epoch) {
    history_.fork_after(epoch);
    highest_ = epoch;
}

Result<Losses::Survey> Losses::survey() {
    Survey survey;
    const Disk* newest = nullptr;
    for (Machine& machine : cluster_.machines) {
        if (machine.shunned || !last_epoch_on(machine.disk())) continue;
        auto disks = survey_disks(machine, kWatchedObjects, destroyed_disks_);
        if (!disks) return pass_on(disks);
        if (newest == nullptr || last_epoch_on(machine.disk()) > last_epoch_on(*newest))
            newest = &machine.disk();
        std::ranges::move(*disks, std::back_inserter(survey.inventories));
        survey.machines.resize(survey.inventories.size(), &machine);
        note_roster(machine);
    }
    survey.records = records_on(*newest);
    return survey;
}

void Losses::note_roster(const Machine& machine) {
    if (destroyed_disks_.empty()) return;
    for (const disks::RosterEntry& entry : roster_on(machine)) {
        if (!destroyed_disks_.contains(entry.id) || !entry.is_in_use()) continue;
        last_listed_[entry.id] = {
            *node_on(machine.disk()),
            {.id = entry.id, .until = entry.absent_after.value_or(highest_), .shards = entry.shards}};
    }
}

Exposure Losses::exposure_of(const Survey& survey) const {
    std::multimap<NodeId, AbsentDisk> disks;
    for (const auto& [id, disk] : last_listed_) disks.insert(disk);
    return {survey.inventories, survey.records, destroyed_, std::move(disks)};
}

Result<> Losses::rot() {
    auto found = survey();
    if (!found) return pass_on(found);
    for (int count = cluster_.world.dice().between(1, 12); count > 0; --count) rot_a_block(*found);
    const Exposure exposure = exposure_of(*found);
    if (cluster_.has_codes) note_gaps(*found, exposure);
    note_rot(*found, exposure);
    return {};
}

void Losses::rot_a_block(Survey& survey) {
    Dice& dice = cluster_.world.dice();
    const Inventory& first = dice.pick(survey.inventories);
    if (first.copies.empty()) return;
    const auto& [object, picked] = dice.pick(first.copies);
    if (picked.spots.empty()) return;
    const std::uint32_t block = dice.pick(picked.spots).first;
    // The same row of the other fragments, if it is one.
    const auto is_sibling = [wanted = object](const auto& entry) {
        const ObjectId& other = entry.first;
        return other.shard.pool == wanted.shard.pool && other.layer == wanted.layer &&
               other.index == wanted.index;
    };
    const std::uint64_t odds = dice.between(1U, 5U);
    for (std::size_t i = 0; i < survey.machines.size(); ++i) {
        Inventory& inventory = survey.inventories[i];
        const auto copy = std::ranges::find_if(inventory.copies, is_sibling);
        if (copy == inventory.copies.end() || (&inventory != &first && !dice.one_in(odds))) continue;
        const auto spot = copy->second.spots.find(block);
        if (spot == copy->second.spots.end() || !spot->second.in_data_file || spot->second.damaged) continue;
        cluster_.world.trace("block {} of {} rots on {}", block, to_string(object),
                             survey.machines[i]->host.name());
        inventory.disk->data.flip_bit(*spot->second.in_data_file, dice.below(kBlockBytes * 8));
        spot->second.damaged = true;
        ++rotted_;
    }
}

Result<std::optional<NodeId>> Losses::destroy(Machine& machine) {
    machine.crash(Crash::power_cut);
    note_epochs();
    if (auto one = machine.shunned ? Result<>() : history_.look_at(machine.disk()); !one) return pass_on(one);
    std::optional<NodeId> node;
    if (const auto known = node_on(machine.disk())) destroyed_.insert(*(node = known));
    machine.wipe();
    machine.shunned = false;
    if (auto assessed = assess(); !assessed) return pass_on(assessed);
    return node;
}

Result<> Losses::destroy(Machine& machine, Disk& disk) {
    const std::string path = machine.folders().path_of(disk);
    cluster_.world.trace("{} of {} is gone for good", path, machine.host.name());
    disk.drive.broken = true;
    machine.folders().mounts.erase(path);
    destroyed_disks_.insert(disk.label->disk);
    disk.is_destroyed = true;
    return assess();
}

Result<> Losses::assess() {
    note_epochs();
    const auto found = survey();
    if (!found) return pass_on(found);
    const Exposure exposure = exposure_of(*found);
    note_gaps(*found, exposure);
    note_rot(*found, exposure);
    return {};
}

void Losses::note_gaps(const Survey& survey, const Exposure& exposure) {
    const std::uint16_t buckets = survey.records.back()->parameters.buckets;
    const catalog::Catalog& catalog =
        std::ranges::max_element(survey.inventories, {}, [](const Inventory& one) {
            return one.catalog.position;
        })->catalog;
    for (const auto& [id, vdi] : catalog.vdis) {
        for (std::uint32_t index = 0; index < kWatchedObjects; ++index) {
            std::optional<Epoch> first;
            for (const catalog::Layer& layer : catalog.chain(vdi.layer)) {
                auto since = exposure.lost_since(layer.object(index, buckets),
                                                 catalog.redundancies.at(layer.scheme.pool));
                if (layer.scheme.code && exposure.has_too_few_fragments(
                                             layer, index, catalog.redundancies.at(layer.scheme.fragments)))
                    since = Epoch();
                if (since) first = std::min(*since, first.value_or(*since));
            }
            if (!first) continue;
            has_noted_a_gap_ = true;
            ledger_.note(Ledger::Gap{
                .image = vdi.full_name(), .object = index, .since = time_before(*first).value_or(0)});
        }
    }
}

void Losses::note_rot(const Survey& survey, const Exposure& exposure) {
    for (const Inventory& inventory : survey.inventories) {
        for (const auto& [object, copy] : inventory.copies) {
            const auto redundancy = inventory.catalog.redundancies.find(object.shard.pool);
            if (redundancy == inventory.catalog.redundancies.end() || redundancy->second.code) continue;
            for (const auto& [block, spot] : copy.spots) {
                if (!spot.damaged) continue;
                ledger_.note(
                    Ledger::Rot{.block = std::uint64_t{object.index} * kBlocksPerObject + block,
                                .stamps = spot.stamps,
                                .mendable = exposure.is_mendable(object, block, copy.blocks[block].checksum,
                                                                 redundancy->second)});
            }
        }
    }
}

}  // namespace sheepfold::sim

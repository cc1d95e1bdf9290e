#pragma once

#include "sim/world/file.h"
#include "sim/world/table.h"
#include "storage/disks/folders.h"
#include "storage/store/store.h"

namespace sheepfold::sim {

enum class Crash : std::uint8_t { kill, power_cut };

/// What a sheep keeps in its own directory, or on another disk, which has a label and no epochs.
struct Disk {
    explicit Disk(World& world) : drive{.world = world} {}
    Disk(const Disk&) = delete;
    Disk& operator=(const Disk&) = delete;

    /// Once the tasks that used it have ended.
    void suffer(Crash crash) {
        for (SimFile* file : {&journal, &data, &checksums}) {
            file->lose_process();
            if (crash == Crash::power_cut) file->lose_power();
        }
        epochs.reopen();
        index.reopen();
        is_open = false;
    }

    void copy_from(const Disk& other) {
        label = other.label;
        epochs.rows() = other.epochs.rows();
        index.rows() = other.index.rows();
        journal.copy_from(other.journal);
        data.copy_from(other.data);
        checksums.copy_from(other.checksums);
    }

    store::Store::Files files() { return {index, journal, data, checksums}; }

    Drive drive;
    SimTable epochs{drive};
    SimTable index{drive};
    SimFile journal{drive};
    SimFile data{drive};
    SimFile checksums{drive, true};
    std::optional<disks::Label> label;
    /// As the operator has written on it.
    std::string disk_class;
    bool is_open = false;
    /// No repair brings it back.
    bool is_destroyed = false;
};

}  // namespace sheepfold::sim

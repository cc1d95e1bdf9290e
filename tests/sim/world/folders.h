#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sim/world/disk.h"

namespace sheepfold::sim {

/// The disks of one host, and where they are mounted. A path without one is an empty folder, and gets a new
/// disk when a label is written to it.
class SimFolders final : public disks::Folders {
public:
    static constexpr const char* kDirectory = "/sheep";

    explicit SimFolders(World& world) : world_(world) { add(kDirectory); }

    Task<Result<disks::Folder>> examine(std::string path) override;
    Task<Result<>> write_label(std::string path, disks::Label label) override;
    Task<Result<std::unique_ptr<disks::DiskFiles>>> open(std::string path, std::uint64_t capacity,
                                                         bool is_new) override;
    Task<> clear(std::string path, DiskId disk) override;

    /// Mounts an empty one.
    Disk& add(const std::string& path);
    /// Mounted or not. The first is the sheep's own directory.
    [[nodiscard]] const std::vector<std::unique_ptr<Disk>>& all() const { return disks_; }
    /// Empty if it is not mounted.
    [[nodiscard]] std::string path_of(const Disk& disk) const;

    std::map<std::string, Disk*> mounts;

private:
    [[nodiscard]] Disk* at(const std::string& path) const;

    World& world_;
    std::vector<std::unique_ptr<Disk>> disks_;
};

}  // namespace sheepfold::sim

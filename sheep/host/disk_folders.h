#pragma once

#include <filesystem>

#include "storage/disks/folders.h"

namespace sheepfold::host {

/// Disks as folders of this host; see docs/formats.md. What may block runs on a thread of its own.
class DiskFolders : public disks::Folders {
public:
    /// `directory` is the real path of the node's own, whose parts `open_store` has made.
    explicit DiskFolders(std::filesystem::path directory) : directory_(std::move(directory)) {}

    Task<Result<disks::Folder>> examine(std::string path) override;
    Task<Result<>> write_label(std::string path, disks::Label label) override;
    Task<Result<std::unique_ptr<disks::DiskFiles>>> open(std::string path, std::uint64_t capacity,
                                                         bool is_new) override;
    Task<> clear(std::string path, DiskId disk) override;

private:
    std::filesystem::path directory_;
};

}  // namespace sheepfold::host

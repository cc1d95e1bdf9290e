#pragma once

#include <span>
#include <vector>

#include "storage/disks/folders.h"
#include "storage/disks/roster.h"

/// Whether the folders that the operator names may be disks of this node. Nothing here changes anything.
namespace sheepfold::disks {

/// How long a folder has to answer before the node goes on without it.
inline constexpr Duration kFolderPatience = 10s;

struct Candidate {
    NamedDisk named;
    /// An error says why it cannot be read just now.
    Result<Folder> folder;
};

/// Gives up on a folder that hangs.
Task<Result<Folder>> examine_in_time(Folders& folders, std::string path);

/// Refuses by name a folder with foreign files, another node's disk, the same disk twice, and a folder that
/// lies in another of them or in the node's own `directory`. A node that has yet to be made has no id.
Task<Result<std::vector<Candidate>>> examine_all(Folders& folders, std::span<const NamedDisk> named,
                                                 NodeId node, const std::string& directory);

/// Refuses two folders of which one is, or holds, the other.
Result<> check_apart(const std::string& path, const std::string& real_path, const std::string& other,
                     const std::string& other_real_path);

}  // namespace sheepfold::disks

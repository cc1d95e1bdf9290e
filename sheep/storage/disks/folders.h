#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sheepfold/base/ids.h"
#include "sheepfold/io/file.h"
#include "sheepfold/io/key_value.h"

namespace sheepfold::disks {

/// What is written on a disk, and makes it that disk under any path.
struct Label {
    NodeId node;
    DiskId disk;
};

struct Folder {
    /// None if it is empty, or does not exist.
    std::optional<Label> label;
    std::uint64_t file_system_bytes = 0;
    /// Without symbolic links.
    std::string real_path;
};

/// The open parts of a disk's store, for the thread that has opened them.
class DiskFiles {
public:
    virtual ~DiskFiles() = default;
    virtual KeyValue& index() = 0;
    virtual File& journal() = 0;
    virtual File& data() = 0;
    virtual File& checksums() = 0;
    /// Lets go of the file system. No call may be under way.
    virtual Task<> close() = 0;
};

/// The seam for the folders that hold disks. A call on a disk that hangs may never end, and holds up no
/// other.
class Folders {
public:
    virtual ~Folders() = default;

    /// Changes nothing. Code::invalid for a folder that cannot be a disk, and another code if it cannot be
    /// read.
    virtual Task<Result<Folder>> examine(std::string path) = 0;
    /// Creates the folder if need be. Never replaces a label, since a disk may have been mounted there
    /// meanwhile.
    virtual Task<Result<>> write_label(std::string path, Label label) = 0;
    /// Also for the node's own directory. With `is_new`, it creates the parts that are missing.
    virtual Task<Result<std::unique_ptr<DiskFiles>>> open(std::string path, std::uint64_t capacity,
                                                          bool is_new) = 0;
    /// Gives the space of a store that holds nothing back to its file system, unless another disk is there by
    /// now. The label stays.
    virtual Task<> clear(std::string path, DiskId disk) = 0;
};

/// A disk as the operator names it.
struct NamedDisk {
    /// Absolute.
    std::string path;
    /// None keeps the size that it has had, or else stands for that of its file system.
    std::optional<std::uint64_t> size;
    /// None keeps the one that it has had.
    std::optional<std::string> disk_class;
};

}  // namespace sheepfold::disks

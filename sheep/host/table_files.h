#pragma once

#include <rocksdb/file_system.h>

#include <cstdint>
#include <memory>

namespace sheepfold::host {

/// What to make of a bad record in a log or a manifest.
enum class BadRecord : std::uint8_t {
    /// For a caller that can tell by itself whether anything acknowledged is missing.
    ends_the_file,
    is_damage_unless_torn,
};

/// `files` as RocksDB should see them: its logs and manifests end before their first bad record.
std::shared_ptr<rocksdb::FileSystem> without_torn_ends(const std::shared_ptr<rocksdb::FileSystem>& files,
                                                       BadRecord rule);

}  // namespace sheepfold::host

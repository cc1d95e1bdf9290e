#pragma once

#include <cstddef>
#include <string_view>

/// The framing that RocksDB's write-ahead logs and manifests share. RocksDB's own reader takes some damage
/// for the end of a file, and some torn ends for damage.
namespace sheepfold::host::table_log {

/// How many bytes lie before the first record that is not whole.
std::size_t intact_bytes(std::string_view log);

/// Whether the bad record at `at` is what a power cut leaves of a last write: a part of it is missing or
/// zero, and no later write follows.
bool looks_torn(std::string_view log, std::size_t at);

}  // namespace sheepfold::host::table_log

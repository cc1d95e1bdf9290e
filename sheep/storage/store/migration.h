#pragma once

#include "sheepfold/io/key_value.h"
#include "storage/store/checksum_file.h"

namespace sheepfold::store {

/// Turns the block maps of version 1, if any are left, into extents and checksums. It moves no data, and
/// after a crash goes on where it was.
Task<Result<>> convert_block_maps(KeyValue& index, ChecksumFile& checksums, std::uint64_t data_blocks);

}  // namespace sheepfold::store

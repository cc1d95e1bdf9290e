#pragma once

#include <rocksdb/db.h>
#include <rocksdb/file_system.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace sheepfold::host {

/// Tells a table that has lost an acknowledged write from one whose last write was torn. Each write replaces
/// a row that bears the number of the one before, so a write that is missing leaves a row too many. Once it
/// is durable, its number goes into a file beside the table, so the last ones are missed too. Calls block.
class WriteCount {
public:
    /// Its rows sort before this key, and the table's user has none there.
    static constexpr std::string_view kFirstFreeKey{"\0\1", 2};

    WriteCount(rocksdb::FileSystem& files, std::string folder);

    /// Changes nothing.
    rocksdb::Status load();
    /// False if the table was last opened by a sheep that does not count, or the file is lost.
    [[nodiscard]] bool covers_all_writes() const { return covers_all_writes_; }
    /// Corruption unless `table` has every write that was counted. Changes nothing.
    rocksdb::Status verify(rocksdb::DB& table);

    /// Counts from here on, in a table that is verified and open for writing.
    rocksdb::Status begin(rocksdb::DB& table);
    /// Durable and counted on return.
    rocksdb::Status write(rocksdb::DB& table, rocksdb::WriteBatch& changes);

private:
    rocksdb::Status take_over();

    rocksdb::FileSystem& files_;
    std::string folder_;
    std::unique_ptr<rocksdb::FSRandomRWFile> file_;
    std::uint64_t writes_ = 0;
    bool has_file_ = false;
    bool covers_all_writes_ = false;
};

}  // namespace sheepfold::host

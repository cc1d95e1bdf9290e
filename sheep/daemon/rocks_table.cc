#include "daemon/rocks_table.h"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/write_batch.h>

#include "sheepfold/base/limits.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/worker.h"

namespace sheepfold::daemon {
namespace {

using Values = std::vector<std::optional<std::string>>;

constexpr std::size_t kWriteBufferBytes = 4 * kMiB;
constexpr std::size_t kBlockCacheBytes = 8 * kMiB;
constexpr double kBloomBitsPerKey = 10;

rocksdb::Options table_options(IfMissing if_missing) {
    rocksdb::Options options;
    options.create_if_missing = if_missing == IfMissing::create;
    // The default mode would stop at a damaged record, and quietly lose the synced writes behind it.
    options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
    // Otherwise even an empty table takes 75 MB.
    options.allow_fallocate = false;
    options.max_bgerror_resume_count = 0;

    // Half of the index is checksums.
    options.compression = rocksdb::kNoCompression;
    options.write_buffer_size = kWriteBufferBytes;
    options.max_bytes_for_level_base = 8 * kWriteBufferBytes;
    options.target_file_size_base = 4 * kWriteBufferBytes;
    options.max_manifest_file_size = 4 * kMiB;
    // With a limit, files are opened when needed and not all at the start.
    options.max_open_files = 256;
    options.max_file_opening_threads = 1;
    options.skip_stats_update_on_db_open = true;

    options.info_log_level = rocksdb::WARN_LEVEL;
    options.keep_log_file_num = 2;
    options.max_log_file_size = kMiB;
    options.stats_dump_period_sec = 0;
    options.stats_persist_period_sec = 0;

    rocksdb::BlockBasedTableOptions blocks;
    blocks.block_cache = rocksdb::NewLRUCache(kBlockCacheBytes, 0);
    blocks.cache_index_and_filter_blocks = true;
    blocks.filter_policy.reset(rocksdb::NewBloomFilterPolicy(kBloomBitsPerKey));
    options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(blocks));
    return options;
}

/// Never Code::full, even for lack of space: what reached the disk is unknown.
std::unexpected<Error> failure(std::string_view verb, std::string_view name, const rocksdb::Status& status) {
    return fail(status.IsCorruption() ? Code::corrupt : Code::failed, "cannot {} the table {}: {}", verb,
                name, status.ToString());
}

class RocksTable final : public KeyValue {
public:
    RocksTable(EventLoop& loop, std::unique_ptr<rocksdb::DB> database, std::string name)
        : database_(std::move(database)), name_(std::move(name)), reader_(loop), writer_(loop) {}

    Task<Result<Values>> get(std::vector<std::string> keys) override {
        Result<Values> values;
        const auto job = [&] { values = get_now(keys); };
        co_await reader_.run(job);
        co_return values;
    }

    Task<Result<std::vector<Row>>> scan(std::string prefix, std::string after, std::size_t limit) override {
        Result<std::vector<Row>> rows;
        const auto job = [&] { rows = scan_now(prefix, after, limit); };
        co_await reader_.run(job);
        co_return rows;
    }

    Task<Result<>> write(Batch batch) override {
        Result<> outcome;
        const auto job = [&] { outcome = write_now(batch); };
        co_await writer_.run(job);
        co_return outcome;
    }

private:
    [[nodiscard]] Result<Values> get_now(const std::vector<std::string>& keys) const {
        // One call reads from one snapshot, and so sees all of a batch or none of it.
        const std::vector<rocksdb::Slice> slices(keys.begin(), keys.end());
        std::vector<std::string> found;
        const std::vector<rocksdb::Status> statuses = database_->MultiGet({}, slices, &found);
        Values values(keys.size());
        for (std::size_t i = 0; i < keys.size(); ++i) {
            if (statuses[i].IsNotFound()) continue;
            if (!statuses[i].ok()) return failure("read", name_, statuses[i]);
            values[i] = std::move(found[i]);
        }
        return values;
    }

    [[nodiscard]] Result<std::vector<Row>> scan_now(const std::string& prefix, const std::string& after,
                                                    std::size_t limit) const {
        const std::unique_ptr<rocksdb::Iterator> cursor(database_->NewIterator({}));
        std::vector<Row> rows;
        // No key lies between `after` and `after` with a zero byte added.
        cursor->Seek(after < prefix ? prefix : after + '\0');
        for (; rows.size() < limit && cursor->Valid() && cursor->key().starts_with(prefix); cursor->Next()) {
            rows.push_back({cursor->key().ToString(), cursor->value().ToString()});
        }
        if (!cursor->status().ok()) return failure("read", name_, cursor->status());
        return rows;
    }

    Result<> write_now(const Batch& batch) {
        rocksdb::WriteBatch changes;
        for (const RowChange& change : batch) {
            if (!write_status_.ok()) break;
            write_status_ =
                change.value ? changes.Put(change.key, *change.value) : changes.Delete(change.key);
        }
        rocksdb::WriteOptions durably;
        durably.sync = true;
        if (write_status_.ok()) write_status_ = database_->Write(durably, &changes);
        if (!write_status_.ok()) return failure("write", name_, write_status_);
        return {};
    }

    std::unique_ptr<rocksdb::DB> database_;
    std::string name_;
    /// The writer's thread keeps its first failure here, so that no later write builds on a lost one.
    rocksdb::Status write_status_;
    /// Two threads, so that no read waits for a sync.
    Worker reader_;
    Worker writer_;
};

}  // namespace

Result<std::unique_ptr<KeyValue>> open_rocks_table(EventLoop& loop, const std::filesystem::path& path,
                                                   IfMissing if_missing, rocksdb::Env* files) {
    rocksdb::Options options = table_options(if_missing);
    if (files != nullptr) options.env = files;
    const std::string name = quoted_text(path.native());
    rocksdb::DB* database = nullptr;
    const rocksdb::Status status = rocksdb::DB::Open(options, path, &database);
    if (!status.ok()) return failure("open", name, status);
    return std::make_unique<RocksTable>(loop, std::unique_ptr<rocksdb::DB>(database), name);
}

}  // namespace sheepfold::daemon

#include "host/rocks_table.h"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <atomic>

#include "host/table_files.h"
#include "host/write_count.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/worker.h"

namespace sheepfold::host {
namespace {

using Values = std::vector<std::optional<std::string>>;

constexpr std::size_t kWriteBufferBytes = 4 * kMiB;
constexpr std::size_t kBlockCacheBytes = 4 * kMiB;
constexpr double kBloomBitsPerKey = 10;
/// Reads that miss the page cache wait for the disk side by side.
constexpr std::size_t kReaders = 8;

std::atomic<int> open_tables = 0;

/// RocksDB's own logger aborts the process on a full disk. What matters comes back as a status.
class NoLogger final : public rocksdb::Logger {
public:
    using Logger::Logv;
    void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

rocksdb::Options table_options(IfMissing if_missing, rocksdb::Env& files) {
    rocksdb::Options options;
    options.env = &files;
    options.create_if_missing = if_missing == IfMissing::create;
    // It is shown no bad record, but the last write may lack some of its records.
    options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
    // Otherwise even an empty table takes 75 MB.
    options.allow_fallocate = false;
    options.max_bgerror_resume_count = 0;

    // Its rows are mostly packed numbers.
    options.compression = rocksdb::kNoCompression;
    options.write_buffer_size = kWriteBufferBytes;
    options.max_bytes_for_level_base = 8 * kWriteBufferBytes;
    options.target_file_size_base = 4 * kWriteBufferBytes;
    options.max_manifest_file_size = 4 * kMiB;
    // With a limit, files are opened when needed and not all at the start.
    options.max_open_files = 256;
    options.max_file_opening_threads = 1;
    options.skip_stats_update_on_db_open = true;

    options.info_log = std::make_shared<NoLogger>();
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
    if (status.IsCorruption()) {
        return fail(Code::corrupt,
                    "cannot {} the table {}, which is damaged ({}). Start this sheep on an empty directory "
                    "to have it refilled from the other copies",
                    verb, name, status.ToString());
    }
    return fail(Code::failed, "cannot {} the table {}: {}{}", verb, name, status.ToString(),
                status.IsNoSpace() ? ". Its file system is full: free some space there" : "");
}

class RocksTable final : public KeyValue {
public:
    RocksTable(EventLoop& loop, const std::filesystem::path& path, TableHost host)
        : path_(path),
          name_(quoted_text(path_)),
          files_((host.files != nullptr ? host.files : rocksdb::Env::Default())->GetFileSystem()),
          before_write_(std::move(host.before_write)),
          count_(*files_, path_),
          reader_(loop, kReaders),
          writer_(loop) {
        // All tables share RocksDB's threads, and a disk that hangs keeps one of each kind.
        const int tables = ++open_tables;
        for (const auto kind : {rocksdb::Env::HIGH, rocksdb::Env::LOW})
            rocksdb::Env::Default()->IncBackgroundThreadsIfNeeded(tables, kind);
    }
    ~RocksTable() override {
        database_.reset();
        --open_tables;
    }

    Result<> open(IfMissing if_missing) {
        rocksdb::Status status = count_.load();
        const BadRecord rule =
            count_.covers_all_writes() ? BadRecord::ends_the_file : BadRecord::is_damage_unless_torn;
        env_ = rocksdb::NewCompositeEnv(without_torn_ends(files_, rule));
        const rocksdb::Options options = table_options(if_missing, *env_);
        const bool is_new =
            if_missing == IfMissing::create && env_->FileExists(path_ + "/CURRENT").IsNotFound();
        if (status.ok() && !is_new) status = verify(options);
        if (!status.ok()) return failure("open", name_, status);

        if (before_write_) before_write_(kWriteBufferBytes);
        rocksdb::DB* database = nullptr;
        status = rocksdb::DB::Open(options, path_, &database);
        database_.reset(database);
        if (status.ok()) status = count_.begin(*database_);
        if (!status.ok()) return failure("open", name_, status);
        return {};
    }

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
    /// Only reads, since an ordinary start deletes the logs, and with them all that could still be rescued.
    rocksdb::Status verify(const rocksdb::Options& options) {
        rocksdb::DB* database = nullptr;
        const rocksdb::Status status = rocksdb::DB::OpenForReadOnly(options, path_, &database);
        const std::unique_ptr<rocksdb::DB> owner(database);
        return status.ok() ? count_.verify(*database) : status;
    }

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
        cursor->Seek(std::max({prefix, after + '\0', std::string(WriteCount::kFirstFreeKey)}));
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
            if (change.whole_prefix) {
                std::string end = change.key;
                ++end.back();
                write_status_ = changes.DeleteRange(change.key, end);
            } else {
                write_status_ =
                    change.value ? changes.Put(change.key, *change.value) : changes.Delete(change.key);
            }
        }
        if (before_write_) before_write_(changes.GetDataSize());
        if (write_status_.ok()) write_status_ = count_.write(*database_, changes);
        if (!write_status_.ok()) return failure("write", name_, write_status_);
        return {};
    }

    std::string path_;
    std::string name_;
    std::shared_ptr<rocksdb::FileSystem> files_;
    std::function<void(std::uint64_t)> before_write_;
    WriteCount count_;
    std::unique_ptr<rocksdb::Env> env_;
    std::unique_ptr<rocksdb::DB> database_;
    /// The writer's thread keeps its first failure here, so that no later write builds on a lost one.
    rocksdb::Status write_status_;
    /// Apart, so that no read waits for a sync.
    Worker reader_;
    Worker writer_;
};

}  // namespace

Result<std::unique_ptr<KeyValue>> open_rocks_table(EventLoop& loop, const std::filesystem::path& path,
                                                   IfMissing if_missing, TableHost host) {
    auto table = std::make_unique<RocksTable>(loop, path, std::move(host));
    if (auto opened = table->open(if_missing); !opened) return pass_on(opened);
    return table;
}

}  // namespace sheepfold::host

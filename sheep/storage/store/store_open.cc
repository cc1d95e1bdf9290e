#include "storage/store/migration.h"
#include "storage/store/store.h"

namespace sheepfold::store {

Store::Store(Files files, Options options)
    : options_(std::move(options)),
      journal_file_(files.journal),
      data_(files.data),
      checksum_file_(files.checksums),
      index_table_(files.index),
      index_(files.index),
      checksums_(files.checksums) {
    set_cache_bytes(options_.cache_bytes);
}

/// Extents come first: without them a read waits for the table, while checksums come beside the data.
void Store::set_cache_bytes(std::uint64_t bytes) {
    const std::uint64_t for_checksums =
        std::min(bytes / 3, 2 * ChecksumFile::bytes_for(options_.capacity_bytes / kBlockBytes));
    index_.set_cache_bytes(bytes - for_checksums);
    checksums_.set_cache_bytes(for_checksums);
}

Task<Result<>> Store::open() {
    if (auto loaded = co_await load_superblock(); !loaded) co_return loaded;
    geometry_ = Geometry::of(options_.capacity_bytes, superblock_.journal_blocks);
    journal_ = std::make_unique<Journal>(journal_file_, superblock_.journal_blocks,
                                         superblock_.journal_secret, superblock_.journal_start);
    // A killed sheep may have grown the files without syncing them.
    for (File* file : {&data_, &checksum_file_}) {
        if (auto synced = co_await file->sync(); !synced) co_return synced;
    }
    checksums_.set_secret(superblock_.journal_secret);
    allocator_.grow(data_.size() / kBlockBytes);
    if (auto migrated = co_await migrate(); !migrated) co_return migrated;
    if (auto loaded = co_await index_.load(table_, allocator_, scrub_place_); !loaded) co_return loaded;
    checkpointed_position_ = applied_position_ = superblock_.journal_start;
    const auto clean = co_await index_.stopped_cleanly_at(superblock_.journal_start);
    if (!clean) co_return pass_on(clean);
    if (!*clean) {
        if (auto matched = co_await journal_->check_start(); !matched) co_return matched;
    }
    if (auto replayed = co_await replay(); !replayed) co_return replayed;

    if (auto found = co_await find_holes(); !found) co_return found;
    co_await grow_data_file();
    spawn(run_journal());
    spawn(run_checkpoints());
    spawn(run_growth());
    spawn(run_shrinking());
    if (!*clean) co_return health();
    // The next start will look for a frame, and the older ones may have rotted meanwhile.
    if (auto appended = co_await append_empty_frame(); !appended) co_return appended;
    co_return co_await index_.write_clean_stop(std::nullopt);
}

Task<Result<>> Store::close() {
    {
        const auto turn = co_await admission_.acquire();
        closed_ = true;
    }
    if (auto synced = co_await sync(); !synced) co_return synced;
    if (auto done = co_await checkpoint(); !done) co_return done;
    co_return co_await index_.write_clean_stop(checkpointed_position_);
}

Task<> Store::abandon() {
    options_.on_failure = nullptr;
    stop({Code::failed, "the disk is no longer in use"});
    for (Condition* condition : {&journal_may_go_on_, &checkpoint_due_, &growth_due_})
        condition->notify_all();
    co_await own_tasks_.drained();
}

Task<Result<>> Store::load_superblock() {
    const auto stored = co_await index_.read_superblock();
    if (!stored) co_return pass_on(stored);
    if (const std::optional<Superblock>& found = *stored) {
        superblock_ = *found;
        if (superblock_.owner != options_.owner) {
            co_return fail(Code::corrupt, "the index belongs to another node than the epoch log");
        }
        if (journal_file_.size() < superblock_.journal_blocks * kBlockBytes) {
            co_return fail(Code::corrupt, "the journal has been cut short");
        }
        co_return {};
    }
    if (!options_.may_create) co_return fail(Code::corrupt, "the store has an epoch log but no index");
    superblock_ = {.owner = options_.owner,
                   .journal_secret = options_.secret,
                   .journal_blocks = Geometry::journal_for(options_.capacity_bytes)};
    auto grown = co_await journal_file_.grow(superblock_.journal_blocks * kBlockBytes);
    if (!grown) co_return grown;
    co_return co_await index_.write_superblock(superblock_);
}

Task<Result<>> Store::migrate() {
    const std::uint64_t bytes = ChecksumFile::bytes_for(allocator_.size());
    if (superblock_.version < kStoreVersion) {
        // Until the version is raised, the older sheep can still open the store.
        if (auto grown = co_await checksum_file_.grow(bytes); !grown) co_return grown;
        superblock_.version = kStoreVersion;
        if (auto written = co_await index_.write_superblock(superblock_); !written) co_return written;
    }
    if (checksum_file_.size() < bytes)
        co_return fail(Code::corrupt, "the file of checksums is missing, or has been cut short");
    co_return co_await convert_block_maps(index_table_, checksums_, allocator_.size());
}

Task<Result<>> Store::save_scrub_place() {
    if (auto open = takes_changes(); !open) co_return open;
    if (auto written = co_await index_.write_scrub_place(scrub_place_); !written) stop(written.error());
    co_return health();
}

Task<Result<>> Store::replay() {
    while (true) {
        const auto next = co_await journal_->replay_next();
        if (!next) co_return pass_on(next);
        const std::optional<std::vector<Transaction>>& group = *next;
        if (!group) co_return {};
        for (const Transaction& transaction : *group) {
            for (const Update& update : transaction.updates) {
                for (const Run& run : update.runs) {
                    if (run.place.kind != Place::Kind::data_file) continue;
                    if (!allocator_.take_exactly({.first = run.place.block, .count = run.range.count})) {
                        co_return fail(Code::corrupt, "the journal does not fit the index and the data file");
                    }
                }
            }
            apply(transaction);
        }
    }
}

}  // namespace sheepfold::store

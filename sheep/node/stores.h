#pragma once

#include <optional>

#include "control/membership/disk_prober.h"
#include "node/disk_watch.h"
#include "node/node.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/cluster/epoch_record.h"
#include "storage/store/memory.h"
#include "storage/store/store.h"

namespace sheepfold {

/// The stores that a node may have: one on its disk, or one in memory if the cluster is formatted so.
class Stores final : public membership::WatchedDisk {
public:
    Stores(const Platform& platform, const NodeConfig& config, store::Store::Options options)
        : memory_capacity_(config.memory_capacity),
          options_(std::move(options)),
          index_(platform.index, watch_),
          journal_(platform.journal, watch_),
          data_(platform.data, watch_) {
        if (!config.gateway) on_disk_.emplace(index_, journal_, data_, options_);
    }

    Task<Result<>> open() {
        if (!on_disk_) co_return {};
        co_return co_await on_disk_->open();
    }

    Task<Result<>> close() {
        if (!on_disk_) co_return {};
        co_return co_await on_disk_->close();
    }

    Task<store::Store*> store_for(Charter charter) {
        if (!on_disk_) co_return nullptr;
        if (!charter.in_memory()) co_return &*on_disk_;
        const auto turn = co_await opening_.acquire();
        if (!in_memory_) {
            options_.capacity_bytes = memory_capacity_;
            options_.may_create = true;
            in_memory_.emplace(memory_index_, memory_journal_, memory_data_, options_);
            const auto opened = co_await in_memory_->open();
            INVARIANT(opened.has_value());
        }
        co_return &*in_memory_;
    }

    std::optional<Instant> busy_since() override { return watch_.busy_since(); }
    bool has_stood_still() override { return watch_.has_stood_still(); }

    Task<> probe() override {
        if (!on_disk_ || in_memory_) co_return;
        Buffer block(kBlockBytes);
        // Only its time matters. A block that cannot be read is the store's to find.
        (void)co_await journal_.read(0, block.bytes());
        Batch nothing;
        const Result<> written = co_await index_.write(std::move(nothing));
        if (!written) options_.on_failure(written.error());
    }

private:
    std::uint64_t memory_capacity_;
    store::Store::Options options_;
    DiskWatch watch_;
    WatchedTable index_;
    WatchedFile journal_;
    WatchedFile data_;
    std::optional<store::Store> on_disk_;
    store::MemoryTable memory_index_;
    store::MemoryFile memory_journal_;
    store::MemoryFile memory_data_;
    Semaphore opening_{1};
    std::optional<store::Store> in_memory_;
};

}  // namespace sheepfold

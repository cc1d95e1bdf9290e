#pragma once

#include <rocksdb/env.h>
#include <rocksdb/file_system.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "sim/world/dice.h"

namespace sheepfold::store::rig {

/// Files for RocksDB, in memory, with a record of what is durable: a file's bytes once it is synced, and its
/// name once the directory is.
class VolatileFiles final : public rocksdb::FileSystemWrapper {
public:
    using Contents = std::map<std::string, std::string>;
    using Status = rocksdb::IOStatus;
    using Options = rocksdb::IOOptions;
    using Debug = rocksdb::IODebugContext;

    /// `on_step` runs after each change, one at a time, on whichever thread made it.
    VolatileFiles(rocksdb::Env& memory, const Contents& contents, std::function<void(VolatileFiles&)> on_step)
        : FileSystemWrapper(memory.GetFileSystem()), on_step_(std::move(on_step)) {
        for (const auto& [name, bytes] : contents) {
            rocksdb::WriteStringToFile(&memory, bytes, name, true).PermitUncheckedError();
            names_[name] = std::make_shared<Inode>(Inode{bytes, bytes});
        }
        durable_names_ = names_;
    }

    [[nodiscard]] const char* Name() const override { return "VolatileFiles"; }

    /// The directory is as it is or as it was synced.
    Contents after_power_cut(sim::Dice& dice) {
        const std::scoped_lock lock(mutex_);
        Contents left;
        for (const auto& [name, inode] : dice.one_in(2) ? names_ : durable_names_)
            left[name] = remains_of(*inode, dice);
        return left;
    }

    Contents contents() {
        const std::scoped_lock lock(mutex_);
        Contents all;
        for (const auto& [name, inode] : names_) all[name] = inode->bytes;
        return all;
    }

    void fill_up_after(std::int64_t appends) { appends_left_ = appends; }

    Status NewWritableFile(const std::string& name, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file, Debug* debug) override {
        Status status = target()->NewWritableFile(name, options, file, debug);
        if (!status.ok()) return status;
        const auto inode = std::make_shared<Inode>();
        *file = std::make_unique<OpenFile>(std::move(*file), *this, inode);
        return step([&] { names_[name] = inode; });
    }

    Status NewRandomRWFile(const std::string& name, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSRandomRWFile>* file, Debug* debug) override {
        Status status = target()->NewRandomRWFile(name, options, file, debug);
        const std::scoped_lock lock(mutex_);
        if (status.ok()) *file = std::make_unique<RewrittenFile>(std::move(*file), *this, names_.at(name));
        return status;
    }

    Status NewDirectory(const std::string& /*name*/, const Options& /*options*/,
                        std::unique_ptr<rocksdb::FSDirectory>* directory, Debug* /*debug*/) override {
        *directory = std::make_unique<Directory>(*this);
        return Status::OK();
    }

    Status RenameFile(const std::string& from, const std::string& to, const Options& options,
                      Debug* debug) override {
        Status status = target()->RenameFile(from, to, options, debug);
        if (!status.ok()) return status;
        return step([&] {
            if (auto entry = names_.extract(from)) names_[to] = entry.mapped();
        });
    }

    Status DeleteFile(const std::string& name, const Options& options, Debug* debug) override {
        step([&] { names_.erase(name); });
        return target()->DeleteFile(name, options, debug);
    }

private:
    struct Inode {
        std::string bytes;
        std::string durable;
    };

    /// Past what was durable, a file may end anywhere. What is there has reached the disk wholly, up to some
    /// point, or in some sectors. The rest is zeros or, on a file system without a journal, anything.
    static std::string remains_of(const Inode& inode, sim::Dice& dice) {
        constexpr std::size_t kSector = 512;
        if (inode.bytes == inode.durable || dice.one_in(6)) return inode.durable;
        const std::size_t whole = inode.bytes.size();
        const std::size_t size = dice.one_in(2) ? whole : dice.between(inode.durable.size(), whole);
        std::string left = inode.durable;
        const bool stale = dice.one_in(4);
        while (stale && left.size() < std::min(size, inode.durable.size() + 64 * kSector))
            left += static_cast<char>(dice.next());
        left.resize(size);

        const std::size_t reached = dice.one_in(2) ? size : dice.between(inode.durable.size(), size);
        const bool in_order = dice.one_in(2);
        for (std::size_t at = 0; at < reached; at += kSector) {
            if (in_order || dice.one_in(2)) inode.bytes.copy(&left[at], std::min(kSector, reached - at), at);
        }
        return left;
    }

    class RewrittenFile final : public rocksdb::FSRandomRWFileOwnerWrapper {
    public:
        RewrittenFile(std::unique_ptr<FSRandomRWFile> file, VolatileFiles& files,
                      std::shared_ptr<Inode> inode)
            : FSRandomRWFileOwnerWrapper(std::move(file)), files_(files), inode_(std::move(inode)) {}

        Status Write(std::uint64_t offset, const rocksdb::Slice& data, const Options& options,
                     Debug* debug) override {
            files_.step([&] { inode_->bytes.replace(offset, data.size(), data.ToStringView()); });
            return FSRandomRWFileOwnerWrapper::Write(offset, data, options, debug);
        }
        Status Sync(const Options& /*options*/, Debug* /*debug*/) override {
            return files_.step([&] { inode_->durable = inode_->bytes; });
        }

    private:
        VolatileFiles& files_;
        std::shared_ptr<Inode> inode_;
    };

    class OpenFile final : public rocksdb::FSWritableFileOwnerWrapper {
    public:
        OpenFile(std::unique_ptr<FSWritableFile> file, VolatileFiles& files, std::shared_ptr<Inode> inode)
            : FSWritableFileOwnerWrapper(std::move(file)), files_(files), inode_(std::move(inode)) {}

        Status Append(const rocksdb::Slice& data, const Options& options, Debug* debug) override {
            if (files_.appends_left_-- <= 0) return Status::NoSpace("No space left on device");
            files_.step([&] { inode_->bytes.append(data.data(), data.size()); });
            return target()->Append(data, options, debug);
        }
        Status Append(const rocksdb::Slice& data, const Options& options,
                      const rocksdb::DataVerificationInfo& /*info*/, Debug* debug) override {
            return Append(data, options, debug);
        }
        Status Sync(const Options& /*options*/, Debug* /*debug*/) override {
            return files_.step([&] { inode_->durable = inode_->bytes; });
        }
        Status Fsync(const Options& options, Debug* debug) override { return Sync(options, debug); }

    private:
        VolatileFiles& files_;
        std::shared_ptr<Inode> inode_;
    };

    class Directory final : public rocksdb::FSDirectory {
    public:
        explicit Directory(VolatileFiles& files) : files_(files) {}

        Status Fsync(const Options& /*options*/, Debug* /*debug*/) override {
            return files_.step([&] { files_.durable_names_ = files_.names_; });
        }
        Status Close(const Options& /*options*/, Debug* /*debug*/) override { return Status::OK(); }

    private:
        VolatileFiles& files_;
    };

    Status step(const std::function<void()>& change) {
        const std::scoped_lock lock(mutex_);
        change();
        on_step_(*this);
        return Status::OK();
    }

    std::function<void(VolatileFiles&)> on_step_;
    std::atomic<std::int64_t> appends_left_ = INT64_MAX;
    std::recursive_mutex mutex_;
    std::map<std::string, std::shared_ptr<Inode>> names_;
    std::map<std::string, std::shared_ptr<Inode>> durable_names_;
};

}  // namespace sheepfold::store::rig

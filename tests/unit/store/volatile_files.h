#pragma once

#include <rocksdb/env.h>
#include <rocksdb/file_system.h>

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
            names_[name] = std::make_shared<Inode>(Inode{bytes, bytes.size()});
        }
        durable_names_ = names_;
    }

    [[nodiscard]] const char* Name() const override { return "VolatileFiles"; }

    /// The directory is as it is or as it was synced, and each file ends somewhere after its last sync.
    Contents after_power_cut(sim::Dice& dice) {
        const std::scoped_lock lock(mutex_);
        Contents left;
        for (const auto& [name, inode] : dice.one_in(2) ? names_ : durable_names_) {
            const std::size_t most = dice.one_in(2) ? inode->synced : inode->bytes.size();
            left[name] = inode->bytes.substr(0, dice.between(inode->synced, most));
        }
        return left;
    }

    Status NewWritableFile(const std::string& name, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file, Debug* debug) override {
        Status status = target()->NewWritableFile(name, options, file, debug);
        if (!status.ok()) return status;
        const auto inode = std::make_shared<Inode>();
        *file = std::make_unique<OpenFile>(std::move(*file), *this, inode);
        return step([&] { names_[name] = inode; });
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
        std::size_t synced = 0;
    };

    class OpenFile final : public rocksdb::FSWritableFileOwnerWrapper {
    public:
        OpenFile(std::unique_ptr<FSWritableFile> file, VolatileFiles& files, std::shared_ptr<Inode> inode)
            : FSWritableFileOwnerWrapper(std::move(file)), files_(files), inode_(std::move(inode)) {}

        Status Append(const rocksdb::Slice& data, const Options& options, Debug* debug) override {
            files_.step([&] { inode_->bytes.append(data.data(), data.size()); });
            return target()->Append(data, options, debug);
        }
        Status Append(const rocksdb::Slice& data, const Options& options,
                      const rocksdb::DataVerificationInfo& /*info*/, Debug* debug) override {
            return Append(data, options, debug);
        }
        Status Sync(const Options& /*options*/, Debug* /*debug*/) override {
            return files_.step([&] { inode_->synced = inode_->bytes.size(); });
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
    std::recursive_mutex mutex_;
    std::map<std::string, std::shared_ptr<Inode>> names_;
    std::map<std::string, std::shared_ptr<Inode>> durable_names_;
};

}  // namespace sheepfold::store::rig

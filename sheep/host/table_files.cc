#include "host/table_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "host/table_log.h"

namespace sheepfold::host {
namespace {

using rocksdb::IOStatus;

class LoadedFile final : public rocksdb::FSSequentialFile {
public:
    explicit LoadedFile(std::string bytes) : bytes_(std::move(bytes)) {}

    IOStatus Read(std::size_t most, const rocksdb::IOOptions& /*options*/, rocksdb::Slice* result,
                  char* scratch, rocksdb::IODebugContext* /*debug*/) override {
        *result = {scratch, bytes_.copy(scratch, most, position_)};
        return Skip(most);
    }
    IOStatus Skip(std::uint64_t count) override {
        position_ += std::min(count, bytes_.size() - position_);
        return IOStatus::OK();
    }

private:
    std::string bytes_;
    std::size_t position_ = 0;
};

class WithoutTornEnds final : public rocksdb::FileSystemWrapper {
public:
    WithoutTornEnds(const std::shared_ptr<FileSystem>& files, BadRecord rule)
        : FileSystemWrapper(files), rule_(rule) {}

    [[nodiscard]] const char* Name() const override { return "WithoutTornEnds"; }

    IOStatus NewSequentialFile(const std::string& path, const rocksdb::FileOptions& options,
                               std::unique_ptr<rocksdb::FSSequentialFile>* file,
                               rocksdb::IODebugContext* debug) override {
        const std::string name = std::filesystem::path(path).filename();
        if (!name.ends_with(".log") && !name.starts_with("MANIFEST-"))
            return target()->NewSequentialFile(path, options, file, debug);
        std::string log;
        if (IOStatus read = ReadFileToString(target(), path, &log); !read.ok()) return read;
        const std::size_t intact = table_log::intact_bytes(log);
        if (intact < log.size() && rule_ == BadRecord::is_damage_unless_torn &&
            !table_log::looks_torn(log, intact)) {
            return IOStatus::Corruption(fmt::format("{} has a bad record at byte {}", name, intact));
        }
        log.resize(intact);
        *file = std::make_unique<LoadedFile>(std::move(log));
        return IOStatus::OK();
    }

private:
    BadRecord rule_;
};

}  // namespace

std::shared_ptr<rocksdb::FileSystem> without_torn_ends(const std::shared_ptr<rocksdb::FileSystem>& files,
                                                       BadRecord rule) {
    return std::make_shared<WithoutTornEnds>(files, rule);
}

}  // namespace sheepfold::host

#include "sim/world/folders.h"

namespace sheepfold::sim {
namespace {

class SimFiles final : public disks::DiskFiles {
public:
    explicit SimFiles(Disk& disk) : disk_(disk) { disk.is_open = true; }

    KeyValue& index() override { return disk_.index; }
    File& journal() override { return disk_.journal; }
    File& data() override { return disk_.data; }
    File& checksums() override { return disk_.checksums; }
    Task<> close() override {
        co_await sleep_for(disk_.drive.draw_delay());
        disk_.index.reopen();
        disk_.is_open = false;
    }

private:
    Disk& disk_;
};

}  // namespace

Disk& SimFolders::add(const std::string& path) {
    return *(mounts[path] = disks_.emplace_back(std::make_unique<Disk>(world_)).get());
}

Disk* SimFolders::at(const std::string& path) const {
    const auto found = mounts.find(path);
    return found == mounts.end() ? nullptr : found->second;
}

std::string SimFolders::path_of(const Disk& disk) const {
    const auto found = std::ranges::find(mounts, &disk, [](const auto& mount) { return mount.second; });
    return found == mounts.end() ? "" : found->first;
}

Task<Result<disks::Folder>> SimFolders::examine(std::string path) {
    disks::Folder folder{.file_system_bytes = kMinStoreBytes, .real_path = path};
    Disk* disk = at(path);
    if (disk == nullptr) co_return folder;
    co_await sleep_for(disk->drive.draw_delay());
    if (auto read = disk->drive.try_read(); !read) co_return pass_on(read);
    folder.label = disk->label;
    co_return folder;
}

Task<Result<>> SimFolders::write_label(std::string path, disks::Label label) {
    Disk& disk = mounts.contains(path) ? *at(path) : add(path);
    co_await sleep_for(disk.drive.draw_delay());
    if (auto synced = disk.drive.try_sync(); !synced) co_return synced;
    if (disk.label) co_return fail(Code::failed, "cannot write to {}: File exists", path);
    disk.label = label;
    co_await sleep_for(disk.drive.draw_delay());
    co_return {};
}

Task<Result<std::unique_ptr<disks::DiskFiles>>> SimFolders::open(std::string path, std::uint64_t /*capacity*/,
                                                                 bool /*is_new*/) {
    Disk* disk = at(path);
    if (disk == nullptr) co_return fail(Code::failed, "cannot open {}: No such file or directory", path);
    co_await sleep_for(disk->drive.draw_delay());
    if (disk->is_open) co_return fail(Code::failed, "{} is in use", path);
    co_return std::make_unique<SimFiles>(*disk);
}

Task<> SimFolders::clear(std::string path, DiskId disk) {
    Disk* found = at(path);
    if (found == nullptr || found->is_open || found->label.value_or(disks::Label()).disk != disk) co_return;
    co_await sleep_for(found->drive.draw_delay());
    if (found->drive.broken) co_return;
    const Disk empty(world_);
    found->index.rows().clear();
    found->journal.copy_from(empty.journal);
    found->data.copy_from(empty.data);
    found->checksums.copy_from(empty.checksums);
}

}  // namespace sheepfold::sim

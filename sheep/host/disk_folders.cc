#include "host/disk_folders.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>

#include "host/rocks_table.h"
#include "host/spare_space.h"
#include "host/store_directory.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/uring_file.h"
#include "sheepfold/io/worker.h"

namespace sheepfold::host {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinishedLabel = "sheepfold-disk.new";
constexpr std::size_t kMaxLabelBytes = 256;

std::string label_text(const disks::Label& label) {
    return fmt::format("Sheepfold disk, layout 1\nnode {}\ndisk {}\n", to_string(label.node.value),
                       to_string(label.disk.value));
}

/// The UUID that follows `word`. The caller checks the text by writing it anew.
Uuid uuid_after(const std::string& text, std::string_view word) {
    const std::size_t start = std::min(text.find(word), text.size());
    std::string digits = text.substr(start, word.size() + to_string(Uuid()).size()).erase(0, word.size());
    std::erase(digits, '-');
    digits.resize(32);
    Uuid uuid;
    std::from_chars(digits.data(), digits.data() + 16, uuid.high, 16);
    std::from_chars(digits.data() + 16, digits.data() + 32, uuid.low, 16);
    return uuid;
}

Result<disks::Label> read_label(const fs::path& path) {
    const std::string name = quoted_text(path.native());
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    std::string text(kMaxLabelBytes, '\0');
    const ssize_t size = file ? read(file.get(), text.data(), text.size()) : -1;
    if (const int error = errno; size < 0)
        return fail(Code::failed, "{}", fail_errno(error, "cannot read " + name).error().message);
    text.resize(size);
    const disks::Label label{.node = NodeId(uuid_after(text, "\nnode ")),
                             .disk = DiskId(uuid_after(text, "\ndisk "))};
    if (label.disk && label_text(label) == text) return label;
    return fail(Code::corrupt, "{} is damaged, or of a later version: it reads {}", name, quoted_text(text));
}

Result<disks::Folder> examine_now(const fs::path& path) {
    const std::string name = quoted_text(path.native());
    std::error_code error;
    const auto unreadable = [&] { return fail(Code::failed, "cannot read {}: {}", name, error.message()); };
    disks::Folder folder{.real_path = fs::weakly_canonical(path, error)};
    if (error) return unreadable();
    fs::path existing = folder.real_path;
    while (!fs::exists(existing, error) && !error) existing = existing.parent_path();
    if (!error) folder.file_system_bytes = fs::space(existing, error).capacity;
    if (error) return unreadable();
    if (!fs::is_directory(existing, error))
        return fail(Code::invalid, "{} is not a folder; mount the disk, and name a folder on it", name);
    if (existing != folder.real_path) return folder;

    std::optional<std::string> stranger;
    for (fs::directory_iterator item(path, error); !error && item != end(item); item.increment(error)) {
        const std::string found = item->path().filename();
        if (found == entry::kLabel) {
            const auto label = read_label(item->path());
            if (!label) return pass_on(label);
            folder.label = *label;
        } else if (found != "lost+found" && found != kUnfinishedLabel) {
            stranger = found;
        }
    }
    if (error) return unreadable();
    if (folder.label || !stranger) return folder;
    if (fs::exists(path / entry::kMarker, error))
        return fail(
            Code::invalid,
            "{} is the directory of a sheep, and no disk. Drain that sheep and empty the folder first", name);
    return fail(Code::invalid,
                "{} is not empty and is not a Sheepfold disk: it holds {}. Name a new or empty folder", name,
                quoted_text(*stranger));
}

Result<> write_label_now(const fs::path& path, const disks::Label& label) {
    if (auto created = create_durably(path, S_IRWXU); !created) return created;
    const fs::path unfinished = path / kUnfinishedLabel;
    const std::string text = label_text(label);
    const Descriptor file(
        ::open(unfinished.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (file) errno = ENOSPC;  // A short write sets none.
    if (!file || write(file.get(), text.data(), text.size()) != std::ssize(text) || fsync(file.get()) != 0 ||
        renameat2(AT_FDCWD, unfinished.c_str(), AT_FDCWD, (path / entry::kLabel).c_str(), RENAME_NOREPLACE) !=
            0) {
        const int error = errno;
        return fail_errno(error, "cannot write to " + quoted_text(path.native()));
    }
    return sync_directory(path);
}

class OpenFiles final : public disks::DiskFiles {
public:
    KeyValue& index() override { return *table; }
    File& journal() override { return *journal_file; }
    File& data() override { return *data_file; }
    File& checksums() override { return *checksum_file; }
    Task<> close() override {
        const std::function<void()> let_go = [this] {
            table.reset();
            journal_file.reset();
            data_file.reset();
            checksum_file.reset();
        };
        co_await run_apart(let_go);
    }

    std::unique_ptr<KeyValue> table;
    std::unique_ptr<File> journal_file;
    std::unique_ptr<File> data_file;
    std::unique_ptr<File> checksum_file;
};

/// A copy made by cp, tar or rsync has holes where space was reserved. Those that do not fit stay.
Task<Result<std::unique_ptr<File>>> open_whole(fs::path path, Caching caching) {
    auto file = co_await open_file(EventLoop::current(), path, caching);
    if (!file || !(*file)->has_holes()) co_return file;
    const auto reserved = co_await (*file)->reserve(0, (*file)->size(), Durability::on_return);
    if (!reserved && reserved.error().code != Code::full) co_return pass_on(reserved);
    co_return file;
}

Task<Result<>> open_parts(const fs::path& path, std::uint64_t capacity, bool is_new, OpenFiles& files) {
    EventLoop& loop = EventLoop::current();
    // The table comes first. Opening it writes, so a disk that hangs never gets as far as the calls that
    // block here.
    Result<> outcome;
    const std::function<void()> open_table = [&] {
        keep_spare_space(path, capacity);
        TableHost host;
        host.before_write = [path](std::uint64_t bytes) { make_way_for(path, bytes); };
        auto table =
            open_rocks_table(loop, path / entry::kIndex, is_new ? IfMissing::create : IfMissing::fail, host);
        outcome = table ? Result<>() : pass_on(table);
        if (table) files.table = std::move(*table);
    };
    co_await run_apart(open_table);
    if (!outcome) co_return outcome;

    auto journal = co_await open_whole(path / entry::kJournal, Caching::none);
    if (!journal) co_return pass_on(journal);
    files.journal_file = std::move(*journal);
    auto data = co_await open_file(loop, path / entry::kData, Caching::none);
    if (!data) co_return pass_on(data);
    files.data_file = std::move(*data);
    auto checksums = co_await open_whole(path / entry::kChecksums, Caching::page_cache);
    if (!checksums) co_return pass_on(checksums);
    files.checksum_file = std::move(*checksums);
    const std::function<void()> sync_names = [&] { outcome = sync_directory(path); };
    if (is_new || files.checksum_file->size() == 0) co_await run_apart(sync_names);
    co_return outcome;
}

}  // namespace

Task<Result<disks::Folder>> DiskFolders::examine(std::string path) {
    Result<disks::Folder> folder;
    const std::function<void()> look = [&] { folder = examine_now(path); };
    co_await run_apart(look);
    co_return folder;
}

Task<Result<>> DiskFolders::write_label(std::string path, disks::Label label) {
    Result<> outcome;
    const std::function<void()> write = [&] { outcome = write_label_now(path, label); };
    co_await run_apart(write);
    co_return outcome;
}

Task<Result<std::unique_ptr<disks::DiskFiles>>> DiskFolders::open(std::string path, std::uint64_t capacity,
                                                                  bool is_new) {
    auto files = std::make_unique<OpenFiles>();
    const fs::path folder = path;
    const Result<> opened = co_await open_parts(folder, capacity, is_new, *files);
    if (opened) co_return std::move(files);
    co_await files->close();
    co_return pass_on(opened);
}

Task<> DiskFolders::clear(std::string path, DiskId disk) {
    const std::function<void()> remove = [&] {
        const fs::path folder = path;
        if (folder != directory_ && read_label(folder / entry::kLabel).value_or(disks::Label()).disk != disk)
            return;
        std::error_code ignored;
        for (const std::string_view part : {entry::kData, entry::kJournal, entry::kChecksums})
            fs::resize_file(folder / part, 0, ignored);
        // The node's own directory counts as damaged without its parts.
        if (folder == directory_) return;
        for (const std::string_view part :
             {entry::kIndex, entry::kData, entry::kJournal, entry::kChecksums, entry::kSpare})
            fs::remove_all(folder / part, ignored);
    };
    co_await run_apart(remove);
}

}  // namespace sheepfold::host

#include "control/group/local_directory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <filesystem>

#include "control/group/announcement.h"
#include "sheepfold/base/units.h"

namespace sheepfold::group {
namespace {

constexpr std::string_view kSuffix = ".sheep";
constexpr std::string_view kDraftSuffix = ".sheep-draft";
constexpr std::size_t kIdDigits = 16;
constexpr std::time_t kAbandonedAfterSeconds = 60;
constexpr std::string_view kAdvice = "choose another directory with '--cluster local:PATH'";

/// The directory may hold other files, which are not ours to remove.
bool is_named(std::string_view name, std::string_view suffix) {
    return name.find_first_not_of("0123456789abcdef") == kIdDigits && name.substr(kIdDigits) == suffix;
}

std::unexpected<Error> unusable(int number, std::string_view action, const std::string& path) {
    auto failure =
        fail_errno(number, fmt::format("cannot {} the group directory {}", action, quoted_text(path)));
    failure.error().message += fmt::format("; {}", kAdvice);
    return failure;
}

bool is_private(const Descriptor& directory) {
    struct stat status{};
    return fstat(directory.get(), &status) == 0 && status.st_uid == geteuid() &&
           (status.st_mode & ACCESSPERMS) == S_IRWXU;
}

}  // namespace

Result<LocalDirectory> LocalDirectory::open(const std::string& path, Access access) {
    const bool owner_only = access == Access::owner_only;
    std::error_code reported_by_mkdir;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), reported_by_mkdir);
    if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) return unusable(errno, "create", path);

    Descriptor directory(
        ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | (owner_only ? O_NOFOLLOW : 0)));
    if (owner_only && (directory ? !is_private(directory) : errno == ENOTDIR || errno == EACCES)) {
        return fail(
            Code::failed,
            "the group directory {} must be a real directory of user {} with mode 0700, or other users "
            "could join the group; remove it, or {}",
            quoted_text(path), geteuid(), kAdvice);
    }
    if (!directory) return unusable(errno, "open", path);
    return LocalDirectory(path, std::move(directory));
}

std::string LocalDirectory::file_name(StartId start) {
    return fmt::format("{:0{}x}{}", start.value, kIdDigits, kSuffix);
}

Result<Descriptor> LocalDirectory::publish(const std::string& name, std::string_view contents) const {
    const std::string draft = name.substr(0, kIdDigits).append(kDraftSuffix);
    remove(draft);
    Descriptor file(openat(directory_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
    if (!file) return unusable(errno, "write to", path_);

    const struct flock whole_file{.l_type = F_WRLCK, .l_whence = SEEK_SET};
    errno = ENOSPC;  // A short write sets none.
    if (write(file.get(), contents.data(), contents.size()) != std::ssize(contents) ||
        fcntl(file.get(), F_SETLK, &whole_file) != 0 ||
        renameat(directory_.get(), draft.c_str(), directory_.get(), name.c_str()) != 0) {
        const int number = errno;
        remove(draft);
        return unusable(number, "write to", path_);
    }
    return file;
}

Result<std::vector<std::string>> LocalDirectory::list() const {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path_, error); entry != end(entry);
         entry.increment(error)) {
        std::string name = entry->path().filename();
        if (is_named(name, kDraftSuffix)) remove_if_abandoned(name);
        if (is_named(name, kSuffix)) names.push_back(std::move(name));
    }
    if (error) return unusable(error.value(), "read", path_);
    return names;
}

void LocalDirectory::remove_if_abandoned(const std::string& draft) const {
    struct stat status{};
    if (fstatat(directory_.get(), draft.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        std::time(nullptr) - status.st_mtime > kAbandonedAfterSeconds) {
        remove(draft);
    }
}

bool LocalDirectory::leads_to(const std::string& name, const Descriptor& file) const {
    struct stat named{};
    struct stat opened{};
    return fstatat(directory_.get(), name.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstat(file.get(), &opened) == 0 && named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

Result<Descriptor> LocalDirectory::open_file(const std::string& name) const {
    Descriptor file(openat(directory_.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file && errno != ENOENT && errno != ELOOP) return unusable(errno, "read " + name + " in", path_);
    struct stat status{};
    if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
        return fail(Code::missing, "{} is not a file", name);
    }
    return file;
}

void LocalDirectory::remove(const std::string& name) const {
    unlinkat(directory_.get(), name.c_str(), 0);
}

FileState state_of(const Descriptor& file) {
    // Asking, unlike trying to lock, cannot be mistaken for the owner by a third sheep. An error proves
    // nothing.
    struct flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET};
    if (fcntl(file.get(), F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK) return FileState::held;
    struct stat status{};
    if (fstat(file.get(), &status) != 0) return FileState::held;
    return status.st_size == 0 ? FileState::retired : FileState::released;
}

void retire(Descriptor file) {
    // A file that cannot be marked must stay locked until the process ends.
    if (ftruncate(file.get(), 0) != 0) {
        static std::vector<Descriptor> unmarked;
        unmarked.push_back(std::move(file));
    }
}

std::string contents_of(const Descriptor& file) {
    std::string contents(kMaxAnnouncementBytes, '\0');
    contents.resize(std::max<ssize_t>(pread(file.get(), contents.data(), contents.size(), 0), 0));
    return contents;
}

}  // namespace sheepfold::group

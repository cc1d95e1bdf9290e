#include "host/store_directory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <thread>

#include "host/spare_space.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/uring_file.h"

namespace sheepfold::host {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHeading = "Sheepfold store, layout ";
constexpr std::string_view kLayout = "1";
// Of one length, so that going from one to the other rewrites a single sector in place.
constexpr std::string_view kCreating = "creating";
constexpr std::string_view kComplete = "complete";
static_assert(kCreating.size() == kComplete.size());
constexpr std::size_t kMaxMarkerBytes = 128;

constexpr std::array kParts{entry::kEpochs, entry::kIndex, entry::kJournal, entry::kData, entry::kChecksums};

/// A sheep that was killed or is leaving may need a moment to let go.
constexpr Duration kLockPatience = 1s;

std::string marker_text(std::string_view stage) {
    return fmt::format("{}{}\n{}\n", kHeading, kLayout, stage);
}

}  // namespace

Result<> create_durably(const fs::path& path, mode_t mode) {
    std::error_code ignored;
    if (fs::exists(path, ignored)) return {};
    if (auto parent = create_durably(path.parent_path(), ACCESSPERMS); !parent) return parent;
    const std::string action = "cannot create " + quoted_text(path.native());
    if (mkdir(path.c_str(), mode) != 0 && errno != EEXIST) return fail_errno(errno, action);
    return sync_directory(path.parent_path());
}

StoreDirectory::StoreDirectory(fs::path path, std::optional<fs::path> pid_file)
    : path_(std::move(path)), name_(quoted_text(path_.native())), pid_file_(std::move(pid_file)) {}

Result<> StoreDirectory::examine() {
    struct stat status{};
    if (stat(path_.c_str(), &status) != 0) {
        const int error = errno;
        return error == ENOENT ? Result<>() : fail_errno(error, "cannot use " + name_);
    }
    if (!S_ISDIR(status.st_mode)) return fail(Code::invalid, "{} is not a directory", name_);
    if (faccessat(AT_FDCWD, path_.c_str(), R_OK | W_OK | X_OK, AT_EACCESS) != 0) {
        const int error = errno;
        return fail_errno(error, "cannot write to " + name_);
    }

    // A sheep writes its marker before all else, so what it is creating meanwhile is not taken for foreign.
    const auto stranger = find_stranger();
    if (!stranger) return pass_on(stranger);
    if (auto locked = lock_marker(false); !locked) return locked;
    if (auto known = marker_ ? read_marker() : Result<>(); !known) return known;
    if (const auto& found = *stranger; found && stage_ == Stage::blank) {
        return fail(
            Code::invalid,
            "{} is not empty and is not a Sheepfold store: it holds {}. Name a new or empty directory", name_,
            quoted_text(*found));
    }
    return complete() ? check_parts() : Result<>();
}

Result<> StoreDirectory::claim() {
    if (auto created = create_durably(path_, S_IRWXU); !created) return created;
    if (auto usable = examine(); !usable) return usable;
    if (stage_ == Stage::blank) {
        if (auto begun = begin_store(); !begun) return begun;
    }
    // For the log and the pid file.
    make_way_for(path_, 0);
    if (complete()) return check_parts();
    // Nothing is stored before the store is complete, so what a crash left of its parts can go.
    for (const std::string_view part : kParts) {
        std::error_code error;
        fs::remove_all(path_ / part, error);
        if (error) return fail_errno(error.value(), "cannot clear the unfinished store in " + name_);
    }
    return {};
}

Result<> StoreDirectory::begin_store() {
    if (chmod(path_.c_str(), S_IRWXU) != 0) {
        const int error = errno;
        return fail_errno(error, fmt::format("cannot make {} private, which takes its owner", name_));
    }
    if (auto locked = lock_marker(true); !locked) return locked;
    // Another sheep may have come and gone before the lock was ours.
    if (auto known = read_marker(); !known || stage_ != Stage::blank) return known;
    if (auto written = write_marker(Stage::creating); !written) return written;
    return sync_directory(path_);
}

Result<> StoreDirectory::mark_complete() {
    if (auto synced = sync_directory(path_); !synced) return synced;
    return write_marker(Stage::complete);
}

bool StoreDirectory::holds(const fs::path& file) const {
    std::error_code error;
    const fs::path real = fs::weakly_canonical(path_ / file.filename(), error);
    return !error && real == fs::weakly_canonical(file, error);
}

Result<std::uint64_t> StoreDirectory::file_system_bytes() const {
    std::error_code error;
    const fs::space_info space = fs::space(path_, error);
    if (error) return fail_errno(error.value(), "cannot measure the file system of " + name_);
    return space.capacity;
}

Result<std::optional<std::string>> StoreDirectory::find_stranger() const {
    std::error_code error;
    for (fs::directory_iterator item(path_, error); !error && item != end(item); item.increment(error)) {
        std::string name = item->path().filename();
        const bool is_pid_file = pid_file_ && pid_file_->filename() == name && holds(*pid_file_);
        if (name != entry::kMarker && name != "lost+found" && !is_pid_file) return name;
    }
    if (error) return fail_errno(error.value(), "cannot list " + name_);
    return std::nullopt;
}

// An fcntl lock names its holder, and ends with the process even while its io_uring lingers.
Result<> StoreDirectory::lock_marker(bool create) {
    if (marker_) return {};
    const fs::path path = path_ / entry::kMarker;
    const std::string action = "cannot lock " + quoted_text(path.native());
    Descriptor marker(::open(path.c_str(), O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), S_IRUSR | S_IWUSR));
    if (!marker) return errno == ENOENT && !create ? Result<>() : fail_errno(errno, action);

    const auto deadline = std::chrono::steady_clock::now() + kLockPatience;
    while (true) {
        struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
        if (fcntl(marker.get(), F_SETLK, &lock) == 0) break;
        if ((errno != EAGAIN && errno != EACCES) || fcntl(marker.get(), F_GETLK, &lock) != 0) {
            return fail_errno(errno, action);
        }
        if (lock.l_type != F_UNLCK && std::chrono::steady_clock::now() >= deadline) {
            return fail(Code::exists,
                        "{} is in use by another sheep ({}); stop it, or name another directory", name_,
                        lock.l_pid > 0 ? fmt::format("pid {}", lock.l_pid) : "in another container");
        }
        std::this_thread::sleep_for(5ms);
    }
    marker_ = std::move(marker);
    return {};
}

Result<> StoreDirectory::read_marker() {
    const std::string name = quoted_text((path_ / entry::kMarker).native());
    std::string text(kMaxMarkerBytes, '\0');
    const ssize_t size = pread(marker_.get(), text.data(), text.size(), 0);
    if (const int error = errno; size < 0) return fail_errno(error, "cannot read " + name);
    text.resize(size);

    // A crash during the first write leaves the marker empty, or full of zeros.
    if (text.find_first_not_of('\0') == std::string::npos) {
        stage_ = Stage::blank;
    } else if (text == marker_text(kCreating)) {
        stage_ = Stage::creating;
    } else if (text == marker_text(kComplete)) {
        stage_ = Stage::complete;
    } else {
        const std::string line = text.substr(0, text.find('\n'));
        if (line.starts_with(kHeading) && line.substr(kHeading.size()) != kLayout) {
            return fail(
                Code::invalid,
                "the store in {} has layout version {}, and this sheep knows only version {}; run the "
                "release that made it",
                name_, quoted_text(line.substr(kHeading.size())), kLayout);
        }
        return fail(Code::corrupt, "{} is damaged: it reads {}", name, quoted_text(text));
    }
    return {};
}

Result<> StoreDirectory::write_marker(Stage stage) {
    const std::string text = marker_text(stage == Stage::complete ? kComplete : kCreating);
    const std::string action = "cannot write " + quoted_text((path_ / entry::kMarker).native());
    errno = ENOSPC;  // A short write sets none.
    if (pwrite(marker_.get(), text.data(), text.size(), 0) != std::ssize(text) || fsync(marker_.get()) != 0) {
        return fail_errno(errno, action);
    }
    stage_ = stage;
    return {};
}

Result<> StoreDirectory::check_parts() const {
    for (const std::string_view part : kParts) {
        std::error_code error;
        // Whether it needs checksums depends on the version of its index.
        if (part == entry::kChecksums || fs::exists(path_ / part, error)) continue;
        if (error) return fail_errno(error.value(), "cannot examine the store in " + name_);
        return fail(
            Code::corrupt,
            "the store in {} has lost its {}. Put that back, or start on an empty directory to join as a "
            "new node",
            name_, quoted_text(part));
    }
    return {};
}

}  // namespace sheepfold::host

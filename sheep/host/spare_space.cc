#include "host/spare_space.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "host/store_directory.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::host {
namespace {

/// A quarter of what a store's capacity sets aside for the index.
constexpr std::uint64_t kSpareShare = 512;
constexpr std::uint64_t kMostSpareBytes = 64 * kMiB;
/// A table may flush its write buffer at any write. Too little for the store to take it for room.
constexpr std::uint64_t kFlushBytes = 6 * kMiB;
constexpr std::uint64_t kPlentyBytes = 16 * kMiB;

Descriptor open_spare(const std::filesystem::path& directory, int flags) {
    const std::filesystem::path path = directory / entry::kSpare;
    return Descriptor(::open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC | flags, S_IRUSR | S_IWUSR));
}

}  // namespace

void keep_spare_space(const std::filesystem::path& directory, std::uint64_t capacity) {
    const std::uint64_t bytes = std::min(capacity / kSpareShare, kMostSpareBytes) / kBlockBytes * kBlockBytes;
    const Descriptor file = open_spare(directory, O_CREAT);
    if (file && ftruncate(file.get(), static_cast<off_t>(bytes)) == 0) make_way_for(directory, 0);
}

void make_way_for(const std::filesystem::path& directory, std::uint64_t bytes) {
    const Descriptor file = open_spare(directory, 0);
    struct stat status{};
    struct statvfs space{};
    if (!file || fstat(file.get(), &status) != 0 || fstatvfs(file.get(), &space) != 0) return;
    const auto length = static_cast<std::uint64_t>(status.st_size);
    const std::uint64_t held = std::min(length, static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE);
    const std::uint64_t available = space.f_bavail * space.f_frsize;
    // Once in the log, and once more when that is flushed.
    const std::uint64_t needed = kFlushBytes + 2 * bytes;

    if (available < needed && held > 0) {
        const std::uint64_t kept = (held - std::min(held, needed - available)) / kBlockBytes * kBlockBytes;
        fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(kept),
                  static_cast<off_t>(length - kept));
        // A file system with a journal hands out freed blocks only after a commit.
        fsync(file.get());
    } else if (held < length && available >= needed + kPlentyBytes + length - held) {
        fallocate(file.get(), 0, 0, status.st_size);
    }
}

}  // namespace sheepfold::host

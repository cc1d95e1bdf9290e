#include "sheepfold/io/uring_file.h"

#include <fcntl.h>
#include <liburing.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>

#include "gather.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold {
namespace {

constexpr Duration kLockPatience = 10s;
constexpr Duration kPauseBeforeRetry = 1ms;

/// The kernel was interrupted or short of something, which says nothing about the disk.
constexpr bool asks_for_retry(int result) {
    return result == -EAGAIN || result == -EINTR;
}

class UringFile final : public File {
public:
    UringFile(EventLoop& loop, Descriptor file, std::string name, std::uint64_t size, bool leaves_headroom)
        : loop_(loop),
          file_(std::move(file)),
          name_(std::move(name)),
          size_(size),
          leaves_headroom_(leaves_headroom) {}

    Task<Result<>> read(std::uint64_t offset, MutableBytes into) override {
        while (!into.empty()) {
            EventLoop::Operation read(loop_);
            io_uring_prep_read(read.entry(), file_.get(), into.data(), static_cast<unsigned>(into.size()),
                               offset);
            co_await read.finished();
            if (asks_for_retry(read.result())) {
                co_await sleep_for(kPauseBeforeRetry);
                continue;
            }
            if (read.result() < 0) co_return fail_errno(-read.result(), "cannot read " + name_);
            if (read.result() == 0) co_return fail(Code::corrupt, "{} ends early, at byte {}", name_, offset);
            const auto done = static_cast<std::size_t>(read.result());
            offset += done;
            into = into.subspan(done);
        }
        co_return {};
    }

    Task<Result<>> write(std::uint64_t offset, std::span<const Bytes> pieces,
                         Durability durability) override {
        for (Gather rest(pieces); !rest.done();) {
            EventLoop::Operation write(loop_);
            io_uring_prep_writev2(write.entry(), file_.get(), rest.vectors(), rest.count(), offset,
                                  durability == Durability::on_return ? RWF_DSYNC : 0);
            co_await write.finished();
            if (asks_for_retry(write.result())) {
                co_await sleep_for(kPauseBeforeRetry);
                continue;
            }
            if (write.result() <= 0) {
                co_return fail_errno(write.result() == 0 ? EIO : -write.result(), "cannot write " + name_);
            }
            const auto done = static_cast<std::size_t>(write.result());
            offset += done;
            rest.advance(done);
        }
        co_return {};
    }

    Task<Result<>> sync() override {
        const auto prepare = [this](io_uring_sqe* entry) {
            io_uring_prep_fsync(entry, file_.get(), IORING_FSYNC_DATASYNC);
        };
        const int result = co_await perform(prepare);
        // Not Code::full even for ENOSPC: what reached the disk is unknown.
        if (result < 0)
            co_return fail(Code::failed, "{}", fail_errno(-result, "cannot sync " + name_).error().message);
        co_return {};
    }

    Task<Result<>> grow(std::uint64_t size) override {
        if (size <= size_) co_return {};
        auto reserved = co_await reserve(size_, size - size_, Durability::on_return);
        if (reserved) size_ = size;
        co_return reserved;
    }

    Task<Result<>> release(std::uint64_t offset, std::uint64_t length) override {
        const int result = co_await allocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
        if (result < 0) co_return fail_errno(-result, "cannot punch a hole into " + name_);
        co_return {};
    }

    Task<Result<>> reserve(std::uint64_t offset, std::uint64_t length, Durability durability) override {
        const std::uint64_t most_taken =
            std::min(reserved_bytes() + length, std::max(size_, offset + length));
        int result = -ENOSPC;
        if (!leaves_headroom_ || most_taken <= size_limit()) result = co_await allocate(0, offset, length);
        if (result < 0) co_return fail_errno(-result, "cannot reserve space for " + name_);
        if (durability == Durability::at_next_sync) co_return {};
        co_return co_await sync();
    }

    [[nodiscard]] bool has_holes() const override { return reserved_bytes() < size_; }

    [[nodiscard]] std::uint64_t size() const override { return size_; }

    [[nodiscard]] std::uint64_t size_limit() const override {
        struct statvfs space{};
        if (fstatvfs(file_.get(), &space) != 0) return size_;
        // The tables need space too, and a sheep that cannot write to them can neither go on nor start.
        const std::uint64_t headroom =
            std::clamp<std::uint64_t>(space.f_blocks * space.f_frsize / 50, 32 * kMiB, kGiB);
        const std::uint64_t available = space.f_bavail * space.f_frsize;
        // Even an overwrite takes space: in the index, and in full where blocks are shared or copied on
        // write.
        if (available < headroom / 4) return 0;
        return reserved_bytes() + available - std::min(available, headroom);
    }

private:
    [[nodiscard]] std::uint64_t reserved_bytes() const {
        struct stat status{};
        if (fstat(file_.get(), &status) != 0) return size_;
        return std::min(size_, static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE);
    }

    Task<int> allocate(int mode, std::uint64_t offset, std::uint64_t length) {
        const auto prepare = [&](io_uring_sqe* entry) {
            io_uring_prep_fallocate(entry, file_.get(), mode, static_cast<off_t>(offset),
                                    static_cast<off_t>(length));
        };
        co_return co_await perform(prepare);
    }

    template <typename Prepare>
    Task<int> perform(const Prepare& prepare) {
        while (true) {
            EventLoop::Operation operation(loop_);
            prepare(operation.entry());
            co_await operation.finished();
            if (!asks_for_retry(operation.result())) co_return operation.result();
            co_await sleep_for(kPauseBeforeRetry);
        }
    }

    EventLoop& loop_;
    Descriptor file_;
    std::string name_;
    std::uint64_t size_;
    bool leaves_headroom_;
};

}  // namespace

Task<Result<std::unique_ptr<File>>> open_file(EventLoop& loop, std::filesystem::path path, Caching caching) {
    const std::string name = quoted_text(path.native());
    Descriptor file(::open(path.c_str(),
                           O_RDWR | O_CREAT | O_CLOEXEC | (caching == Caching::none ? O_DIRECT : 0),
                           S_IRUSR | S_IWUSR));
    if (!file && errno == EINVAL) {
        co_return fail(Code::failed, "the file system of {} has no direct I/O; use ext4 or XFS", name);
    }
    if (!file) co_return fail_errno(errno, "cannot open " + name);

    // Writes that a killed sheep left in flight keep its lock alive, so none of them lands after this.
    const Instant deadline = now() + kLockPatience;
    while (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || now() >= deadline) co_return fail_errno(errno, "cannot lock " + name);
        co_await sleep_for(5ms);
    }
    struct stat status{};
    if (fstat(file.get(), &status) != 0) co_return fail_errno(errno, "cannot examine " + name);
    posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);
    // A cached file is part of the index, for which the headroom is kept.
    co_return std::make_unique<UringFile>(loop, std::move(file), name, status.st_size,
                                          caching == Caching::none);
}

Result<> sync_directory(const std::filesystem::path& path) {
    const Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory || fsync(directory.get()) != 0) {
        const int error = errno;
        return fail_errno(error, "cannot sync " + quoted_text(path.native()));
    }
    return {};
}

}  // namespace sheepfold

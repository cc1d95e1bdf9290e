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
    UringFile(EventLoop& loop, Descriptor file, std::string name, std::uint64_t size)
        : loop_(loop), file_(std::move(file)), name_(std::move(name)), size_(size) {}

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
        auto reserved = co_await reserve(size_, size);
        if (reserved) size_ = size;
        co_return reserved;
    }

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

    /// A copy made by cp, tar or rsync has holes where space was reserved. Those that do not fit stay, and
    /// `size_limit` allows for them.
    Task<Result<>> fill_holes() {
        if (reserved_bytes() == size_) co_return {};
        auto reserved = co_await reserve(0, size_);
        if (!reserved && reserved.error().code != Code::full) co_return reserved;
        co_return {};
    }

private:
    [[nodiscard]] std::uint64_t reserved_bytes() const {
        struct stat status{};
        if (fstat(file_.get(), &status) != 0) return size_;
        return std::min(size_, static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE);
    }

    Task<Result<>> reserve(std::uint64_t from, std::uint64_t to) {
        const auto prepare = [&](io_uring_sqe* entry) {
            io_uring_prep_fallocate(entry, file_.get(), 0, static_cast<off_t>(from),
                                    static_cast<off_t>(to - from));
        };
        int result = -ENOSPC;
        if (to <= size_limit()) result = co_await perform(prepare);
        if (result < 0) co_return fail_errno(-result, "cannot reserve space for " + name_);
        co_return co_await sync();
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
};

}  // namespace

Task<Result<std::unique_ptr<File>>> open_direct_file(EventLoop& loop, std::filesystem::path path) {
    const std::string name = quoted_text(path.native());
    Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_DIRECT | O_CLOEXEC, S_IRUSR | S_IWUSR));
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
    auto opened = std::make_unique<UringFile>(loop, std::move(file), name, status.st_size);
    if (auto filled = co_await opened->fill_holes(); !filled) co_return pass_on(filled);
    co_return std::move(opened);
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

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
        EventLoop::Operation sync(loop_);
        io_uring_prep_fsync(sync.entry(), file_.get(), IORING_FSYNC_DATASYNC);
        co_await sync.finished();
        // Not Code::full even for ENOSPC: what reached the disk is unknown.
        if (sync.result() < 0) {
            co_return fail(Code::failed, "{}",
                           fail_errno(-sync.result(), "cannot sync " + name_).error().message);
        }
        co_return {};
    }

    Task<Result<>> grow(std::uint64_t size) override {
        if (size <= size_) co_return {};
        // The tables need space too, and a sheep that cannot write to them can neither go on nor start.
        struct statvfs space{};
        if (fstatvfs(file_.get(), &space) != 0) co_return fail_errno(errno, "cannot examine " + name_);
        const std::uint64_t headroom =
            std::clamp<std::uint64_t>(space.f_blocks * space.f_frsize / 50, 32 * kMiB, kGiB);
        if (space.f_bavail * space.f_frsize < size - size_ + headroom) {
            co_return fail_errno(ENOSPC, "cannot reserve space for " + name_);
        }
        EventLoop::Operation allocate(loop_);
        io_uring_prep_fallocate(allocate.entry(), file_.get(), 0, static_cast<off_t>(size_),
                                static_cast<off_t>(size - size_));
        co_await allocate.finished();
        if (allocate.result() < 0)
            co_return fail_errno(-allocate.result(), "cannot reserve space for " + name_);
        auto synced = co_await sync();
        if (synced) size_ = size;
        co_return synced;
    }

    [[nodiscard]] std::uint64_t size() const override { return size_; }

private:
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
    co_return std::make_unique<UringFile>(loop, std::move(file), name, status.st_size);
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

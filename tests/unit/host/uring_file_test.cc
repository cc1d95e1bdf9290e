#include "sheepfold/io/uring_file.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include "sheepfold/base/codec.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold {
namespace {

class DirectFile : public testing::Test {
protected:
    ~DirectFile() override { std::filesystem::remove(path); }

    Task<> opening() { file = (co_await open_file(*loop, path, Caching::none)).value(); }

    /// In the build folder, since /tmp may lack direct I/O.
    std::filesystem::path path = std::filesystem::absolute(fmt::format("direct-file-{}", getpid()));
    std::unique_ptr<EventLoop> loop = EventLoop::create().value();
    std::unique_ptr<File> file;
};

Task<> read_while_writing(File& file, MutableBytes into, Bytes from) {
    std::vector<Task<Result<>>> both;
    both.push_back(file.read(0, into));
    both.push_back(file.write(0, std::span(&from, 1), Durability::at_next_sync));
    for (auto& task : both) task.start();
    for (auto& task : both) {
        const Result<> done = co_await task;
        EXPECT_TRUE(done) << done.error().message;
    }
}

TEST_F(DirectFile, GoesOnAfterShortTransfersAndWhenToldToTryAgain) {
    const int number = Descriptor(::open("/dev/null", O_RDONLY | O_CLOEXEC)).get();
    loop->run(opening());
    ASSERT_TRUE(std::filesystem::equivalent(fmt::format("/proc/self/fd/{}", number), path));
    // A named pipe takes the file's place. It moves 64 KiB at a time, and gives EAGAIN if empty or full.
    std::filesystem::remove(path);
    ASSERT_EQ(mkfifo(path.c_str(), S_IRWXU), 0);
    ASSERT_EQ(dup2(Descriptor(::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC)).get(), number), number);

    std::string sent;
    while (sent.size() < kMiB) sent += std::to_string(sent.size());
    std::string received(sent.size(), '\0');
    loop->run(read_while_writing(*file, as_writable_bytes(received), as_bytes(sent)));
    EXPECT_TRUE(received == sent);
}

Task<> expect_success(Task<Result<>> call) {
    const Result<> done = co_await call;
    EXPECT_TRUE(done) << done.error().message;
}

TEST_F(DirectFile, ReservesTheSpaceThatASparseCopyLeftOutAndGivesItBack) {
    ASSERT_EQ(
        ftruncate(Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRWXU)).get(), 8 * kMiB),
        0);
    loop->run(opening());
    EXPECT_TRUE(file->has_holes());
    loop->run(expect_success(file->reserve(0, 8 * kMiB, Durability::on_return)));
    EXPECT_FALSE(file->has_holes());
    struct stat status{};
    ASSERT_EQ(stat(path.c_str(), &status), 0);
    EXPECT_GE(static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE, 8 * kMiB);
    loop->run(expect_success(file->release(7 * kMiB, kMiB)));
    EXPECT_TRUE(file->has_holes());
    EXPECT_EQ(file->size(), 8 * kMiB);
}

}  // namespace
}  // namespace sheepfold

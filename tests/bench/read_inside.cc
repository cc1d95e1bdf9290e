// Runs a sheep of one node, and prints how many small reads a second its data threads do for clients within
// the process: read_inside THREADS SECONDS direct|cached PORT GROUP DIRECTORY DISK... The clients read the
// VDIs that are there.
#include <fcntl.h>
#include <liburing.h>

#include <cstdlib>

#include "control/group/drivers.h"
#include "host/disk_folders.h"
#include "host/store.h"
#include "node/node.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/io/uring_network.h"

namespace sheepfold {
namespace {

constexpr unsigned kReadsInFlight = 256;
constexpr Duration kWarmUp = 1s;

/// Reads its data through the page cache, which unlike one device keeps up with any number of cores.
class CachedFiles final : public disks::DiskFiles, File {
public:
    CachedFiles(std::unique_ptr<DiskFiles> real, const std::string& path)
        : real_(std::move(real)), cached_(open((path + "/data").c_str(), O_RDONLY | O_CLOEXEC)) {}

    KeyValue& index() override { return real_->index(); }
    File& journal() override { return real_->journal(); }
    File& data() override { return *this; }
    File& checksums() override { return real_->checksums(); }
    Task<> close() override { return real_->close(); }

private:
    Task<Result<>> read(std::uint64_t offset, MutableBytes into) override {
        EventLoop::Operation read(EventLoop::current());
        io_uring_prep_read(read.entry(), cached_.get(), into.data(), static_cast<unsigned>(into.size()),
                           offset);
        co_await read.finished();
        INVARIANT(read.result() == std::ssize(into));
        co_return {};
    }
    Task<Result<>> write(std::uint64_t offset, std::span<const Bytes> pieces,
                         Durability durability) override {
        return real_->data().write(offset, pieces, durability);
    }
    Task<Result<>> sync() override { return real_->data().sync(); }
    Task<Result<>> grow(std::uint64_t size) override { return real_->data().grow(size); }
    Task<Result<>> release(std::uint64_t offset, std::uint64_t length) override {
        return real_->data().release(offset, length);
    }
    Task<Result<>> reserve(std::uint64_t offset, std::uint64_t length, Durability durability) override {
        return real_->data().reserve(offset, length, durability);
    }
    [[nodiscard]] bool has_holes() const override { return real_->data().has_holes(); }
    [[nodiscard]] std::uint64_t size() const override { return real_->data().size(); }
    [[nodiscard]] std::uint64_t size_limit() const override { return real_->data().size_limit(); }

    std::unique_ptr<DiskFiles> real_;
    Descriptor cached_;
};

struct BenchFolders final : host::DiskFolders {
    using DiskFolders::DiskFolders;

    Task<Result<std::unique_ptr<disks::DiskFiles>>> open(std::string path, std::uint64_t capacity,
                                                         bool is_new) override {
        auto files = co_await DiskFolders::open(path, capacity, is_new);
        if (!files || !cached) co_return files;
        co_return std::make_unique<CachedFiles>(std::move(*files), path);
    }

    bool cached = false;
};

Task<Result<std::uint64_t>> read_until(volume::Volume& volume, std::uint64_t dice, Instant from,
                                       Instant end) {
    std::uint64_t reads = 0;
    for (Instant time = now(); time < end; time = now()) {
        dice = mix(dice + 1);
        const auto data =
            co_await volume.read(dice % (volume.size() / kBlockBytes) * kBlockBytes, kBlockBytes);
        if (!data) co_return pass_on(data);
        reads += time >= from ? 1 : 0;
    }
    co_return reads;
}

Task<std::uint64_t> read_volume(volume::Volumes& volumes, volume::VolumeInfo info, unsigned depth,
                                Instant from, Instant end) {
    co_return co_await run_on(*info.thread, [&]() -> Task<std::uint64_t> {
        const auto volume = volumes.open(info);
        std::vector<Task<Result<std::uint64_t>>> clients;
        clients.reserve(depth);
        for (unsigned client = 0; client < depth; ++client)
            clients.push_back(read_until(*volume, mix(client) + info.id.value, from, end));
        std::uint64_t reads = 0;
        for (const auto& some : co_await when_all(std::move(clients))) reads += some.value();
        co_return reads;
    });
}

Task<> measure(Node& node, Duration time) {
    const auto names = (co_await node.volumes().names("")).value();
    const Instant from = now() + kWarmUp;
    std::vector<Task<std::uint64_t>> loads;
    for (const std::string& name : names) {
        const volume::VolumeInfo info = (co_await node.volumes().find(name, "")).value();
        loads.push_back(read_volume(node.volumes(), info,
                                    kReadsInFlight / static_cast<unsigned>(names.size()), from, from + time));
    }
    std::uint64_t reads = 0;
    for (const std::uint64_t some : co_await when_all(std::move(loads))) reads += some;
    fmt::print("{}\n", reads / (time / 1s));
}

Task<> run(EventLoop& loop, std::vector<std::string> words) {
    NodeConfig config{.address = Address::loopback(static_cast<std::uint16_t>(std::stoul(words.at(3)))),
                      .directory = words.at(5),
                      .capacity = kGiB,
                      .threads = static_cast<unsigned>(std::stoul(words.at(0)))};
    for (const std::string& path : std::span(words).subspan(6)) config.disks.push_back({.path = path});
    host::StoreDirectory directory(config.directory);
    INVARIANT(directory.claim().has_value());
    const auto epochs = (co_await host::open_store(loop, directory)).value();
    UringNetwork network(loop);
    const auto listener = (co_await network.listen(config.address)).value();
    SystemRandom random;
    const auto group = group::make_group(loop, group::parse_choice(words.at(4)).value());
    BenchFolders folders(config.directory);
    folders.cached = words.at(2) == "cached";
    const auto start_thread = []() -> Result<Thread*> { return EventLoop::start_thread("data").value(); };
    const auto node = make_node({network, *listener, random, *group, *epochs, folders, start_thread}, config);
    const Result<> started = co_await node->start();
    INVARIANT(started.has_value());
    co_await measure(*node, std::chrono::seconds(std::stoul(words.at(1))));
    std::fflush(stdout);
    std::_Exit(EXIT_SUCCESS);
}

}  // namespace
}  // namespace sheepfold

int main(int count, char** arguments) {
    const auto loop = sheepfold::EventLoop::create().value();
    loop->run(sheepfold::run(*loop, {arguments + 1, arguments + count}));
}

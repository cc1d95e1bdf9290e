// Runs a sheep of one node, and prints how many small reads a second its data threads do for clients within
// the process: read_inside THREADS SECONDS PORT GROUP DIRECTORY DISK... The clients read the VDIs that are
// there.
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
    const auto names = (co_await node.volumes().names()).value();
    const Instant from = now() + kWarmUp;
    std::vector<Task<std::uint64_t>> loads;
    for (const std::string& name : names) {
        const volume::VolumeInfo info = (co_await node.volumes().find(name)).value();
        loads.push_back(read_volume(node.volumes(), info,
                                    kReadsInFlight / static_cast<unsigned>(names.size()), from, from + time));
    }
    std::uint64_t reads = 0;
    for (const std::uint64_t some : co_await when_all(std::move(loads))) reads += some;
    fmt::print("{}\n", reads / (time / 1s));
}

Task<> run(EventLoop& loop, std::vector<std::string> words) {
    NodeConfig config{.address = Address::loopback(static_cast<std::uint16_t>(std::stoul(words.at(2)))),
                      .directory = words.at(4),
                      .capacity = kGiB,
                      .threads = static_cast<unsigned>(std::stoul(words.at(0)))};
    for (const std::string& path : std::span(words).subspan(5)) config.disks.push_back({.path = path});
    host::StoreDirectory directory(config.directory);
    INVARIANT(directory.claim().has_value());
    const auto epochs = (co_await host::open_store(loop, directory)).value();
    UringNetwork network(loop);
    const auto listener = (co_await network.listen(config.address)).value();
    SystemRandom random;
    const auto group = group::make_group(loop, group::parse_choice(words.at(3)).value());
    host::DiskFolders folders(config.directory);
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

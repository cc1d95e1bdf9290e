// A host sends anything on its admin queue and an I/O queue, from the start or once they are connected, as
// raw bytes or as commands with proper framing. Then it hangs up.
#include "frontend/nvme/server.h"
#include "fuzzer.h"
#include "sheepfold/io/nvme_names.h"
#include "unit/nbd/fakes.h"

namespace sheepfold::fuzz {
namespace {

using nvme::Structure;

constexpr VdiId kDisk{1};

struct FakeFabric final : nvme::Fabric, Random {
    Task<Result<Place>> place() override { co_return Place(); }
    [[nodiscard]] Result<nvme::Host> host(const std::string& nqn) const override {
        return nvme::Host{.nqn = nqn, .key = key};
    }
    [[nodiscard]] bool still_admits(const nvme::Host& /*host*/) const override { return true; }
    Task<std::vector<VdiId>> vdis_for(nvme::Host /*host*/, std::size_t /*most*/) override {
        co_return std::vector(3, kDisk);
    }
    [[nodiscard]] std::vector<Address> portals_for(const nvme::Host& /*host*/) const override {
        return {Address::loopback(1), Address()};
    }
    [[nodiscard]] Standing standing(VdiId /*vdi*/) const override { return {}; }
    [[nodiscard]] bool serves() const override { return true; }
    Condition& changed() override { return condition; }
    std::uint64_t next() override { return 1; }

    std::optional<Key> key;
    Condition condition;
};

std::string capsule(std::string_view entry, std::string_view data = {}) {
    Structure pdu(72 + data.size());
    pdu.set(0, 1, 4).set(2, 1, 72).set(3, 1, 72).set(4, 4, pdu.view().size());
    return pdu.set_bytes(8, entry.substr(0, 64)).set_bytes(72, data).take();
}

std::string connecting(std::uint16_t queue, bool discovers) {
    Structure entry(64);
    entry.set(0, 1, 0x7f).set(4, 1, 1).set(32, 4, 1024).set(39, 1, 1).set(42, 2, queue).set(44, 2, 31);
    Structure data(1024);
    data.set(16, 2, 2).set_bytes(256,
                                 discovers ? std::string(nvme::kDiscoveryNqn) : subsystem_nqn({}, kDisk));
    return capsule(entry.view(), data.view());
}

/// Mostly well formed, or hardly any would get past the first checks.
std::string any_command(Decoder& input) {
    const auto plan = input.get<std::uint8_t>();
    const std::string_view data = (plan & 1U) != 0 ? take_piece(input) : "";
    Structure entry(64);
    entry.set(0, 1, (plan & 2U) != 0 ? 0x7f : input.get<std::uint8_t>() % 32)
        .set(2, 2, input.get<std::uint8_t>());
    entry.set(4, 4, (plan & 4U) != 0 ? input.get<std::uint8_t>() % 8 : 1).set(39, 1, data.empty() ? 0x5a : 1);
    const std::size_t length = data.empty() ? std::size_t{512} << input.get<std::uint8_t>() % 4 : data.size();
    entry.set(32, 4, length);
    for (std::size_t i = 40; i < 52; ++i) entry.set(i, 1, input.get<std::uint8_t>());
    if ((plan & 8U) != 0) entry.set(43, 1, 0xe9).set(44, 4, length);
    if ((plan & 16U) != 0) entry.set(42, 2, length / 4 - 1).set(44, 2, 0);
    if ((plan & 32U) != 0) entry.set(41, 7, 0).set(48, 2, length / 512 - 1);
    return capsule(entry.view(), data);
}

}  // namespace

void try_input(Decoder input) {
    nbd::fake::ManualClock clock;
    Scheduler scheduler(clock, &clock);
    const Scheduler::Scope scope(scheduler);
    const auto plan = input.get<std::uint8_t>();
    nbd::fake::Disks disks;
    nbd::fake::Disk& disk = disks.by_name["@1"];
    disk.size = 256 * kKiB;
    disk.stalled_from = 64 * kKiB;
    FakeFabric fabric;
    if ((plan & 3U) == 3) fabric.key = Key::from_hex(std::string(64, '1')).value();
    nbd::fake::Port port;
    nvme::Server server(disks, fabric, fabric);
    spawn(server.serve(port));

    const std::array wires{std::make_shared<nbd::fake::Wire>(), std::make_shared<nbd::fake::Wire>()};
    const auto send = [&](std::size_t queue, std::string_view bytes) {
        wires.at(queue)->to_server += bytes;
        wires.at(queue)->changed.notify_all();
        scheduler.run();
    };
    for (std::uint16_t queue = 0; queue < 2; ++queue) {
        port.knock(std::make_unique<nbd::fake::WireStream>(wires.at(queue)));
        if ((plan >> 2U & 7U) == queue) continue;
        send(queue, Structure(128).set(2, 1, 128).set(4, 4, 128).view());
        send(queue, connecting(queue, (plan >> 5U) == 0));
        if (queue == 0) send(0, capsule(Structure(64).set(0, 1, 0x7f).set(44, 4, 0x14).set(48, 4, 1).view()));
    }
    while (input.remaining() > 0) {
        const auto kind = input.get<std::uint8_t>();
        send(kind & 1U, (kind & 14U) == 0 ? std::string(take_piece(input)) : any_command(input));
    }
    for (const auto& wire : wires) {
        wire->client_gone = true;
        wire->changed.notify_all();
    }
    for (int turn = 0; turn < 2; ++turn, clock.time += 2s) scheduler.run();
    INVARIANT(server.connections() == 0 && disk.open_volumes == 0 && disks.budget.in_use() == 0);
    scheduler.destroy_tasks();
}

}  // namespace sheepfold::fuzz

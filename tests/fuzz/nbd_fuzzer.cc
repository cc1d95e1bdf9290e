// A client sends anything, from the start or after some of a proper handshake, and then hangs up.
#include "frontend/nbd/server.h"
#include "fuzzer.h"
#include "unit/nbd/fakes.h"

namespace sheepfold::fuzz {
namespace {

std::string option(std::uint32_t number, std::string_view payload) {
    return "IHAVEOPT" + encode_fields(number, static_cast<std::uint32_t>(payload.size())).append(payload);
}

std::string client_bytes(Decoder& input) {
    const auto plan = input.get<std::uint8_t>();
    const std::string name = encode_fields(1U) + 'a';
    std::string bytes;
    if ((plan & 1U) != 0) bytes += encode_fields(3U);
    if ((plan & 2U) != 0)
        bytes += option(8, "") + option(10, name + encode_fields(1U, 15U) + "base:allocation");
    for (unsigned count = plan >> 2U & 3U; count > 0; --count) {
        const unsigned number = input.get<std::uint8_t>() % 12;
        bytes += option(number, take_piece(input));
    }
    if ((plan & 16U) != 0) bytes += option(7, name + encode_fields(std::uint16_t{0}));
    return bytes.append(input.raw(input.remaining()));
}

}  // namespace

void try_input(Decoder input) {
    nbd::fake::ManualClock clock;
    Scheduler scheduler(clock, &clock);
    const Scheduler::Scope scope(scheduler);
    nbd::fake::Disks disks;
    nbd::fake::Disk& disk = disks.by_name["a"];
    disk.size = 256 * kKiB;
    disk.read_only = input.get<std::uint8_t>() == 1;
    disk.extents = {{.length = 1}};
    nbd::fake::Port port;
    net::Budget& budget = disks.budget;
    nbd::Server server(disks, budget);
    spawn(server.serve(port));

    const auto wire = std::make_shared<nbd::fake::Wire>();
    wire->to_server = client_bytes(input);
    port.knock(std::make_unique<nbd::fake::WireStream>(wire));
    scheduler.run();
    wire->client_gone = true;
    wire->changed.notify_all();
    scheduler.run();
    INVARIANT(server.connections() == 0 && disk.open_volumes == 0 && budget.in_use() == 0);
    scheduler.destroy_tasks();
}

}  // namespace sheepfold::fuzz

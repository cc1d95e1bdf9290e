#pragma once

#include <gtest/gtest.h>

#include "client.h"
#include "frontend/nbd/server.h"

namespace sheepfold::nbd::fake {

using Calls = std::vector<std::string>;

inline std::string naming(std::string_view name) {
    return sized(name) + encode_fields(std::uint16_t{0});
}

inline std::string querying(std::string_view name, const std::vector<std::string>& contexts) {
    std::string payload = sized(name) + encode_fields(static_cast<std::uint32_t>(contexts.size()));
    for (const std::string& context : contexts) payload += sized(context);
    return payload;
}

/// A server with one fake disk, and clients of it.
class Nbd : public testing::Test {
protected:
    Nbd() { spawn(server.serve(port)); }
    ~Nbd() override { scheduler.destroy_tasks(); }

    Client arrive() {
        Client client;
        port.knock(std::make_unique<WireStream>(client.wire));
        scheduler.run();
        return client;
    }

    Client greeted() {
        Client client = arrive();
        client.greet();
        return client;
    }

    /// With structured replies comes block status.
    Client connect(bool structured = true) {
        Client client = greeted();
        if (structured) {
            client.agree(structured_reply);
            client.agree(set_contexts, querying("disk", {"base:allocation"}));
        }
        client.agree(go, naming("disk"));
        return client;
    }

    void stall_from(std::uint64_t offset) {
        disk.stalled_from = offset;
        disk.changed.notify_all();
        scheduler.run();
    }

    void resume() { stall_from(UINT64_MAX); }

    void pass(Duration time) {
        clock.time += time;
        scheduler.run();
    }

    [[nodiscard]] bool all_released() const {
        return server.connections() == 0 && disk.open_volumes == 0 && budget.in_use() == 0;
    }

    ManualClock clock;
    Scheduler scheduler{clock, &clock};
    Scheduler::Scope scope{scheduler};
    Disks disks;
    Disk& disk = disks.by_name["disk"];
    Port port;
    net::Budget& budget = disks.budget;
    Server server{disks, budget};
};

}  // namespace sheepfold::nbd::fake

#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/budget.h"
#include "sheepfold/async/sync.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/io/network.h"
#include "volume/volume.h"

/// What surrounds the NBD server in its tests: time, sockets and volumes, all moved by hand.
namespace sheepfold::nbd::fake {

/// The one thread too, so nothing is ever posted.
struct ManualClock final : Clock, Thread {
    void post(Job /*job*/) override { INVARIANT(false); }
    [[nodiscard]] Instant now() const override { return time; }
    [[nodiscard]] WallTime wall_time() const override { return {}; }

    Instant time;
};

/// Both directions of a connection.
struct Wire {
    std::string to_server;
    std::size_t taken_by_server = 0;
    std::string to_client;
    /// The server's writes wait, as they do once a client stops reading.
    bool clogged = false;
    bool half_closed = false;
    bool client_gone = false;
    bool server_gone = false;
    Condition changed;

    [[nodiscard]] std::size_t unread() const { return to_server.size() - taken_by_server; }
};

class WireStream final : public Stream {
public:
    explicit WireStream(std::shared_ptr<Wire> wire) : wire_(std::move(wire)) {}
    ~WireStream() override { wire_->server_gone = true; }

    Task<Result<std::size_t>> read_some(MutableBytes into) override {
        while (wire_->unread() == 0 && !ended() && !wire_->half_closed) co_await wire_->changed.wait();
        if (wire_->server_gone || wire_->unread() == 0) co_return fail(Code::closed, "end of stream");
        const Bytes part =
            as_bytes(std::string_view(wire_->to_server).substr(wire_->taken_by_server, into.size()));
        copy_bytes(part, into);
        wire_->taken_by_server += part.size();
        co_return part.size();
    }

    Task<Result<>> write_all(std::span<const Bytes> pieces) override {
        while (wire_->clogged && !ended()) co_await wire_->changed.wait();
        if (ended()) co_return fail(Code::closed, "broken pipe");
        for (const Bytes piece : pieces) wire_->to_client.append(as_text(piece));
        co_return {};
    }

    Task<bool> await_end() override {
        while (!ended() && !wire_->half_closed) co_await wire_->changed.wait();
        co_return true;
    }

    void shut_down() override {
        wire_->server_gone = true;
        wire_->changed.notify_all();
    }

private:
    [[nodiscard]] bool ended() const { return wire_->client_gone || wire_->server_gone; }

    std::shared_ptr<Wire> wire_;
};

class Port final : public Listener {
public:
    void knock(Result<std::unique_ptr<Stream>> arrival) {
        arrivals_.push_back(std::move(arrival));
        knocked_.notify_all();
    }

    Task<Result<std::unique_ptr<Stream>>> accept() override {
        while (arrivals_.empty()) co_await knocked_.wait();
        auto arrival = std::move(arrivals_.front());
        arrivals_.pop_front();
        co_return arrival;
    }

    void shut_down() override { knock(fail(Code::closed, "no longer listening")); }

private:
    std::deque<Result<std::unique_ptr<Stream>>> arrivals_;
    Condition knocked_;
};

/// A VDI without contents: it notes the calls that it gets, and reads as 'r'.
struct Disk {
    std::uint64_t size = 8 * kGiB;
    bool read_only = false;
    std::vector<volume::Extent> extents;
    /// What every call ends with.
    std::optional<Error> failure;
    /// Calls at this offset and beyond wait, as they do while a cluster does not serve.
    std::uint64_t stalled_from = UINT64_MAX;
    Condition changed;

    /// Such as "read 512+3".
    std::vector<std::string> calls;
    std::string written;
    std::size_t waiting = 0;
    std::size_t open_volumes = 0;
    std::function<void()> revoke;
    std::optional<volume::Volume::Mark> unread_since;
};

class DiskVolume final : public volume::Volume {
public:
    explicit DiskVolume(Disk& disk) : disk_(disk) { ++disk_.open_volumes; }
    ~DiskVolume() override {
        --disk_.open_volumes;
        disk_.revoke = nullptr;
    }

    [[nodiscard]] std::uint64_t size() const override { return disk_.size; }
    [[nodiscard]] bool read_only() const override { return disk_.read_only; }

    Task<Result<Buffer>> read(std::uint64_t offset, std::uint64_t length) override {
        if (auto done = co_await call("read", offset, length); !done) co_return pass_on(done);
        co_return Buffer::copy_of(as_bytes(std::string(length, 'r')));
    }

    Task<Result<>> write(std::uint64_t offset, Buffer data) override {
        auto done = co_await call("write", offset, data.size());
        if (done) disk_.written.append(as_text(data.bytes()));
        co_return done;
    }

    Task<Result<>> zero(std::uint64_t offset, std::uint64_t length) override {
        return call("zero", offset, length);
    }

    Task<Result<std::vector<volume::Extent>>> extents(std::uint64_t offset, std::uint64_t length,
                                                      std::size_t /*most*/) override {
        if (auto done = co_await call("extents", offset, length); !done) co_return pass_on(done);
        co_return disk_.extents;
    }

    Task<Result<std::vector<volume::Extent>>> changes(VdiId /*snapshot*/, std::uint64_t offset,
                                                      std::uint64_t length, std::size_t most) override {
        return extents(offset, length, most);
    }

    [[nodiscard]] Mark mark() const override { return {.time = now()}; }
    void set_unread_since(std::optional<Mark> mark) override { disk_.unread_since = mark; }

    void close() override {
        closed_ = true;
        disk_.changed.notify_all();
    }

    void set_path(volume::Path /*path*/) override {}
    void on_resized(std::function<void()> /*tell*/) override {}

    void on_revoked(std::function<void()> hang_up) override {
        disk_.revoke = [this, hang_up = std::move(hang_up)] {
            close();
            hang_up();
        };
    }

private:
    Task<Result<>> call(const char* verb, std::uint64_t offset, std::uint64_t length) {
        disk_.calls.push_back(fmt::format("{} {}+{}", verb, offset, length));
        ++disk_.waiting;
        while (offset >= disk_.stalled_from && !closed_) co_await disk_.changed.wait();
        --disk_.waiting;
        if (closed_) co_return fail(Code::closed, "the volume is closed");
        if (disk_.failure) co_return std::unexpected(*disk_.failure);
        co_return {};
    }

    Disk& disk_;
    bool closed_ = false;
};

struct Disks final : volume::Volumes {
    Task<Result<std::vector<std::string>>> names(std::string /*client*/) override {
        if (failure) co_return std::unexpected(*failure);
        std::vector<std::string> all;
        all.reserve(by_name.size());
        for (const auto& [name, disk] : by_name) all.push_back(name);
        co_return all;
    }

    Task<Result<std::vector<volume::Snapshot>>> snapshots(std::string /*name*/,
                                                          std::string /*client*/) override {
        co_return std::vector<volume::Snapshot>();
    }

    Task<Result<volume::VolumeInfo>> find(std::string name, std::string /*client*/) override {
        if (failure) co_return std::unexpected(*failure);
        const auto found = by_name.find(name);
        if (found == by_name.end()) co_return fail(Code::missing, "there is no VDI {}", name);
        co_return volume::VolumeInfo{.id = VdiId(std::distance(by_name.begin(), found)),
                                     .size = found->second.size,
                                     .read_only = found->second.read_only,
                                     .thread = &Thread::current(),
                                     .budget = &budget};
    }

    std::unique_ptr<volume::Volume> open(const volume::VolumeInfo& info) override {
        return std::make_unique<DiskVolume>(std::next(by_name.begin(), info.id.value)->second);
    }

    net::Budget budget;
    std::map<std::string, Disk> by_name;
    std::optional<Error> failure;
};

}  // namespace sheepfold::nbd::fake

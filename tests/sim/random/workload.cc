#include "sim/random/workload.h"

namespace sheepfold::sim {
namespace {

using Outcome = Access::Outcome;

constexpr std::uint64_t kObjects = 5;
constexpr std::uint64_t kPiecesPerObject = kObjectBytes / kPieceBytes;
/// Calls fall into windows around the borders between objects.
constexpr std::uint64_t kWindows = 2;
constexpr std::uint64_t kWindowPieces = 80;
constexpr std::uint64_t kBallastOffset = (kWindows + 1) * kObjectBytes;

constexpr std::uint64_t start_of_window(std::uint64_t window) {
    return (window + 1) * kPiecesPerObject - kWindowPieces / 2;
}

}  // namespace

/// A client's stay at one gateway. It lives in a task, and so ends with the gateway's process.
struct Workload::Session {
    explicit Session(Workload& owner) : workload(owner) { ++workload.sessions_; }
    ~Session() {
        give_up(Outcome::orphaned);
        --workload.sessions_;
    }

    void give_up(Outcome outcome) {
        over = true;
        for (Call* call : calls) workload.ledger_.end(*call, outcome);
    }

    Workload& workload;
    std::vector<Call*> calls;
    bool over = false;
};

Workload::Workload(Cluster& cluster)
    : cluster_(cluster),
      dice_(cluster.world.dice()),
      ledger_(cluster.world),
      clients_(dice_.between(1U, 4U)),
      longest_think_(dice_.between(20ms, 300ms) * clients_) {}

Result<> Workload::start() {
    for (int count = dice_.between(1, 3); count > 0; --count) {
        create_vdi();
        if (!cluster_.world.run_until([this] { return vdis_.back().must_exist(); }, 10s)) {
            return fail(Code::failed, "a healthy cluster creates no VDI");
        }
    }
    seat_clients();
    return {};
}

Machine* Workload::pick_gateway() {
    Machine& machine = dice_.pick(cluster_.machines);
    return machine.started() && !machine.host.paused() ? &machine : nullptr;
}

Workload::Vdi& Workload::pick_vdi() {
    Vdi& vdi = dice_.pick(vdis_);
    return vdi.deletion ? vdis_.back() : vdi;
}

void Workload::create_vdi() {
    admin::pb::CreateVdi request;
    request.set_name(fmt::format("v{}", vdis_.size()));
    request.set_size(kObjects * kObjectBytes);
    const Address sheep = dice_.pick(cluster_.machines).config.address;
    vdis_.push_back(
        {.name = request.name(),
         .creation = cluster_.admin.send(sheep, wire::Method::vdi_create, request.SerializeAsString())});
}

void Workload::replace_a_vdi() {
    Vdi& vdi = pick_vdi();
    cluster_.world.trace("{} is to be deleted", vdi.name);
    admin::pb::VdiName request;
    request.set_name(vdi.name);
    const Address sheep = dice_.pick(cluster_.machines).config.address;
    vdi.deletion = cluster_.admin.send(sheep, wire::Method::vdi_delete, request.SerializeAsString());
    create_vdi();
}

/// Now and then there is one client more, so that those stuck at a cut-off gateway have rivals.
void Workload::seat_clients() {
    if (stopping_) return;
    Machine* machine = pick_gateway();
    if (machine != nullptr && (sessions_ < clients_ || (sessions_ < clients_ + 3 && dice_.one_in(16)))) {
        machine->host.start(run_session(*machine, pick_vdi(), dice_.between(1, 20)));
    }
    cluster_.world.after(dice_.between(1ms, 100ms), [this] { seat_clients(); });
}

Call& Workload::draw_call(const Vdi& vdi) {
    Call call;
    call.vdi = vdi.name;
    call.write = dice_.one_in(2);
    call.pieces = dice_.between<std::uint64_t>(1, dice_.one_in(5) ? kWindowPieces : 8);
    call.first_piece = start_of_window(dice_.below(kWindows)) + dice_.below(kWindowPieces - call.pieces + 1);
    return ledger_.begin(std::move(call), dice_.one_in(6));
}

Task<> Workload::run_session(Machine& machine, const Vdi& vdi, int rounds) {
    Session session(*this);
    const bool existed = vdi.must_exist();
    const auto opened = co_await machine.volumes().open(vdi.name);
    if (!opened) {
        if (existed && opened.error().code == Code::missing) judge(opened.error(), vdi);
        co_return;
    }
    gateway::Volume& volume = **opened;
    volume.on_revoked([&session] { session.give_up(Outcome::orphaned); });

    for (; rounds > 0 && !session.over && !stopping_; --rounds) {
        Gate under_way;
        std::vector<Task<>> tasks;
        session.calls.clear();
        for (int count = dice_.between(1, 3); count > 0 && !session.over; --count) {
            session.calls.push_back(&draw_call(vdi));
            tasks.push_back(perform(volume, vdi, *session.calls.back(), under_way));
            tasks.back().start();
        }
        if (dice_.one_in(8)) {
            const Duration patience = dice_.between(0s, dice_.one_in(2) ? 1ms : 2000ms);
            if (!co_await under_way.drained_by(now() + patience)) {
                session.give_up(Outcome::abandoned);
                volume.close();
            }
        }
        for (Task<>& task : tasks) co_await task;
        co_await sleep_for(dice_.between(0s, dice_.one_in(2) ? 1ms : longest_think_));
    }
    volume.close();
}

Task<> Workload::perform(gateway::Volume& volume, const Vdi& vdi, Call& call, Gate& under_way) {
    const Gate::Pass pass(under_way);
    const std::uint64_t offset = call.first_piece * kPieceBytes;
    const std::uint64_t length = call.pieces * kPieceBytes;
    Result<> outcome;
    if (!call.write) {
        const auto data = co_await volume.read(offset, length);
        if (data) co_return ledger_.end_read(call, data->bytes());
        outcome = pass_on(data);
    } else if (call.stamp == 0) {
        outcome = co_await volume.zero(offset, length);
    } else {
        outcome = co_await volume.write(offset,
                                        stamped(call.stamp, divide_up(length, kBlockBytes)).slice(0, length));
    }
    if (!outcome && call.open()) judge(outcome.error(), vdi);
    ledger_.end(call, outcome ? Outcome::done : Outcome::failed);
}

/// P6: a failure elsewhere is a pause, never an error.
void Workload::judge(const Error& error, const Vdi& vdi) {
    if (tolerated_.contains(error.code) || (error.code == Code::missing && vdi.deletion)) return;
    ledger_.complain(fmt::format("a client of {} was told: {}", vdi.name, error.message));
}

void Workload::add_ballast() {
    if (Machine* machine = pick_gateway()) machine->host.start(run_ballast(*machine, pick_vdi()));
}

Task<> Workload::run_ballast(Machine& machine, const Vdi& vdi) {
    const Session session(*this);
    const auto opened = co_await machine.volumes().open(vdi.name);
    if (!opened) co_return;
    (*opened)->on_revoked([] {});
    const Buffer data = stamped(1, kMiB / kBlockBytes);
    for (std::uint64_t offset = kBallastOffset; offset < kObjects * kObjectBytes; offset += kMiB) {
        if (!co_await (*opened)->write(offset, data)) break;
    }
    (*opened)->close();
}

Result<> Workload::stop(Duration patience) {
    stopping_ = true;
    if (cluster_.world.run_until([this] { return sessions_ == 0; }, patience)) return {};
    return fail(Code::failed, "clients still wait {} s after the last fault", patience / 1s);
}

Task<Result<>> Workload::read_all(Machine& machine, const Vdi& vdi) {
    const bool deleted = vdi.deletion && *vdi.deletion && (*vdi.deletion)->has_value();
    const auto opened = co_await machine.volumes().open(vdi.name);
    if (!opened && opened.error().code == Code::missing && !vdi.must_exist()) co_return {};
    if (!opened) co_return pass_on(opened);
    if (deleted) co_return fail(Code::failed, "{} is back after its deletion", vdi.name);
    for (std::uint64_t window = 0; window < kWindows; ++window) {
        Call call;
        call.vdi = vdi.name;
        call.first_piece = start_of_window(window);
        call.pieces = kWindowPieces;
        Gate under_way;
        co_await perform(**opened, vdi, ledger_.begin(std::move(call)), under_way);
    }
    (*opened)->close();
    co_return {};
}

Result<> Workload::verify() {
    tolerated_.clear();
    for (const Vdi& vdi : vdis_) {
        Machine& machine = dice_.pick(cluster_.machines);
        auto read = machine.host.finish(read_all(machine, vdi));
        if (!read) return fail(Code::failed, "a calm cluster does not serve {}", vdi.name);
        if (!*read) return *read;
    }
    return ledger_.check();
}

Result<> Workload::delete_all() {
    for (const Vdi& vdi : vdis_) {
        const Result<> removed = cluster_.admin.remove(cluster_.address(0), vdi.name);
        if (!removed && removed.error().code != Code::missing) return removed;
    }
    return {};
}

}  // namespace sheepfold::sim

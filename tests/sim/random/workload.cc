#include "sim/random/workload.h"

namespace sheepfold::sim {
namespace {

using Outcome = Access::Outcome;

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
      images_(cluster, ledger_, kWindows * kWindowPieces),
      clients_(dice_.between(1U, 4U)),
      longest_think_(dice_.between(20ms, 300ms) * clients_) {}

Result<> Workload::start() {
    if (auto created = images_.start(); !created) return created;
    if (dice_.one_in(2)) change_images();
    seat_clients();
    return {};
}

Machine* Workload::pick_gateway() {
    Machine& machine = dice_.pick(cluster_.machines);
    return machine.started() && !machine.host.paused() ? &machine : nullptr;
}

void Workload::change_images() {
    if (stopping_) return;
    images_.change();
    cluster_.world.after(dice_.between(1ms, dice_.one_in(2) ? 50ms : 1000ms), [this] { change_images(); });
}

/// Now and then there is one client more, so that those stuck at a cut-off gateway have rivals.
void Workload::seat_clients() {
    if (stopping_) return;
    Machine* machine = pick_gateway();
    if (machine != nullptr && (sessions_ < clients_ || (sessions_ < clients_ + 3 && dice_.one_in(16)))) {
        machine->host.start(run_session(*machine, images_.pick_any(), dice_.between(1, 20)));
    }
    cluster_.world.after(dice_.between(1ms, 100ms), [this] { seat_clients(); });
}

Call& Workload::draw_call(const Image& vdi) {
    Call call;
    call.vdi = vdi.name;
    call.write = !vdi.is_snapshot() && dice_.one_in(2);
    call.pieces = vdi.is_snapshot() ? kWindowPieces
                                    : dice_.between<std::uint64_t>(1, dice_.one_in(5) ? kWindowPieces : 8);
    call.first_piece = start_of_window(dice_.below(kWindows)) + dice_.below(kWindowPieces - call.pieces + 1);
    images_.note_answers();
    return ledger_.begin(std::move(call), dice_.one_in(6));
}

Task<> Workload::run_session(Machine& machine, const Image& vdi, int rounds) {
    Session session(*this);
    const bool existed = vdi.must_exist();
    const auto opened = co_await machine.volumes().open(vdi.name);
    if (!opened) {
        if (existed && opened.error().code == Code::missing) judge(opened.error(), vdi);
        co_return;
    }
    if (vdi.is_snapshot()) {
        ledger_.end_snapshot(vdi.name);
        rounds = std::min(rounds, 3);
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

Task<> Workload::perform(gateway::Volume& volume, const Image& vdi, Call& call, Gate& under_way) {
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
void Workload::judge(const Error& error, const Image& vdi) {
    if (tolerated_.contains(error.code) || (error.code == Code::missing && vdi.deletion)) return;
    ledger_.complain(fmt::format("a client of {} was told: {}", vdi.name, error.message));
}

void Workload::add_ballast() {
    images_.note_ballast();
    if (Machine* machine = pick_gateway()) machine->host.start(run_ballast(*machine, images_.pick_vdi()));
}

Task<> Workload::run_ballast(Machine& machine, const Image& vdi) {
    const Session session(*this);
    const auto opened = co_await machine.volumes().open(vdi.name);
    if (!opened) co_return;
    (*opened)->on_revoked([] {});
    const Buffer data = stamped(1, kMiB / kBlockBytes);
    for (std::uint64_t offset = kBallastOffset; offset < Images::kBytes; offset += kMiB) {
        if (!co_await (*opened)->write(offset, data)) break;
    }
    (*opened)->close();
}

Result<> Workload::stop(Duration patience) {
    stopping_ = true;
    if (cluster_.world.run_until([this] { return sessions_ == 0; }, patience)) return {};
    return fail(Code::failed, "clients still wait {} s after the last fault", patience / 1s);
}

Task<Result<>> Workload::read_all(Machine& machine, const Image& vdi) {
    const bool deleted = vdi.must_be_gone();
    const auto opened = co_await machine.volumes().open(vdi.name);
    if (!opened && opened.error().code == Code::missing && !vdi.must_exist()) co_return {};
    if (!opened) co_return pass_on(opened);
    if (deleted) co_return fail(Code::failed, "{} is back after its deletion", vdi.name);
    if (vdi.is_snapshot()) ledger_.end_snapshot(vdi.name);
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
    for (const Image& vdi : images_.all()) {
        Machine& machine = dice_.pick(cluster_.machines);
        auto read = machine.host.finish(read_all(machine, vdi));
        if (!read) return fail(Code::failed, "a calm cluster does not serve {}", vdi.name);
        if (!*read) return *read;
    }
    return ledger_.check();
}

}  // namespace sheepfold::sim

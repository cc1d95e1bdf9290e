#include "sim/random/workload.h"

#include "api/management.h"

namespace sheepfold::sim {
namespace {

constexpr std::uint64_t kBallastOffset = kWatchedObjects * kObjectBytes;
constexpr const char* kFiller = "filler";

/// Whether the writes that wait there are held up by something else than a hand-over, after which they may
/// rightly land late. A read-only status speaks for all VDIs only if they have the same copies.
Task<bool> parks_writes(Machine& machine, volume::Volume& volume, bool same_copies) {
    const auto info =
        co_await run_on(machine.host.first_thread(), [&]() -> Task<Result<admin::pb::ClusterInfo>> {
            if (!machine.started()) co_return fail(Code::closed, "the sheep has ended");
            const admin::pb::Nothing nothing;
            co_return co_await api::cluster_info(machine.management(), nothing);
        });
    if (!info) co_return false;
    if (info->status() == admin::pb::ClusterInfo::HALTED ||
        info->description().starts_with("waiting to join"))
        co_return true;
    if (!same_copies || !info->description().contains("read-only")) co_return false;
    // Once this is answered, the gateway has had the VDI.
    const auto map = co_await volume.extents(0, kBlockBytes, 1);
    co_return map.has_value();
}

}  // namespace

Task<Result<>> perform_call(volume::Volume& volume, Ledger& ledger, Call& call) {
    const std::uint64_t offset = call.first_piece * kPieceBytes;
    const std::uint64_t length = call.pieces * kPieceBytes;
    Result<> outcome;
    if (!call.write) {
        const auto data = co_await volume.read(offset, length);
        if (data) ledger.end_read(call, data->bytes());
        if (!data) outcome = pass_on(data);
    } else if (call.stamp == 0) {
        outcome = co_await volume.zero(offset, length);
    } else {
        outcome = co_await volume.write(offset,
                                        stamped(call.stamp, divide_up(length, kBlockBytes)).slice(0, length));
    }
    if (!outcome && outcome.error().code == Code::corrupt) ledger.end_unreadable(call);
    if (!call.open()) co_return {};
    ledger.end(call, outcome ? Access::Outcome::done : Access::Outcome::failed);
    co_return outcome;
}

/// A client's stay at one gateway. It lives in a task, and so ends with the gateway's process.
struct Workload::Session {
    explicit Session(Workload& owner, const Image* image = nullptr) : workload(owner), vdi(image) {
        ++workload.sessions_;
    }
    ~Session() {
        give_up(Access::Outcome::orphaned);
        --workload.sessions_;
    }

    void give_up(Access::Outcome outcome) {
        over = true;
        for (Call* call : calls) workload.ledger_.end(*call, outcome);
    }

    Workload& workload;
    const Image* vdi;
    std::vector<Call*> calls;
    bool over = false;
};

Workload::Workload(Cluster& cluster, Ledger& ledger, Images& images)
    : cluster_(cluster),
      dice_(cluster.world.dice()),
      ledger_(ledger),
      images_(images),
      clients_(dice_.between(1U, 4U)),
      longest_think_(dice_.between(20ms, 300ms) * clients_),
      half_dead_(dice_.one_in(2)) {}

void Workload::start() {
    if (!dice_.one_in(3)) change_images();
    seat_clients();
}

Machine* Workload::pick_gateway() {
    Machine& machine = cluster_.pick_machine();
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
        if (const Image* image = images_.pick_any()) {
            machine->host.start(run_session(*machine, *image, dice_.between(1, 20), {}));
        } else {
            images_.create_vdi();
        }
    }
    cluster_.world.after(dice_.between(1ms, 100ms), [this] { seat_clients(); });
}

Call Workload::draw_call(const Image& vdi) {
    Call call;
    call.vdi = vdi.name;
    call.write = !vdi.is_snapshot() && dice_.one_in(2);
    call.pieces = vdi.is_snapshot() && dice_.one_in(2)
                      ? kWindowPieces
                      : dice_.between<std::uint64_t>(1, dice_.one_in(5) ? kWindowPieces : 8);
    call.first_piece = start_of_window(dice_.below(kWindows)) + dice_.below(kWindowPieces - call.pieces + 1);
    return call;
}

Task<> Workload::run_session(Machine& machine, const Image& vdi, int rounds, std::vector<Call> repeated) {
    Session session(*this, &vdi);
    const bool existed = vdi.must_exist();
    const auto found = co_await machine.volumes().find(vdi.name, "");
    if (!found) {
        if (existed && found.error().code == Code::missing) judge(found.error(), vdi);
        co_return;
    }
    if (vdi.is_snapshot()) {
        ledger_.end_snapshot(vdi.name);
        rounds = std::min(rounds, 3);
    }
    co_await run_on(*found->thread,
                    [&] { return run_rounds(machine, session, *found, rounds, std::move(repeated)); });
}

Task<> Workload::run_rounds(Machine& machine, Session& session, volume::VolumeInfo info, int rounds,
                            std::vector<Call> repeated) {
    const Image& vdi = *session.vdi;
    const std::unique_ptr<volume::Volume> opened = machine.volumes().open(info);
    volume::Volume& volume = *opened;
    volume.on_revoked([&session] { session.give_up(Access::Outcome::orphaned); });

    for (; rounds > 0 && !session.over && !stopping_; --rounds) {
        std::vector<Call> calls = std::exchange(repeated, {});
        for (int count = calls.empty() ? dice_.between(1, 3) : 0; count > 0; --count)
            calls.push_back(draw_call(vdi));
        Gate under_way;
        std::vector<Task<>> tasks;
        session.calls.clear();
        for (Call& call : calls) {
            if (session.over) break;
            session.calls.push_back(&ledger_.begin(std::move(call), dice_.one_in(6)));
            tasks.push_back(perform(volume, vdi, *session.calls.back(), under_way));
            tasks.back().start();
        }
        co_await await_round(machine, session, volume, under_way);
        for (Task<>& task : tasks) co_await task;
        co_await sleep_for(dice_.between(0s, dice_.one_in(2) ? 1ms : longest_think_));
    }
    volume.close();
}

/// For as long as the client's patience lasts.
Task<> Workload::await_round(Machine& machine, Session& session, volume::Volume& volume, Gate& under_way) {
    if (dice_.one_in(8)) {
        const Duration patience = dice_.between(0s, dice_.one_in(2) ? 1ms : 2000ms);
        if (co_await under_way.drained_by(now() + patience)) co_return;
        session.give_up(Access::Outcome::abandoned);
        volume.close();
        co_return;
    }
    while (half_dead_ && !session.over) {
        if (co_await under_way.drained_by(now() + 1s)) co_return;
        if (co_await parks_writes(machine, volume, images_.have_same_copies())) move_on(machine, session);
    }
}

/// The gateway is not told, and the guest writes the same places anew through another.
void Workload::move_on(const Machine& from, Session& session) {
    std::vector<Call> repeated;
    for (const Call* call : session.calls) {
        if (call->open() && call->write) repeated.push_back(*call);
    }
    if (repeated.empty()) return;
    cluster_.world.trace("a client moves on without hanging up");
    session.give_up(Access::Outcome::abandoned);
    cluster_.world.after(0s, [this, &from, &vdi = *session.vdi, repeated] {
        Machine* machine = pick_gateway();
        if (machine != nullptr && machine != &from && !stopping_)
            machine->host.start(run_session(*machine, vdi, 1, repeated));
    });
}

Task<> Workload::perform(volume::Volume& volume, const Image& vdi, Call& call, Gate& under_way) {
    const Gate::Pass pass(under_way);
    if (const auto outcome = co_await perform_call(volume, ledger_, call); !outcome)
        judge(outcome.error(), vdi);
}

/// A failure elsewhere is a pause, never an error.
void Workload::judge(const Error& error, const Image& vdi) {
    if (tolerated_.contains(error.code) || (error.code == Code::missing && vdi.may_be_gone)) return;
    ledger_.complain(fmt::format("a client of {} was told: {}", vdi.name, error.message));
}

void Workload::add_ballast() {
    Machine* machine = pick_gateway();
    const Image* vdi = images_.pick_vdi();
    if (machine != nullptr && vdi != nullptr)
        machine->host.start(run_ballast(*machine, vdi->name, kImageBytes));
}

void Workload::fill_a_store() {
    Machine* machine = pick_gateway();
    if (filling_ || machine == nullptr) return;
    admin::pb::CreateVdi request;
    request.set_name(kFiller);
    request.set_size(kBallastOffset +
                     dice_.between(3 * kMinStoreBytes / 4, 3 * kMinStoreBytes / 2) / kMiB * kMiB);
    const wire::Reply reply = cluster_.admin.call(machine->config.address, wire::Method::vdi_create,
                                                  request.SerializeAsString(), 1s);
    if (!reply || !machine->started()) return;
    cluster_.world.trace("a guest fills the stores");
    filling_ = true;
    machine->host.start(run_ballast(*machine, kFiller, request.size()));
}

Task<> Workload::run_ballast(Machine& machine, std::string vdi, std::uint64_t end) {
    const Session session(*this);
    const auto found = co_await machine.volumes().find(vdi, "");
    if (!found) co_return;
    co_await run_on(*found->thread, [&]() -> Task<> {
        const std::unique_ptr<volume::Volume> volume = machine.volumes().open(*found);
        volume->on_revoked([] {});
        const Buffer data = stamped(1, kMiB / kBlockBytes);
        for (std::uint64_t offset = kBallastOffset; offset < end && !stopping_; offset += kMiB) {
            if (!co_await volume->write(offset, data)) break;
        }
        volume->close();
    });
}

Result<> Workload::stop(Duration patience) {
    stopping_ = true;
    if (cluster_.world.run_until([this] { return sessions_ == 0; }, patience)) return {};
    const auto info = cluster_.admin.info(cluster_.address(0));
    return fail(Code::failed, "clients still wait {} s after the last fault; n0 is {}", patience / 1s,
                info ? info->description() : info.error().message);
}

}  // namespace sheepfold::sim

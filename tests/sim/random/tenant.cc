#include "sim/random/tenant.h"

#include <map>
#include <set>

#include "sim/cluster/client.h"
#include "sim/random/repairs.h"

namespace sheepfold::sim {
namespace {

using wire::Method;

constexpr unsigned kMostTenantWrites = 10;
constexpr std::size_t kMostTenantOrders = 150;
/// The low bits of a stamp name the machine through which it was written.
constexpr Stamp kMachineStamps = 256;
/// After this, a sheep has given an order up.
constexpr Duration kOrderLifetime = 16s;

/// The word of a log entry that follows `marker`, without its quotes.
std::string word_after(const std::string& entry, std::string_view marker) {
    const std::string rest = entry.substr(entry.find(marker) + marker.size());
    return rest.substr(0, rest.find_first_of(" \""));
}

}  // namespace

/// It ends with its gateway's process too.
struct Tenant::Write {
    ~Write() {
        --tenant.writes_under_way_;
        tenant.cluster_.world.after(0s, [then = std::move(then), answered = answered] { then(answered); });
    }

    Tenant& tenant;
    std::function<void(bool)> then;
    bool answered = false;
};

Result<> Tenant::start() {
    for (std::size_t i = 0; i <= kGroupSize; ++i) {
        admin::pb::CreateVdi create;
        create.set_name(fmt::format("t{}", i));
        create.set_size(kObjectBytes);
        const auto vdi = wire::parse_reply<admin::pb::VdiInfo>(
            cluster_.admin.call(cluster_.address(0), Method::vdi_create, create.SerializeAsString()));
        if (!vdi) return pass_on(vdi);
        (i < kGroupSize ? group_.at(i) : fenced_) = fmt::format("@{}", vdi->id());
    }
    write_counter();
    write_fenced();
    give_orders();
    return {};
}

void Tenant::write(std::string vdi, std::uint64_t block, const std::function<Stamp(std::size_t)>& stamp_for,
                   std::function<void(bool)> then) {
    const std::size_t number = dice_.below(cluster_.machines.size());
    Machine& machine = cluster_.machines[number];
    if (!machine.started() || machine.host.paused()) return then(false);
    machine.host.start(carry_out(machine, std::move(vdi), block, stamp_for(number), std::move(then)));
}

Task<> Tenant::carry_out(Machine& machine, std::string vdi, std::uint64_t block, Stamp stamp,
                         std::function<void(bool)> then) {
    Write write{.tenant = *this, .then = std::move(then)};
    ++writes_under_way_;
    const auto found = co_await machine.volumes().find(vdi, "");
    if (!found) co_return;
    const Result<> outcome = co_await run_on(*found->thread, [&]() -> Task<Result<>> {
        const std::unique_ptr<volume::Volume> volume = machine.volumes().open(*found);
        co_return co_await volume->write(block * kBlockBytes, stamped(stamp, 1));
    });
    write.answered = outcome.has_value();
    cluster_.world.trace("the tenant's write of {} to {}: {}", stamp, vdi,
                         outcome ? "done" : outcome.error().message);
    const std::set<Code> expected{Code::closed, Code::full, vdi == fenced_ ? Code::denied : Code::missing};
    if (!outcome && !expected.contains(outcome.error().code))
        verdict_ = fail(Code::failed, "a client of {} was told: {}", vdi, outcome.error().message);
}

void Tenant::write_counter() {
    if (stopping_) return;
    write(
        group_.at(counter_writes_ % kGroupSize), 0,
        [this](std::size_t) { return 1 + counter_writes_ / kGroupSize; },
        [this](bool answered) {
            if (answered) ++counter_writes_;
            cluster_.world.after(dice_.between(100us, answered ? 2ms : 50ms), [this] { write_counter(); });
        });
}

void Tenant::write_fenced() {
    if (stopping_) return;
    if (writes_under_way_ < kMostTenantWrites)
        write(
            fenced_, dice_.below(kFencedBlocks),
            [this](std::size_t machine) { return ++fenced_writes_ * kMachineStamps + machine; }, [](bool) {});
    cluster_.world.after(dice_.between(1ms, 100ms), [this] { write_fenced(); });
}

std::shared_ptr<std::optional<wire::Reply>> Tenant::send(Method method,
                                                         const google::protobuf::MessageLite& request) {
    return orders_.emplace_back(
        cluster_.admin.send(cluster_.pick_machine().config.address, method, request.SerializeAsString()));
}

Result<> Tenant::order(Method method, const google::protobuf::MessageLite& request) {
    const wire::Reply reply = cluster_.admin.call(cluster_.address(0), method, request.SerializeAsString());
    return reply ? Result<>() : pass_on(reply);
}

void Tenant::give_orders() {
    if (stopping_ || orders_.size() >= kMostTenantOrders) return;
    if (const int kind = dice_.below(8); kind < 2) {
        change_lock();
    } else if (kind < 5) {
        admin::pb::VdiChange snapshot;
        snapshot.set_name(fenced_);
        snapshot.set_tag(fmt::format("f{}", orders_.size()));
        send(Method::vdi_snapshot, snapshot);
    } else if (kind < 7) {
        admin::pb::SnapshotGroup group;
        for (std::size_t i = 0, first = dice_.below(kGroupSize); i < kGroupSize; ++i)
            group.add_names(group_.at((first + i) % kGroupSize));
        group.set_tag(fmt::format("g{}", group_orders_.size()));
        group_orders_.push_back(
            {.writes_before = counter_writes_, .reply = send(Method::vdi_snapshots, group)});
    } else {
        meddle(dice_.pick(group_));
    }
    cluster_.world.after(dice_.between(1ms, dice_.one_in(2) ? 30ms : 600ms), [this] { give_orders(); });
}

void Tenant::change_lock() {
    admin::pb::LockOrder lock;
    lock.set_name(fenced_);
    lock.set_unlock(dice_.one_in(6));
    lock.set_shared(dice_.one_in(4));
    lock.set_force(!dice_.one_in(3));
    send(Method::vdi_lock, lock);
}

void Tenant::meddle(const std::string& vdi) {
    admin::pb::VdiChange change;
    change.set_source(vdi);
    switch (dice_.below(5)) {
        case 0: {
            change.set_name(fmt::format("t{}", dice_.below(8)));
            send(Method::vdi_rename, change);
            break;
        }
        case 1: {
            admin::pb::Removal removal;
            removal.set_name(vdi);
            removal.set_trash(true);
            removal.set_purge(dice_.one_in(2));
            send(Method::vdi_remove, removal);
            cluster_.world.after(dice_.between(1ms, 200ms),
                                 [this, change] { send(Method::vdi_undelete, change); });
            break;
        }
        case 2: {
            admin::pb::LimitOrder limit;
            limit.set_name(vdi);
            limit.set_iops(dice_.below(3U) * 20);
            send(Method::vdi_limit, limit);
            break;
        }
        case 3: {
            admin::pb::Protection protection;
            protection.set_name(vdi);
            protection.set_cancel(dice_.one_in(2));
            send(Method::vdi_protect, protection);
            break;
        }
        default:
            for (const std::string& any : group_) {
                change.set_source(any);
                send(Method::vdi_undelete, change);
            }
    }
}

Result<> Tenant::stop() {
    stopping_ = true;
    if (!cluster_.world.run_until([this] { return writes_under_way_ == 0; }, kTimeToServe))
        return fail(Code::failed, "the tenant's writes still wait {} s after the last fault",
                    kTimeToServe / 1s);
    cluster_.world.run_for(200ms);
    cluster_.world.run_until(
        [this] { return std::ranges::all_of(orders_, [](const auto& reply) { return reply->has_value(); }); },
        kOrderLifetime);
    return verdict_;
}

Result<Tenant::Contents> Tenant::read(const std::string& name) {
    auto client = Client::open(cluster_.machines.front(), name);
    if (!client) return pass_on(client);
    Contents contents{};
    for (std::uint64_t block = 0; block < kFencedBlocks; ++block) {
        const auto stamp = client->read({.first = block});
        if (!stamp) return pass_on(stamp);
        contents.at(block) = *stamp;
    }
    return contents;
}

Result<> Tenant::check_group(const std::string& suffix, std::uint64_t least_writes, bool must_exist) {
    std::vector<Stamp> counters;
    for (const std::string& vdi : group_) {
        const auto contents = read(vdi + suffix);
        if (!contents && contents.error().code != Code::missing) return pass_on(contents);
        if (contents) counters.push_back(contents->front());
    }
    if (counters.empty() && !must_exist) return {};
    if (counters.size() != kGroupSize)
        return fail(Code::failed, "only {} of the group{} exist", counters.size(), suffix);
    // The counters add up to the number of writes.
    if (std::ranges::is_sorted(counters, std::greater()) && counters.front() - counters.back() <= 1 &&
        counters[0] + counters[1] + counters[2] >= least_writes)
        return {};
    return fail(Code::corrupt, "the group{} has the counters {}, after {} writes", suffix,
                fmt::join(counters, ", "), least_writes);
}

/// The log has locks and snapshots in their order. What differs between two snapshots must have been written
/// through a node that could write at some time between them.
Result<> Tenant::check_fence() {
    const auto log =
        wire::parse_reply<admin::pb::Log>(cluster_.admin.call(cluster_.address(0), Method::cluster_log));
    if (!log) return pass_on(log);
    std::set<std::string> holders;
    std::set<std::string> writers;
    bool was_open = true;
    Contents before{};
    const auto compare = [&](const std::string& name) -> Result<> {
        const auto after = read(name);
        if (!after) return pass_on(after);
        for (std::size_t block = 0; block < kFencedBlocks && !was_open; ++block) {
            const Machine& machine = cluster_.machines.at(after->at(block) % kMachineStamps);
            if (after->at(block) != before.at(block) &&
                !writers.contains(to_string(node_on(machine.disk())->value)))
                return fail(Code::corrupt, "{} has the write {} of {}, whose lock had gone", name,
                            after->at(block), machine.host.name());
        }
        before = *after;
        writers = holders;
        was_open = holders.empty();
        return {};
    };
    for (const admin::pb::Log::Entry& entry : log->entries()) {
        const std::string& what = entry.what();
        if (!what.contains('(' + fenced_ + ')')) continue;
        if (what.starts_with("vdi snapshot")) {
            if (auto same = compare(fenced_ + '@' + word_after(what, "-s \"")); !same) return same;
            continue;
        }
        if (what.ends_with(" -f")) holders.clear();
        if (what.starts_with("vdi lock")) holders.insert(word_after(what, "for node "));
        if (what.starts_with("vdi unlock") && !holders.empty()) holders.erase(word_after(what, "for node "));
        writers.insert(holders.begin(), holders.end());
        was_open |= holders.empty();
    }
    return compare(fenced_);
}

Result<> Tenant::check() {
    for (const std::string& vdi : group_) {
        admin::pb::VdiChange undelete;
        undelete.set_source(vdi);
        undelete.set_name("back" + vdi.substr(1));
        if (auto back = order(Method::vdi_undelete, undelete); !back && back.error().code != Code::missing)
            return back;
    }
    Result<> outcome = check_group("", counter_writes_, true);
    for (std::size_t i = 0; i < group_orders_.size() && outcome; ++i) {
        const GroupOrder& given = group_orders_[i];
        outcome = check_group(fmt::format("@g{}", i), given.writes_before,
                              given.reply->has_value() && given.reply->value());
    }
    if (outcome) outcome = check_fence();

    admin::pb::LockOrder unlock;
    unlock.set_name(fenced_);
    unlock.set_unlock(true);
    unlock.set_force(true);
    if (outcome) outcome = order(Method::vdi_lock, unlock);
    for (const std::string& vdi : {group_[0], group_[1], group_[2], fenced_}) {
        admin::pb::Protection protection;
        protection.set_name(vdi);
        protection.set_cancel(true);
        admin::pb::Removal removal;
        removal.set_name(vdi);
        removal.set_purge(true);
        if (outcome) outcome = order(Method::vdi_protect, protection);
        if (outcome) outcome = order(Method::vdi_remove, removal);
    }
    return outcome;
}

}  // namespace sheepfold::sim

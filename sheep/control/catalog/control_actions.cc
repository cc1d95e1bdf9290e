// The changes to what controls.h describes.

#include "control/catalog/actions.h"
#include "control/catalog/names.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/nvme_names.h"

namespace sheepfold::catalog {
namespace {

/// A sheep that starts with an older key than these needs the new one in its file.
constexpr std::size_t kMaxReplacedKeys = 64;

/// Ends the generation, so that no write which was let in under the old lock is sent or tried again unasked.
void put_locks(Catalog& catalog, Vdi vdi, std::vector<LockHolder> locks) {
    Controls controls = vdi.controls();
    controls.locks = std::move(locks);
    vdi.set_controls(std::move(controls));
    vdi.generation = vdi.generation.next();
    catalog.put(std::move(vdi));
}

std::unexpected<Error> held_by_another(const Vdi& vdi) {
    return fail(Code::exists,
                "{} is locked by another; 'collie vdi status' says by whom, and -f ends their lock",
                quoted_text(vdi.name));
}

}  // namespace

Result<> check_unguarded(const Vdi& vdi) {
    if (vdi.controls().is_protected)
        return fail(Code::failed, "{} is protected; 'collie vdi unprotect' ends that",
                    quoted_text(vdi.full_name()));
    if (!vdi.controls().locks.empty())
        return fail(Code::failed, "{} is locked; 'collie vdi unlock' ends that", quoted_text(vdi.name));
    return {};
}

Result<> perform(Catalog& catalog, const Lock& lock) {
    auto vdi = check_order(catalog, lock.claim);
    if (!vdi) return pass_on(vdi);
    if (!lock.holder.node && !catalog.clients.contains(lock.holder.client))
        return fail(Code::missing, "there is no client named {}; see 'collie client list'",
                    quoted_text(lock.holder.client.substr(0, kMaxNameBytes)));
    std::vector<LockHolder> locks = vdi->controls().locks;
    if (lock.force) locks.clear();
    if (std::ranges::count(locks, lock.holder) == 0) locks.push_back(lock.holder);
    if (!lock.shared && locks.size() > 1) return held_by_another(*vdi);
    if (locks.size() > kMaxLockHolders)
        return fail(Code::full, "a lock has at most {} holders", kMaxLockHolders);
    put_locks(catalog, std::move(*vdi), std::move(locks));
    return {};
}

Result<> perform(Catalog& catalog, const Unlock& unlock) {
    auto vdi = check_order(catalog, unlock.claim);
    if (!vdi) return pass_on(vdi);
    std::vector<LockHolder> locks = vdi->controls().locks;
    if (unlock.force) locks.clear();
    if (std::erase(locks, unlock.holder) == 0 && !locks.empty()) return held_by_another(*vdi);
    put_locks(catalog, std::move(*vdi), std::move(locks));
    return {};
}

Result<> perform(Catalog& catalog, const Protect& protect) {
    const auto found = catalog.find(protect.name);
    if (!found) return pass_on(found);
    Vdi vdi = **found;
    Controls controls = vdi.controls();
    controls.is_protected = !protect.cancel;
    vdi.set_controls(std::move(controls));
    catalog.put(std::move(vdi));
    return {};
}

Result<> perform(Catalog& catalog, const SetLimits& change) {
    const auto found = catalog.find_writable(change.name);
    if (!found) return pass_on(found);
    Vdi vdi = **found;
    Controls controls = vdi.controls();
    Limits& limits = controls.limits;
    limits = {.iops = change.iops.value_or(limits.iops),
              .bandwidth = change.bandwidth.value_or(limits.bandwidth)};
    if (limits.iops > kMaxIopsLimit)
        return fail(Code::invalid, "a limit is at most {} requests a second", kMaxIopsLimit);
    if (limits.bandwidth != 0 &&
        (limits.bandwidth < kMinBandwidthLimit || limits.bandwidth > kMaxBandwidthLimit)) {
        return fail(Code::invalid, "a limit on bandwidth is 0, or from {} to {} a second; write it like 50M",
                    format_size(kMinBandwidthLimit), format_size(kMaxBandwidthLimit));
    }
    vdi.set_controls(std::move(controls));
    catalog.put(std::move(vdi));
    return {};
}

Result<> perform(Catalog& catalog, const AddClient& add) {
    const Client& client = add.client;
    if (auto named = check_client_name(client.name); !named) return named;
    if (client.name == kClusterKeyName)
        return fail(Code::invalid, "{} is the name of the cluster's own key", quoted_text(client.name));
    if (const auto key = Key::from_hex(client.key); !key) return pass_on(key);
    if (client.patterns.size() > kMaxPatterns)
        return fail(Code::invalid, "a client has at most {} patterns", kMaxPatterns);
    for (const std::string& pattern : client.patterns) {
        if (auto plain = check_text("a pattern", pattern); !plain) return plain;
        if (pattern.starts_with('@'))
            return fail(Code::invalid, "a pattern matches names, and not ids such as {}",
                        quoted_text(pattern));
    }
    if (catalog.clients.contains(client.name))
        return fail(Code::exists, "a client named {} already exists", quoted_text(client.name));
    if (!client.host_nqn.empty()) {
        if (auto named = check_host_nqn(client.host_nqn); !named) return named;
        for (const auto& [name, other] : catalog.clients) {
            if (other->host_nqn == client.host_nqn)
                return fail(Code::exists, "the client {} has that NQN already", quoted_text(name));
        }
    }
    if (catalog.clients.size() >= kMaxClients)
        return fail(Code::full, "a cluster has at most {} clients", kMaxClients);
    catalog.clients.put(client.name, std::make_shared<Client>(client));
    return {};
}

Result<> perform(Catalog& catalog, const RemoveClient& remove) {
    if (!catalog.clients.contains(remove.name))
        return fail(Code::missing, "there is no client named {}",
                    quoted_text(remove.name.substr(0, kMaxNameBytes)));
    catalog.clients.erase(remove.name);
    return {};
}

Result<> perform(Catalog& catalog, const Rekey& rekey) {
    using enum KeyHistory::Stage;
    KeyHistory keys = catalog.keys ? *catalog.keys : KeyHistory();
    if (rekey.key_stage == offered) {
        if (keys.stage != settled || std::ranges::count(keys.replaced, rekey.old_fingerprint) > 0)
            return fail(Code::retry, "another key is being brought in");
        if (!Key::from_hex(rekey.old_key) || !Key::from_hex(rekey.new_key))
            return fail(Code::invalid, "that is no key");
        keys.old_key = rekey.old_key;
        keys.new_key = rekey.new_key;
        keys.replaced.push_back(rekey.old_fingerprint);
        if (keys.replaced.size() > kMaxReplacedKeys) keys.replaced.erase(keys.replaced.begin());
    } else if (keys.new_key != rekey.new_key ||
               keys.stage != (rekey.key_stage == switched ? offered : switched)) {
        return fail(Code::retry, "the key has moved on meanwhile");
    }
    keys.stage = rekey.key_stage;
    if (keys.stage == settled) keys.old_key.clear();
    catalog.keys = std::make_shared<KeyHistory>(std::move(keys));
    return {};
}

Result<> perform(Catalog& catalog, const Maintain& maintain) {
    if (!maintain.cancel) {
        catalog.maintenance[maintain.node] = maintain.time;
    } else if (const auto until = catalog.maintenance.find(maintain.node);
               until != catalog.maintenance.end() &&
               (maintain.time == WallTime() || maintain.time == until->second)) {
        catalog.maintenance.erase(until);
    }
    return {};
}

Result<> perform(Catalog& /*catalog*/, const Remark& /*remark*/) {
    return {};
}

}  // namespace sheepfold::catalog

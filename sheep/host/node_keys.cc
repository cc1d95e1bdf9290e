#include "host/node_keys.h"

#include "base/log.h"

namespace sheepfold::host {
namespace {

/// While two keys are accepted, a sheep has to say which it has. No client can have such a name.
std::string exact_name_of(const Key& key) {
    return fmt::format("{}+{}", kClusterKeyName, key.fingerprint());
}

}  // namespace

NodeKeys::NodeKeys(std::optional<Key> from_file, std::shared_ptr<const KeyRing> own_clients)
    : from_file_(std::move(from_file)), own_clients_(std::move(own_clients)), calling_(from_file_) {
    fill_keychains();
}

void NodeKeys::on_first_client(std::function<void()> callback) {
    on_first_client_ = std::move(callback);
    if (!clients_.empty()) std::exchange(on_first_client_, nullptr)();
}

void NodeKeys::follow(const catalog::Catalog& catalog) {
    bool changed = std::exchange(history_, catalog.keys) != catalog.keys;
    if (changed) choose_cluster_keys();
    catalog.clients.for_each_change_since(
        clients_, [&changed](const auto&, const auto*, const auto*) { changed = true; });
    if (!changed) return;
    clients_ = catalog.clients;
    fill_keychains();
    if (on_first_client_ && !clients_.empty()) std::exchange(on_first_client_, nullptr)();
}

/// A file whose key the catalog has never had is newer than the catalog, and wins.
void NodeKeys::choose_cluster_keys() {
    const std::optional<Key> before = std::exchange(calling_, from_file_);
    other_.reset();
    if (const auto newest = Key::from_hex(history_ ? history_->new_key : "");
        newest &&
        (*newest == from_file_ || std::ranges::count(history_->replaced, from_file_->fingerprint()) > 0)) {
        calling_ = *newest;
        if (const auto old = Key::from_hex(history_->old_key)) other_ = *old;
        // A node that was given the new key has missed the end of this, and the others may accept no other.
        if (other_ && history_->stage == catalog::KeyHistory::Stage::offered && *newest != from_file_)
            std::swap(calling_, other_);
    }
    if (calling_ != before && calling_ != from_file_)
        log::warning(
            "'cluster rekey' has replaced the key in --key-file; using the new one, which belongs in that "
            "file");
    group_->use_keys(*calling_, other_);
}

void NodeKeys::fill_keychains() {
    Keychain::Entries clients;
    for (const auto& [name, client] : clients_) {
        if (const auto key = Key::from_hex(client->key))
            clients.emplace(name, Keychain::Entry{.key = *key, .client = name});
    }
    Keychain::Entries guests = clients;
    for (const auto& [name, key] : own_clients_ ? *own_clients_ : KeyRing())
        guests.insert_or_assign(name, Keychain::Entry{.key = key});
    nbd_.replace(std::move(guests));
    if (!calling_) return;

    Keychain::Entries callers = std::move(clients);
    callers.insert_or_assign(std::string(kClusterKeyName), Keychain::Entry{.key = *calling_});
    callers.insert_or_assign(exact_name_of(*calling_), Keychain::Entry{.key = *calling_});
    if (other_) callers.insert_or_assign(exact_name_of(*other_), Keychain::Entry{.key = *other_});
    port_.replace(std::move(callers), other_ ? exact_name_of(*calling_) : std::string(kClusterKeyName));
}

}  // namespace sheepfold::host

#pragma once

#include <functional>

#include "api/keys.h"
#include "control/group/group.h"
#include "sheepfold/io/keychain.h"

namespace sheepfold::host {

/// Puts the keys of the node's files and those of the catalog in force.
class NodeKeys final : public api::Keys {
public:
    NodeKeys(std::optional<Key> from_file, std::shared_ptr<const KeyRing> own_clients);

    /// For peers and collie.
    Keychain& port() { return port_; }
    Keychain& nbd() { return nbd_; }
    void sign_for(group::Group& group) { group_ = &group; }
    /// Runs once, as soon as the cluster has a client.
    void on_first_client(std::function<void()> callback);

    void follow(const catalog::Catalog& catalog) override;
    [[nodiscard]] const Key& cluster_key() const override { return *calling_; }
    [[nodiscard]] bool has_own_client(std::string_view name) const override {
        return own_clients_ && own_clients_->contains(name);
    }

private:
    void choose_cluster_keys();
    void fill_keychains();

    std::optional<Key> from_file_;
    std::shared_ptr<const KeyRing> own_clients_;
    group::Group* group_ = nullptr;
    std::function<void()> on_first_client_;

    std::shared_ptr<const catalog::KeyHistory> history_;
    decltype(catalog::Catalog::clients) clients_;
    std::optional<Key> calling_;
    /// Also accepted, while the key is being replaced.
    std::optional<Key> other_;
    Keychain port_;
    Keychain nbd_;
};

}  // namespace sheepfold::host

#pragma once

#include "control/catalog/catalog.h"
#include "sheepfold/io/key.h"

namespace sheepfold::api {

/// The seam for the keys that a node's ports accept.
class Keys {
public:
    virtual ~Keys() = default;
    /// For each new catalog, before anything that rests on it is sent.
    virtual void follow(const catalog::Catalog& catalog) = 0;
    /// That with which the node calls others.
    [[nodiscard]] virtual const Key& cluster_key() const = 0;
    /// Whether --nbd-psk has a key of that name, which would hide the client's.
    [[nodiscard]] virtual bool has_own_client(std::string_view name) const = 0;
};

}  // namespace sheepfold::api

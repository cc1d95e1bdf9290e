#pragma once

#include "sheepfold/base/address.h"
#include "sheepfold/base/ids.h"

namespace sheepfold::net {

/// A message for one node is never delivered to another that has taken its address.
struct Destination {
    NodeId node;
    Address address;

    auto operator<=>(const Destination&) const = default;
};

}  // namespace sheepfold::net

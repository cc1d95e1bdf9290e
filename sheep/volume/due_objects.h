#pragma once

#include <map>

#include "coding/policy.h"
#include "sheepfold/async/sync.h"
#include "sheepfold/base/error.h"

namespace sheepfold::volume {

/// The objects that holders have asked one gateway to encode. They ask again, so any may be dropped.
struct DueObjects {
    static constexpr std::size_t kMost = 4096;

    struct Trouble {
        Error cause;
        /// The layer is left alone until then.
        Instant until;
    };

    void add(LayerId layer, std::uint32_t index, coding::Heat heat) {
        if (objects.size() >= kMost) return;
        coding::Heat& known = objects.try_emplace({layer, index}, heat).first->second;
        known = std::max(known, heat);
    }
    void forget(LayerId layer) {
        objects.erase(objects.lower_bound({layer, 0}), objects.lower_bound({layer.next(), 0}));
    }

    std::map<std::pair<LayerId, std::uint32_t>, coding::Heat> objects;
    /// The operator waits for them until then.
    Instant urged_until = Instant::min();
    std::map<LayerId, Trouble> stuck;
};

}  // namespace sheepfold::volume

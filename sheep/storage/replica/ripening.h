#pragma once

#include <map>
#include <optional>
#include <vector>

#include "coding/policy.h"
#include "sheepfold/async/scheduler.h"
#include "sheepfold/async/task.h"

namespace sheepfold::replica {

struct ReplicaEpoch;

/// Which of a disk's unsettled objects are due to be encoded. What has been written to them, and when, is
/// only in memory: after a restart they count as written then.
class Ripening {
public:
    struct Due {
        ObjectId object;
        coding::Heat heat;
    };

    void note(const Write& write);
    /// Of the objects for which this node is the first holder, and which have all their zones. The next call
    /// goes on where this one has stopped.
    Task<std::vector<Due>> collect(ReplicaEpoch& serving);
    /// Whether the encoder has not looked at it since.
    [[nodiscard]] bool has_waited_since(const ObjectId& object, Instant time) const;

private:
    struct Activity {
        Instant waits_since;
        Instant written_at;
        std::uint32_t blocks = 0;
    };

    [[nodiscard]] std::optional<coding::Heat> heat_of(const ReplicaEpoch& serving,
                                                      const ObjectId& object) const;

    std::map<ObjectId, Activity> activities_;
    Instant started_at_ = now();
    ObjectId cursor_;
};

/// Whether every fragment of an unsettled object has a holder.
bool has_its_zones(ReplicaEpoch& serving, const ObjectId& object);
bool is_first_holder(ReplicaEpoch& serving, const ObjectId& object);

}  // namespace sheepfold::replica

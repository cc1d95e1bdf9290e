#pragma once

#include <map>
#include <vector>

#include "control/group/announcement.h"
#include "control/group/wakeups.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold::group {

ProcessName own_process_name();

/// Proves the death of sheep on this host, with pidfds.
///
/// A pid that was announced from our own boot and pid namespace names either the announcer or, since a pid is
/// reused only once it is free, a later process. Either way, its end proves the announcer's.
class ProcessWatch {
public:
    /// Does nothing for a sheep that is watched already, or whose pid means nothing here.
    void add(const Greeting& sheep, Wakeups& wakeups);
    /// Those that have ended since the last call.
    std::vector<StartId> take_dead();

private:
    ProcessName self_ = own_process_name();
    /// Without a descriptor if the process was gone already.
    std::map<StartId, Descriptor> watched_;
};

}  // namespace sheepfold::group

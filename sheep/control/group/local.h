#pragma once

#include <memory>
#include <optional>
#include <string>

#include "control/group/group.h"
#include "sheepfold/io/event_loop.h"
#include "sheepfold/io/key.h"

namespace sheepfold::group {

/// The sheep of one host, who meet in `directory`, or in the user's own if that is empty. A process can be in
/// such a group only once.
std::shared_ptr<Group> make_local_group(EventLoop& loop, const std::string& directory,
                                        const std::optional<Key>& key);

}  // namespace sheepfold::group

#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "control/group/group.h"
#include "sheepfold/io/event_loop.h"
#include "sheepfold/io/key.h"

namespace sheepfold::group {

inline constexpr std::size_t kMaxGroupNameBytes = 128;

/// The sheep in Corosync's closed process group `name`, or in "sheepfold" if that is empty.
std::shared_ptr<Group> make_corosync_group(EventLoop& loop, const std::string& name,
                                           const std::optional<Key>& key);

}  // namespace sheepfold::group

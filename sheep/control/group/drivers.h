#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "control/group/group.h"
#include "sheepfold/io/event_loop.h"
#include "sheepfold/io/key.h"

namespace sheepfold::group {

/// The value of `sheep --cluster`.
struct Choice {
    enum class Driver : std::uint8_t { local, corosync };

    Driver driver = Driver::local;
    /// The local driver's directory or Corosync's group; empty for the default.
    std::string name;
};

/// Reads `local[:PATH]` or `corosync[:GROUP]`. A relative PATH is made absolute.
Result<Choice> parse_choice(std::string_view text);

/// With a key, the group has only the sheep that sign their announcements with it.
std::unique_ptr<Group> make_group(EventLoop& loop, const Choice& choice, const std::optional<Key>& key = {});

}  // namespace sheepfold::group

#pragma once

#include <memory>
#include <string>

#include "sheepfold/io/channel.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::sim {

/// One connection of collie's, with one call at a time.
class Line {
public:
    explicit Line(std::unique_ptr<Stream> stream);

    /// Only for methods whose replies carry no data.
    Task<wire::Reply> call(wire::Method method, std::string head, Buffer data = {});

private:
    std::shared_ptr<Channel> channel_;
    std::uint64_t calls_ = 0;
};

}  // namespace sheepfold::sim

#pragma once

#include "repository/image_writer.h"

namespace sheepfold::repository {

struct DifferenceSink {
    /// In no order within a region.
    std::function<Result<>(const Piece& piece)> take;
    /// All pieces below that offset have been given, and no others.
    std::function<Result<>(std::uint64_t offset)> reach;
};

/// Gives what turns `base` into `image`, from the start of a region on. It reads only the chunks that this
/// takes.
Result<> read_difference(Repository& repository, const Index& image, const Index& base, std::uint64_t from,
                         const DifferenceSink& sink);

}  // namespace sheepfold::repository

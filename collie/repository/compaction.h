#pragma once

#include "repository/survey.h"

namespace sheepfold::repository {

/// The files of a region that hold so much that nobody needs that it pays to write the rest anew.
std::set<File> wasteful_files(const ChunkUse& use);

struct Compacted {
    /// The same saves, in other files where they have changed.
    std::vector<State::Entry> saves;
    bool is_complete = true;
};

/// Writes what is needed of the wasteful files in those regions anew, with all that names it, and stops after
/// about `most_bytes`. Nothing counts until the log has the new saves.
Result<Compacted> compact(Repository& repository, const State& state, const Survey& survey,
                          const std::set<std::uint32_t>& regions, std::uint64_t most_bytes);

}  // namespace sheepfold::repository

#pragma once

#include <map>

#include "repository/repository.h"

namespace sheepfold::repository {

struct Verdict {
    struct Range {
        std::uint64_t offset = 0;
        std::uint64_t length = 0;
    };
    /// What one damaged file takes from one snapshot of one save. Without a name, that is the whole save.
    struct Loss {
        std::string file;
        std::string save;
        std::string name;
        std::string tag;
        std::vector<Range> ranges;
    };

    std::uint64_t saves = 0;
    std::uint64_t chunks = 0;
    /// What is wrong with each file, by its name.
    std::map<std::string, std::string> damage;
    std::vector<Loss> losses;
    /// There are more losses than are listed.
    bool is_cut_short = false;
    /// Files of saves that the log does not name.
    std::uint64_t unlisted_saves = 0;
};

/// Reads all that the saves need. `show` learns how many of about how many bytes are through.
Result<Verdict> verify(Repository& repository,
                       const std::function<void(std::uint64_t done, std::uint64_t total)>& show);

}  // namespace sheepfold::repository

#pragma once

#include <map>

#include "repository/records.h"

namespace sheepfold::repository {

/// Decides which saves a prune keeps: each that is one of the newest few for some VDI in it. A save of a
/// whole cluster also counts for the VDIs which that cluster no longer has. It is shown the saves from the
/// newest on.
class Retention {
public:
    explicit Retention(std::uint64_t keep) : keep_(keep) {}

    bool keeps(const Save& save);
    /// For one whose contents are unknown.
    [[nodiscard]] bool keeps_unreadable() const { return whole_saves_ < keep_; }

private:
    std::uint64_t keep_;
    std::uint64_t saves_ = 0;
    std::uint64_t whole_saves_ = 0;
    std::map<std::string, std::uint64_t> whole_saves_of_cluster_;
    std::map<std::string, std::uint64_t> saves_of_name_;
    /// Those that count in both of the above, by cluster and name.
    std::map<std::pair<std::string, std::string>, std::uint64_t> counted_twice_;
};

}  // namespace sheepfold::repository

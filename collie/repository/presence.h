#pragma once

#include <optional>
#include <thread>

#include "repository/store.h"

/// Lets a prune leave the work of a running save or compaction alone. No safety rests on this: one that is
/// taken for dead only has to begin again.
namespace sheepfold::repository {

/// Keeps changing a file for as long as it exists.
class Presence {
public:
    explicit Presence(Store& store);
    Presence(const Presence&) = delete;
    Presence& operator=(const Presence&) = delete;
    ~Presence();

    [[nodiscard]] const std::string& name() const { return name_; }

private:
    void beat();

    Store& store_;
    std::string name_;
    std::uint64_t beats_ = 0;
    std::jthread thread_;
};

/// Removes the files of those that are dead. One from another host has to be watched for some seconds.
Result<bool> is_another_at_work(Store& store, const std::optional<Presence>& own);

}  // namespace sheepfold::repository

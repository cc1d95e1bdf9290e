#pragma once

#include <thread>

#include "repository/store.h"

/// Lets a prune leave the work of a running save alone. No safety rests on this: a save that is taken for
/// dead only has to begin again.
namespace sheepfold::repository {

/// Keeps changing a file for as long as it exists.
class Presence {
public:
    explicit Presence(Store& store);
    Presence(const Presence&) = delete;
    Presence& operator=(const Presence&) = delete;
    ~Presence();

private:
    void beat();

    Store& store_;
    std::string name_;
    std::uint64_t beats_ = 0;
    std::jthread thread_;
};

/// Removes the files of those that are dead. One from another host has to be watched for some seconds.
Result<bool> is_a_save_running(Store& store);

}  // namespace sheepfold::repository

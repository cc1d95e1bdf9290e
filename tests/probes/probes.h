#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>

/// What scripts/probe patches into a copy of the sources.
namespace probe {

inline bool removed(int rule) {
    static const char* const chosen = std::getenv("SHEEPFOLD_REMOVED_RULE");
    return chosen != nullptr && std::atoi(chosen) == rule;
}

struct Counts : std::map<int, long> {
    ~Counts() {
        for (const auto& [branch, count] : *this) std::printf("branch %d %ld\n", branch, count);
    }
};

inline bool counted(int branch, bool taken) {
    static Counts counts;
    if (taken) ++counts[branch];
    return taken;
}

}  // namespace probe

#include "control/catalog/controls.h"

#include <fnmatch.h>

#include <algorithm>

namespace sheepfold::catalog {

bool Controls::lets_write(NodeId node, const std::string& client) const {
    if (safekeeping.is_copy) return false;
    return locks.empty() || std::ranges::any_of(locks, [&](const LockHolder& holder) {
               return holder.node ? holder.node == node : holder.client == client;
           });
}

bool Client::sees(const std::string& full_name) const {
    const std::string vdi = full_name.substr(0, full_name.find('@'));
    // C strings end at a zero byte, and no name has one.
    if (full_name.contains('\0')) return false;
    return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
               return fnmatch(pattern.c_str(), (pattern.contains('@') ? full_name : vdi).c_str(), 0) == 0;
           });
}

}  // namespace sheepfold::catalog

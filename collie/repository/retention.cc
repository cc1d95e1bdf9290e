#include "repository/retention.h"

namespace sheepfold::repository {

bool Retention::keeps(const Save& save) {
    const std::string& cluster = save.header.cluster();
    // A new cluster that has yet to be restored must not push out the saves that it is waiting for.
    const bool is_whole = save.header.whole() && !save.images.empty();
    bool needed = saves_++ < keep_;
    // Whatever cannot be counted is kept.
    if (counted_twice_.size() > kMaxVdis) return true;
    for (const Image& image : save.images) {
        if (!image.snapshot.has_vdi() && !image.snapshot.orphaned()) continue;
        const std::string name = image.snapshot.has_vdi() ? image.snapshot.name() : image.full_name();
        std::uint64_t& twice = counted_twice_[{cluster, name}];
        needed |= saves_of_name_[name]++ + whole_saves_of_cluster_[cluster] - twice < keep_;
        twice += is_whole ? 1 : 0;
    }
    whole_saves_of_cluster_[cluster] += is_whole ? 1 : 0;
    whole_saves_ += is_whole ? 1 : 0;
    return needed;
}

}  // namespace sheepfold::repository

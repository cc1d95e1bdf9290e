#pragma once

#include <map>
#include <string>
#include <vector>

#include "admin.pb.h"
#include "session.h"

/// Backups and mirrors, as far as they concern a cluster: save.h and restore.h work with a repository/, and
/// mirror.h with a second cluster. All of them only ever read snapshots, and write them through importer.h.
namespace sheepfold::collie {

using admin::pb::Hold;
using admin::pb::VdiInfo;

/// "@ID", which no rename can lead astray.
inline std::string by_id(const VdiInfo& image) {
    return fmt::format("@{}", image.id());
}

inline bool is_auxiliary(const VdiInfo& snapshot) {
    return snapshot.safekeeping().purpose() == Hold::BACKUP ||
           snapshot.safekeeping().purpose() == Hold::MIRROR;
}

/// The VDIs and snapshots of a cluster, as they were listed.
class Inventory {
public:
    using Images = std::vector<const VdiInfo*>;

    static Result<Inventory> take(Session& session, bool with_usage = false);
    Inventory(Inventory&&) = default;
    Inventory& operator=(Inventory&&) = default;

    /// In the order in which they were made.
    [[nodiscard]] const std::vector<VdiInfo>& images() const { return images_; }
    /// These are null if there is none.
    [[nodiscard]] const VdiInfo* find(std::uint64_t id) const;
    [[nodiscard]] const VdiInfo* find(const std::string& full_name) const;
    /// All that go by the name, also those of a VDI that has been deleted, the oldest first.
    [[nodiscard]] Images snapshots_named(const std::string& name) const;
    [[nodiscard]] Images own_snapshots(const VdiInfo& vdi) const;
    /// The VDIs that the user has named, each once, or without names all.
    [[nodiscard]] Result<Images> select(const std::vector<std::string>& names) const;

private:
    explicit Inventory(std::vector<VdiInfo> images);

    std::vector<VdiInfo> images_;
    std::map<std::string, const VdiInfo*> by_name_;
};

}  // namespace sheepfold::collie

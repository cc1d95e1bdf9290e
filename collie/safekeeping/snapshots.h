#pragma once

#include "safekeeping/inventory.h"

/// The snapshots that are taken and held for a repository or a mirror.
namespace sheepfold::collie {

struct Keeper {
    Hold::Purpose purpose = Hold::USER;
    /// The UUID of the repository, or of the other cluster.
    std::string peer;

    [[nodiscard]] Hold hold(Hold::State state) const;
    /// None unless it holds that snapshot.
    [[nodiscard]] std::optional<Hold::State> state_of(const VdiInfo& snapshot) const;
};

/// Such as "backup-20260301-101507-3fa9", in UTC.
std::string dated_tag(std::string_view word);

/// Fails unless the cluster serves, and has the level for all this.
Result<admin::pb::ClusterInfo> ask_cluster(Session& session);
/// Whether the other VDIs would fail too. One whose data is with an absent node must not hold them up.
bool concerns_all(Session& session, const Error& error);

/// One outcome for each VDI. As many as can be are taken at one instant. It fails as a whole if the cluster
/// does.
Result<std::vector<Result<VdiInfo>>> take_snapshots(Session& session, const Inventory::Images& vdis,
                                                    const Keeper& keeper, const std::string& tag);

/// With no state, the holds end.
Result<> set_holds(Session& session, const Keeper& keeper, std::optional<Hold::State> state,
                   const std::vector<std::uint64_t>& snapshots);

using Attributes = std::map<std::string, std::string>;

Result<Attributes> read_attributes(Session& session, const VdiInfo& vdi);
/// With no value, it is deleted.
Result<> set_attribute(Session& session, const VdiInfo& vdi, const std::string& key,
                       const std::optional<std::string>& value);

/// What went wrong with single VDIs, while the others went on.
struct Troubles {
    std::vector<std::string> warnings;
    std::vector<std::string> failed;
    std::optional<Error> first;

    void add(const std::string& name, const Error& error);
    /// Gives the report the warnings and, if any VDI has failed, a failure. `outcome` is such as "saved".
    void conclude(Report& report, std::string_view outcome) const;
};

}  // namespace sheepfold::collie

#pragma once

#include "control/catalog/catalog.h"

/// What each change does to the catalog. `Catalog::apply` gives them a copy, and settles its layers
/// afterwards.
namespace sheepfold::catalog {

// vdi_actions.cc
Result<> perform(Catalog& catalog, const CreateVdi& create);
Result<> perform(Catalog& catalog, const SetOwner& change);
Result<> perform(Catalog& catalog, const TakeSnapshot& snapshot);
Result<> perform(Catalog& catalog, const TakeSnapshots& group);
Result<> perform(Catalog& catalog, const Rollback& rollback);
Result<> perform(Catalog& catalog, const Clone& clone);
Result<> perform(Catalog& catalog, const Resize& resize);
Result<> perform(Catalog& catalog, const SetAttribute& change);
Result<> perform(Catalog& catalog, const Stage& stage);
Result<> perform(Catalog& catalog, const Publish& publish);
Result<> perform(Catalog& catalog, const Discard& discard);
/// With room for one more.
Result<> check_vacant(const Catalog& catalog, const std::string& full_name);
Result<> check_depth(const Catalog& catalog, LayerId layer);
Result<Vdi> check_claim(const Catalog& catalog, const Claim& claim);
/// The same for an order of the operator, which a VDI in the trash does not take.
Result<Vdi> check_order(const Catalog& catalog, const Claim& claim);

// naming_actions.cc
Result<> perform(Catalog& catalog, const DeleteVdi& remove);
Result<> perform(Catalog& catalog, const Undelete& undelete);
Result<> perform(Catalog& catalog, const EmptyTrash& empty);
Result<> perform(Catalog& catalog, const Rename& rename);
/// For good, with its attributes.
void destroy(Catalog& catalog, VdiId id);
/// The VDI itself, or the one that a snapshot is or was of.
VdiId vdi_of(const Catalog& catalog, const Vdi& image);
/// Gives those snapshots under `name` that have this former VDI to the one that has `new_name`.
Result<> adopt_snapshots(Catalog& catalog, const std::string& name, VdiId former,
                         const std::string& new_name);
/// Level 1 does not note which snapshots have lost their VDI.
void mark_orphans(Catalog& catalog);

// control_actions.cc
Result<> perform(Catalog& catalog, const Lock& lock);
Result<> perform(Catalog& catalog, const Unlock& unlock);
Result<> perform(Catalog& catalog, const Protect& protect);
Result<> perform(Catalog& catalog, const SetLimits& change);
Result<> perform(Catalog& catalog, const AddClient& add);
Result<> perform(Catalog& catalog, const RemoveClient& remove);
Result<> perform(Catalog& catalog, const Rekey& rekey);
Result<> perform(Catalog& catalog, const Maintain& maintain);
Result<> perform(Catalog& catalog, const Remark& remark);
/// Fails if it is protected or locked.
Result<> check_unguarded(const Vdi& vdi);

// import_actions.cc
Result<> perform(Catalog& catalog, const Checkpoint& checkpoint);
Result<> perform(Catalog& catalog, const Import& import);
Result<> perform(Catalog& catalog, const Revive& revive);

// mirror_actions.cc
Result<> perform(Catalog& catalog, const Advance& advance);
Result<> perform(Catalog& catalog, const SetRole& change);
Result<> check_not_a_copy(const Vdi& vdi);
/// Notes that the copy now rests on that snapshot. Of the keeper's others, only `previous` stays.
Result<> note_arrival(Catalog& catalog, VdiId copy, VdiId snapshot, const Keeper& keeper, VdiId previous);

// hold_actions.cc
Result<> perform(Catalog& catalog, const SetHolds& change);
Result<> put_hold(Catalog& catalog, VdiId snapshot, const Hold& hold);
/// Also deletes a snapshot that then has no purpose left.
void release_hold(Catalog& catalog, VdiId snapshot, const Keeper& keeper);
/// Marks a new snapshot as taken for the keeper.
Result<> dedicate(Catalog& catalog, VdiId snapshot, const Keeper& keeper);
/// Those that were taken for backups and mirrors of a VDI that is gone.
void drop_auxiliary_snapshots(Catalog& catalog, const std::string& name, VdiId former);
/// Makes a snapshot the user's own.
void disown(Vdi& snapshot);

// schedule_actions.cc
Result<> perform(Catalog& catalog, const SetSchedule& change);
Result<> perform(Catalog& catalog, const TakeScheduled& take);

// layers.cc
Result<> perform(Catalog& catalog, const BeginSinking& begin);
Result<> perform(Catalog& catalog, const FinishWork& finish);
Result<> perform(Catalog& catalog, const Thin& thin);
Result<> perform(Catalog& catalog, const Encode& encode);
/// For when a reader of `layer`, which `before` has, is gone: the branch points that it read through may now
/// have blocks that nobody reads.
void thin_beneath(Catalog& catalog, const LayerTree& before, LayerId layer);
/// A new, empty layer.
LayerId add_layer(Catalog& catalog, LayerId parent, VdiId family, Scheme scheme);
void set_parent(Catalog& catalog, LayerId layer, LayerId parent);
void set_work(Catalog& catalog, LayerId layer, Layer::Work work);
/// Notes that writes or work on a layer end now.
void touch_layer(Catalog& catalog, LayerId layer);
/// Gives the VDI an empty layer on top of `base`, which ends its generation, and stores it.
void rebase(Catalog& catalog, Vdi vdi, LayerId base);

// work_actions.cc
Result<> perform(Catalog& catalog, const Flatten& flatten);
Result<> perform(Catalog& catalog, const AlterCopies& alter);
Result<> perform(Catalog& catalog, const CancelWork& cancel);
bool is_changing_copies(const Catalog& catalog, const Vdi& vdi);

// gap.cc
Result<> perform(Catalog& catalog, const NoteGap& note);
/// Drops the gaps whose layers are all gone.
void prune_gaps(Catalog& catalog);

// cluster_actions.cc
Result<> perform(Catalog& catalog, const Set& set);
Result<> perform(Catalog& catalog, const DeclareLost& declare);
Result<> perform(Catalog& catalog, const LoseDisk& lose);
Result<> perform(Catalog& catalog, const Drain& drain);
Result<> perform(Catalog& catalog, const Erase& erase);
Result<> perform(Catalog& catalog, const RaiseLevel& raise);

// pools.cc
Result<> check_copies(unsigned copies, unsigned min_copies);
/// Makes the pools that do not exist yet.
Result<Scheme> add_scheme(Catalog& catalog, const Layout& layout, unsigned min_copies, Epoch since);
/// The same, for what an order makes of `base`.
Result<Scheme> change_scheme(Catalog& catalog, Scheme base, unsigned copies, const StorageWish& wish);

}  // namespace sheepfold::catalog

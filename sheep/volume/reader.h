#pragma once

#include <span>

#include "protocol/data_messages.h"
#include "volume/gateway_epoch.h"

namespace sheepfold::volume {

/// Each try makes the holders look for a good copy, and log that there is none.
inline constexpr Duration kAbsentCopyPause = 1s;

/// Blocks of the same object in each of some layers.
struct Lookup {
    std::uint32_t index = 0;
    BlockRange range;
    /// Otherwise only the map is wanted.
    bool with_data = true;
    /// Blocks that are lost or have no good copy are no error. They come marked, with any older bytes that
    /// remain.
    bool takes_lost = false;
    /// For a map: coded blocks show as such, and not as data.
    bool shows_references = false;
};

/// Takes each block from the first of `layers` that has it, through one holder where that is enough: the
/// local one if there is one. Data is verified; a bad block is taken from another copy and its holder told to
/// mend it. Coded blocks come from their fragments (coded_reads.h). Code::corrupt for the data of a lost
/// block, or of one with no good copy while no node is away that may have one, Code::missing if a layer is
/// gone, and otherwise Code::retry.
Task<Result<Findings>> look_up(GatewayEpochPointer serving, std::span<const catalog::Layer> layers,
                               Lookup lookup);

/// The blocks of one object that every holder has, so that no peering can take them back.
Task<Result<BlockSet>> held_everywhere(GatewayEpochPointer serving, catalog::Layer layer,
                                       std::uint32_t index);

/// Does not wait for it.
void ask_to_mend(const GatewayEpochPointer& serving, const Member& holder, const protocol::Query& query);

/// Whether a node or disk is away that may have a good copy of something in the shard.
bool misses_a_node(GatewayEpoch& serving, ShardId shard);

/// Which objects a listing may leave out. A sheep of level 1 leaves out none.
struct Selection {
    /// Those that have neither a block nor a mark.
    bool skip_empty = false;
    /// Unless the count is 0, all but so many from there on.
    std::uint32_t first = 0;
    std::uint32_t count = 0;
};

/// The objects that exist or are lost in any of `layers`, ascending.
Task<Result<std::vector<std::uint32_t>>> list_objects(GatewayEpochPointer serving,
                                                      std::span<const catalog::Layer> layers,
                                                      Selection selection = {});

}  // namespace sheepfold::volume

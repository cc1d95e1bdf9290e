#pragma once

#include <cstdint>
#include <vector>

#include "protocol/blocks.h"
#include "protocol/findings.h"
#include "sheepfold/wire/frame.h"

/// What gateways and holders both have to know: the messages between them, blocks and their checksums, who
/// holds a shard now (shard_map.h), and who did before (holder_history.h).
namespace sheepfold::protocol {

/// Comes before a gateway's first write to an object in an epoch. The holder answers once it has the object.
struct Prepare {
    Epoch epoch;
    ObjectId object;
    /// The holder should first free what it can.
    bool reclaim = false;
    /// The write takes no space, so the holder may fetch the object into its reserve.
    bool frees = false;
};

/// The answer to a Prepare or a write.
struct Receipt {
    Version version;
    /// Blocks that the holder can still take.
    std::uint64_t room = 0;
    /// The object has lost blocks, even if it has no version.
    bool in_gap = false;
    /// Some of its blocks are marked as lost or bad.
    bool marked = false;
    bool unsettled = false;
    /// Which of the holder's disks has that room, and how much of it is kept for guests. They are 0 from a
    /// node whose only disk is its own directory.
    std::uint16_t disk = 0;
    std::uint64_t guest_margin = 0;
};

/// What every message to a holder begins with.
struct Target {
    Epoch epoch;
    ShardId shard;
};

struct WriteOrder {
    Epoch epoch;
    Write write;
};

struct AdoptionOrder {
    Epoch epoch;
    Adoption adoption;
};

/// Asks for each block from the first of the layers that has it.
struct Query {
    Epoch epoch;
    ShardId shard;
    std::uint32_t index = 0;
    BlockRange range;
    /// A holder that lacks one of the objects fetches it, rather than sending the gateway elsewhere.
    bool may_wait = false;
    std::vector<LayerId> layers;

    [[nodiscard]] ObjectId object(LayerId layer) const {
        return {.shard = shard, .layer = layer, .index = index};
    }
};

wire::Message encode(const Prepare& prepare);
wire::Message encode(const Receipt& receipt);
wire::Message encode(const WriteOrder& order);
wire::Message encode(const AdoptionOrder& order);
wire::Message encode(const Query& query);
wire::Message encode(Findings findings);

Result<Target> decode_target(const wire::Message& message);
Result<Prepare> decode_prepare(const wire::Message& message);
Result<Receipt> decode_receipt(const wire::Reply& reply);
/// Also verifies the blocks.
Result<WriteOrder> decode_write(wire::Message message);
Result<AdoptionOrder> decode_adoption(const wire::Message& message);
Result<Query> decode_query(const wire::Message& message);
Result<Findings> decode_findings(wire::Reply reply, std::uint32_t count, bool with_data);

}  // namespace sheepfold::protocol

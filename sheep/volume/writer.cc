#include "volume/writer.h"

#include "base/log.h"

namespace sheepfold::volume {
namespace {

/// Of older objects, only the versions are remembered.
constexpr std::size_t kMaxSlots = 1024;
constexpr std::uint32_t kNeighbours = std::tuple_size_v<Memory::Sequences>;
/// Other gateways fill the stores too.
constexpr Duration kRoomLifetime = 500ms;

void note_room(GatewayEpoch::Room& room, const protocol::Receipt& receipt) {
    room.advertised = receipt.room;
    room.advertised_at = now();
}

/// Only a full store and a deleted layer are the caller's business.
std::unexpected<Error> for_caller(const Error& error) {
    const bool lasting = error.code == Code::full || error.code == Code::missing;
    return std::unexpected(Error{lasting ? error.code : Code::retry, error.message});
}

}  // namespace

Writer::Ticket::Ticket(Writer& writer, const ObjectId& object, const Holders& holders)
    : writer_(&writer), object_(object), holders_(&holders), slot_(&writer.slots_[object]) {
    ++slot_->tickets;
}

Writer::Ticket::Ticket(Ticket&& other) noexcept
    : writer_(std::exchange(other.writer_, nullptr)),
      object_(other.object_),
      holders_(other.holders_),
      slot_(other.slot_),
      reserved_(other.reserved_) {}

Writer::Ticket::~Ticket() {
    if (writer_ == nullptr) return;
    --slot_->tickets;
    if (reserved_ == 0) return;
    for (GatewayEpoch::Room* room : slot_->rooms) room->reserved -= reserved_;
    writer_->serving_->room_changed.notify_all();
}

bool Writer::Ticket::object_exists() const {
    return slot_->version || slot_->in_gap;
}

bool Writer::Ticket::is_sound() const {
    return !slot_->in_gap && !slot_->marked;
}

bool Writer::Ticket::is_unsettled() const {
    return slot_->unsettled;
}

Memory::Key Writer::key_of(const ObjectId& object) const {
    return {.user = number_, .layer = object.layer.value, .index = object.index / kNeighbours};
}

void Writer::retire_idle_slots() {
    auto& memory = serving_->memory.sequences;
    std::erase_if(slots_, [&](const auto& entry) {
        const auto& [object, slot] = entry;
        if (slot.tickets > 0) return false;
        const bool is_plain = slot.known && !slot.in_gap && !slot.marked &&
                              slot.version.epoch == serving_->epoch() && slot.version.sequence <= UINT32_MAX;
        if (is_plain && memory.find(key_of(object)) == nullptr) memory.put(key_of(object), {});
        if (Memory::Sequences* sequences = memory.find(key_of(object)))
            (*sequences)[object.index % kNeighbours] =
                is_plain ? static_cast<std::uint32_t>(slot.version.sequence) : 0;
        return true;
    });
}

void Writer::recall(const ObjectId& object, Slot& slot) {
    const Memory::Sequences* sequences = serving_->memory.sequences.find(key_of(object));
    if (sequences == nullptr || (*sequences)[object.index % kNeighbours] == 0) return;
    slot.version = {.epoch = serving_->epoch(), .sequence = (*sequences)[object.index % kNeighbours]};
    slot.rooms = serving_->shard_rooms.at(object.shard.packed());
    slot.unsettled = slot.coded;
    slot.known = true;
}

Task<Result<Writer::Ticket>> Writer::prepare(ObjectId object, std::uint32_t data_blocks, Priority priority) {
    const Holders* holders = serving_->map.holders(object.shard);
    if (holders == nullptr || !holders->writable) co_return fail(Code::retry, "too few zones are present");
    if (slots_.size() > kMaxSlots) retire_idle_slots();

    Ticket ticket(*this, object, *holders);
    if (!ticket.slot_->known) {
        const catalog::LayerTree::Node* layer =
            serving_->cluster.view().catalog->layers.nodes().find(object.layer);
        ticket.slot_->coded = layer != nullptr && layer->scheme.code;
        recall(object, *ticket.slot_);
    }
    if (!ticket.slot_->known) {
        if (auto known = co_await learn_version(ticket, data_blocks == 0); !known)
            co_return for_caller(known.error());
    }
    if (data_blocks > 0) {
        if (auto fits = co_await reserve(ticket, data_blocks, priority); !fits)
            co_return for_caller(fits.error());
    }
    co_return ticket;
}

GatewayEpoch::Room& Writer::room_of(const Member& holder, const protocol::Receipt& receipt) {
    GatewayEpoch::Room& room = serving_->rooms[{holder.id, receipt.disk}];
    room.guest_margin = receipt.disk == 0 ? guest_margin(holder.weight) : receipt.guest_margin;
    return room;
}

Task<Result<protocol::Receipt>> Writer::ask(const Member& holder, protocol::Prepare request) {
    const wire::Message message = protocol::encode(request);
    auto receipt =
        protocol::decode_receipt(co_await serving_->peers.call(holder, wire::Method::prepare, message));
    if (receipt) note_room(room_of(holder, *receipt), *receipt);
    if (receipt || receipt.error().code != Code::full) co_return receipt;
    co_return fail(Code::full, "the store at {} is full", to_string(holder.address));
}

Task<Result<>> Writer::learn_version(Ticket& ticket, bool frees) {
    Slot& slot = *ticket.slot_;
    while (slot.asking) co_await slot.answered.wait();
    if (slot.known) co_return {};

    slot.asking = true;
    std::vector<Task<Result<protocol::Receipt>>> calls;
    calls.reserve(ticket.holders_->nodes.size());
    for (const Member* holder : ticket.holders_->nodes) {
        calls.push_back(ask(*holder, {.epoch = serving_->epoch(), .object = ticket.object_, .frees = frees}));
    }
    const auto receipts = co_await when_all(std::move(calls));
    slot.asking = false;
    slot.answered.notify_all();
    for (const auto& receipt : receipts) {
        if (!receipt) co_return pass_on(receipt);
        if (receipt->version == receipts.front()->version) continue;
        log::error("the holders of {} disagree on its version", to_string(ticket.object_));
        serving_->cluster.end_epoch(serving_->epoch());
        co_return fail(Code::retry, "the holders disagree");
    }
    slot.version = receipts.front()->version;
    slot.in_gap = receipts.front()->in_gap;
    slot.marked = std::ranges::any_of(receipts, [](const auto& receipt) { return receipt->marked; });
    slot.unsettled = std::ranges::any_of(receipts, [](const auto& receipt) { return receipt->unsettled; });
    // A shard stays on its disks throughout an epoch.
    std::vector<GatewayEpoch::Room*>& rooms = serving_->shard_rooms[ticket.object_.shard.packed()];
    for (std::size_t i = rooms.size(); i < receipts.size(); ++i)
        rooms.push_back(&room_of(*ticket.holders_->nodes[i], *receipts[i]));
    slot.rooms = rooms;
    slot.known = true;
    co_return {};
}

Task<Result<>> Writer::reserve(Ticket& ticket, std::uint32_t blocks, Priority priority) {
    const std::vector<const Member*>& holders = ticket.holders_->nodes;
    // Fixed, or on a slow network one answer would always have expired before the last one came.
    const Instant fresh_after = now() - kRoomLifetime;
    for (auto holder = holders.begin(); holder != holders.end();) {
        const GatewayEpoch::Room& room = *ticket.slot_->rooms[holder - holders.begin()];
        const bool fresh = room.advertised_at > fresh_after;
        const std::uint64_t needed = blocks + (priority == Priority::guest ? 0 : room.guest_margin);
        if (fresh && room.advertised >= room.reserved + needed) {
            ++holder;
            continue;
        }
        // Background work does not wait for a busy guest's writes to end.
        const bool may_fit_later = priority == Priority::guest || room.advertised >= needed;
        if (fresh && room.reserved > 0 && may_fit_later) {
            co_await serving_->room_changed.wait();
        } else {
            const std::uint64_t before = room.advertised;
            const protocol::Prepare request{
                .epoch = serving_->epoch(), .object = ticket.object_, .reclaim = before < needed};
            const auto receipt = co_await ask(**holder, request);
            if (!receipt) co_return pass_on(receipt);
            // Room that has grown may grow further, once the writes that others sent meanwhile are tidied up.
            if (request.reclaim && receipt->room < needed && receipt->room <= before &&
                (room.reserved == 0 || priority == Priority::background)) {
                co_return fail(
                    Code::full, "the store at {} is {}", to_string((*holder)->address),
                    receipt->room < blocks ? "full" : "nearly full, and the rest is kept for guests");
            }
        }
        holder = holders.begin();
    }
    for (GatewayEpoch::Room* room : ticket.slot_->rooms) room->reserved += blocks;
    ticket.reserved_ = blocks;
    co_return {};
}

Version Writer::advance(const Ticket& ticket) {
    const Epoch epoch = serving_->epoch();
    Version& version = ticket.slot_->version;
    return std::exchange(version,
                         {.epoch = epoch, .sequence = version.epoch == epoch ? version.sequence + 1 : 1});
}

Task<Result<>> Writer::adopt(const Ticket& ticket, const Ticket& from) {
    const protocol::AdoptionOrder order{.epoch = serving_->epoch(),
                                        .adoption = {.object = ticket.object_,
                                                     .follows = advance(ticket),
                                                     .makes = ticket.slot_->version,
                                                     .from = from.object_.layer,
                                                     .from_version = from.slot_->version}};
    return tell_holders(ticket, wire::Method::adopt, protocol::encode(order));
}

Task<Result<Version>> Writer::send_references(const Ticket& ticket, std::vector<std::uint64_t> references,
                                              Write::Encoding encoding) {
    const Version follows = advance(ticket);
    const protocol::WriteOrder order{.epoch = serving_->epoch(),
                                     .write = {.object = ticket.object_,
                                               .range = kWholeObject,
                                               .follows = follows,
                                               .makes = ticket.slot_->version,
                                               .checksums = std::move(references),
                                               .filler = Write::Filler::coded,
                                               .encoding = encoding}};
    ticket.slot_->unsettled = encoding != Write::Encoding::done;
    Task<Result<>> sending = tell_holders(ticket, wire::Method::write, protocol::encode(order));
    if (auto sent = co_await sending; !sent) co_return pass_on(sent);
    co_return order.write.makes;
}

Task<Result<>> Writer::send(const Ticket& ticket, BlockRange range, Buffer data, Write::Filler filler,
                            Write::Mark mark) {
    const Version follows = advance(ticket);
    protocol::WriteOrder order{.epoch = serving_->epoch()};
    Write& write = order.write;
    write = {.object = ticket.object_,
             .range = range,
             .follows = follows,
             .makes = ticket.slot_->version,
             .data = std::move(data),
             .filler = filler,
             .mark = mark};
    if (ticket.slot_->coded) {
        write.encoding = Write::Encoding::due;
        ticket.slot_->unsettled = true;
        for (Watch& watch : watches_) {
            if (watch.object == write.object) watch.written |= set_of(range);
        }
    }
    write.checksums.resize(write.data.size() / kBlockBytes);
    for (std::uint32_t i = 0; i < write.checksums.size(); ++i) {
        write.checksums[i] = block_checksum(write.object, range.first + i, block_at(write.data, i));
    }
    wire::Message message = protocol::encode(order);
    message.is_vouched_for = true;
    return tell_holders(ticket, wire::Method::write, std::move(message));
}

Task<Result<>> Writer::tell_holders(const Ticket& ticket, wire::Method method, wire::Message message) {
    if (serving_->ended) co_return fail(Code::retry, "the epoch has ended");
    const Epoch epoch = serving_->epoch();
    const std::vector<const Member*>& holders = ticket.holders_->nodes;
    std::vector<Task<wire::Reply>> calls;
    calls.reserve(holders.size());
    for (const Member* holder : holders) {
        calls.push_back(serving_->peers.call(*holder, method, message));
        calls.back().start();
    }
    Result<> outcome;
    for (std::size_t i = 0; i < holders.size(); ++i) {
        const auto receipt = protocol::decode_receipt(co_await calls[i]);
        if (receipt) {
            note_room(*ticket.slot_->rooms[i], *receipt);
        } else if (receipt.error().code == Code::missing) {
            outcome = pass_on(receipt);
        } else {
            if (!serving_->ended) {
                log::info("epoch {} ends, since a write to {} failed: {}", epoch.value,
                          to_string(holders[i]->address), receipt.error().message);
                serving_->cluster.end_epoch(epoch);
            }
            const bool unreserved = receipt.error().code == Code::full && ticket.reserved_ == 0;
            outcome = fail(unreserved ? Code::full : Code::retry, "{}", receipt.error().message);
        }
    }
    co_return outcome;
}

}  // namespace sheepfold::volume

#pragma once

#include <unordered_map>
#include <vector>

#include "protocol/data_messages.h"
#include "volume/gateway_epoch.h"

namespace sheepfold::volume {

/// How much of the holders' room a write may take.
enum class Priority : std::uint8_t {
    guest,
    /// It leaves them the guests' margin.
    background,
};

/// Versions and replicates writes to objects that nobody else writes to while it is in use. Code::retry means
/// that the write should be made again once the cluster allows, and perhaps through another Writer.
class Writer {
    struct Slot;

public:
    /// The right to make one write: every holder has the object, and room for the blocks.
    class Ticket {
    public:
        Ticket(Ticket&& other) noexcept;
        Ticket& operator=(Ticket&&) = delete;
        ~Ticket();

        /// Also if it has only lost blocks.
        [[nodiscard]] bool object_exists() const;
        /// No holder has a mark on it, and it lies in no gap.
        [[nodiscard]] bool is_sound() const;
        /// The encoder may have something to do for it.
        [[nodiscard]] bool is_unsettled() const;

    private:
        friend class Writer;
        Ticket(Writer& writer, const ObjectId& object, const Holders& holders);

        Writer* writer_;
        ObjectId object_;
        const Holders* holders_;
        Slot* slot_;
        std::uint64_t reserved_ = 0;
    };

    /// Notes which blocks of an object are written, for as long as it lives.
    struct Watch : ListLink {
        ObjectId object;
        BlockSet written;
    };

    explicit Writer(GatewayEpochPointer serving)
        : serving_(std::move(serving)), number_(++serving_->memory.users) {}

    /// Code::full, with no copy changed, if a holder has no room for that many blocks of data.
    Task<Result<Ticket>> prepare(ObjectId object, std::uint32_t data_blocks,
                                 Priority priority = Priority::guest);
    /// Ends when every holder has the write durably. If one fails, the epoch ends, so that peering makes the
    /// copies agree before anything reads them. `data` is aligned, or empty for the filler. Code::full only
    /// for data that the ticket has no room for. It takes its version when called, so await it at once.
    Task<Result<>> send(const Ticket& ticket, BlockRange range, Buffer data,
                        Write::Filler filler = Write::Filler::zeros, Write::Mark mark = Write::Mark::none);
    /// Like `send`, for the blocks that `from` has, in the same place and shard. Nothing else may be sent to
    /// either object meanwhile.
    Task<Result<>> adopt(const Ticket& ticket, const Ticket& from);
    /// Like `send`, with Write::Filler::coded for the whole object. Returns the version that it makes.
    Task<Result<Version>> send_references(const Ticket& ticket, std::vector<std::uint64_t> references,
                                          Write::Encoding encoding);
    void watch(Watch& watch) { watches_.push_back(watch); }

private:
    struct Slot {
        /// Of the last write that was sent.
        Version version;
        /// One for each holder.
        std::span<GatewayEpoch::Room* const> rooms;
        bool known = false;
        bool in_gap = false;
        bool marked = false;
        /// Its layer has a code.
        bool coded = false;
        bool unsettled = false;
        bool asking = false;
        std::size_t tickets = 0;
        Condition answered;
    };

    struct ObjectHash {
        std::size_t operator()(const ObjectId& id) const noexcept {
            return mix(mix(id.layer.value) + id.index);
        }
    };

    [[nodiscard]] Memory::Key key_of(const ObjectId& object) const;
    void retire_idle_slots();
    void recall(const ObjectId& object, Slot& slot);
    /// Returns the version that the change follows.
    Version advance(const Ticket& ticket);
    Task<Result<>> tell_holders(const Ticket& ticket, wire::Method method, wire::Message message);
    Task<Result<protocol::Receipt>> ask(const Member& holder, protocol::Prepare request);
    Task<Result<>> learn_version(Ticket& ticket, bool frees);
    Task<Result<>> reserve(Ticket& ticket, std::uint32_t blocks, Priority priority);
    GatewayEpoch::Room& room_of(const Member& holder, const protocol::Receipt& receipt);

    GatewayEpochPointer serving_;
    /// In the gateway's Memory.
    std::uint64_t number_;
    std::unordered_map<ObjectId, Slot, ObjectHash> slots_;
    IntrusiveList<Watch> watches_;
};

}  // namespace sheepfold::volume

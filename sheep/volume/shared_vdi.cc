#include "volume/shared_vdi.h"

#include "base/log.h"

namespace sheepfold::volume {
namespace {

constexpr Duration kRepeatPause = 50ms;
/// A hand-over waits meanwhile, and must not give up first.
constexpr Duration kConfirmationTime = 2500ms;

bool is_aligned_in_memory(const Buffer& data) {
    return reinterpret_cast<std::uintptr_t>(data.data()) % kBlockBytes == 0;
}

}  // namespace

struct SharedVdi::Change {
    const Client& client;
    Piece piece;
    Buffer data;
    RangeLock& lock;
    bool was_sent = false;

    [[nodiscard]] bool has_data() const { return !data.empty() || !piece.is_aligned(); }
};

Task<> SharedVdi::pause(const Access& after) {
    if (ownership_->current().get() == &after) co_await context_.changed.wait_for(kRepeatPause);
}

Result<> SharedVdi::check_still_valid(const Client& client, const Access& access) {
    if (!client.closed && context_.cluster.has_lease() && ownership_->current().get() == &access) return {};
    return fail(Code::retry, "the VDI has changed meanwhile");
}

bool SharedVdi::has_only_new_layers(const Access& since) {
    const AccessPointer& access = ownership_->current();
    return access && access.get() != &since && access->claim == since.claim;
}

Task<Result<Findings>> SharedVdi::look_up(const Client& client, Lookup lookup) {
    RangeLock lock(locks_, RangeLock::Kind::read, lookup.index, lookup.range);
    while (true) {
        const auto admitted = co_await ownership_->admit(client);
        if (!admitted) co_return pass_on(admitted);
        const Access& access = **admitted;
        {
            const Gate::Pass pass(ownership_->passes());
            co_await lock.run();
            auto reading = access.chain->has_code() && lookup.with_data
                               ? shortcuts_.look_up(*admitted, lookup)
                               : access.chain->look_up(access.serving, lookup);
            auto findings = co_await reading;
            lock.rest();
            // A layer that has left the chain meanwhile may already be taking another VDI's blocks.
            if (ownership_->current().get() == &access && (findings || !is_passing(findings.error())))
                co_return findings;
        }
        co_await pause(access);
    }
}

Task<Result<>> SharedVdi::write(Attachment& attachment, Piece piece, Buffer data) {
    const Gate::Pass writing(attachment.writes);
    const Client& client = attachment.client;
    RangeLock lock(locks_, RangeLock::Kind::write, piece.index, piece.blocks());
    Change change{.client = client, .piece = piece, .data = std::move(data), .lock = lock};
    ownership_->note_write();
    Holdup holdup;
    if (attachment.unread_since) {
        if (auto timely = ownership_->park(holdup, *attachment.unread_since); !timely)
            co_return drop_late_writes(client, timely.error());
    }
    const OwnerGeneration generation_on_arrival = ownership_->generation();
    co_await lock.await_turn();
    if (auto timely = ownership_->park_if_late(holdup, generation_on_arrival); !timely)
        co_return drop_late_writes(client, timely.error());
    while (true) {
        const auto admitted = co_await ownership_->admit(client, &holdup);
        if (!admitted) co_return drop_late_writes(client, admitted.error());
        attachment.unread_since.reset();
        {
            const Gate::Pass pass(ownership_->passes());
            if (const OwnerGeneration generation = (*admitted)->claim.generation;
                attachment.path.number == 0) {
                confirmed_ = {};
            } else if (confirmed_ != std::pair(attachment.path.number, generation)) {
                if (auto used = co_await confirm_path(attachment, generation); !used) co_return used;
            }
            auto outcome = co_await try_write(**admitted, change);
            shortcuts_.note_write((*admitted)->serving->memory, piece.index, piece.blocks());
            if (outcome || !is_passing(outcome.error())) co_return outcome;
            // If only some holders have it, the epoch has ended, and peering settles it before anything is
            // read.
            lock.rest();
            if (change.was_sent || !has_only_new_layers(**admitted)) ownership_->park(holdup, **admitted);
        }
        co_await pause(**admitted);
    }
}

/// The write holds its place in line and keeps the VDI here. So if the client still uses the path, any
/// repeat comes after it.
Task<Result<>> SharedVdi::confirm_path(Attachment& attachment, OwnerGeneration generation) {
    const std::pair wanted(attachment.path.number, generation);
    const auto turn = co_await confirming_.acquire();
    if (confirmed_ == wanted) co_return {};
    if (attachment.client.closed) co_return fail(Code::closed, "the volume has been closed");
    confirmed_ = {};
    Task<bool> asking = attachment.path.is_still_used(now() + kConfirmationTime);
    if (const bool answered = co_await asking; answered) {
        confirmed_ = wanted;
        co_return {};
    }
    log::warning("dropping the writes of a client at {}, which seems to have given up that path",
                 attachment.info.remote_host);
    close(attachment.client);
    if (attachment.hang_up) attachment.hang_up();
    co_return fail(Code::closed, "the client has given up the path");
}

std::unexpected<Error> SharedVdi::drop_late_writes(const Client& client, const Error& cause) {
    if (cause.code == Code::closed && !client.closed) {
        log::warning("closing the clients with writes that wait: {}", cause.message);
        // Those in line behind this one are as late.
        revoke(Whom::writers);
    }
    return std::unexpected(cause);
}

Task<Result<>> SharedVdi::try_write(const Access& access, Change& change) {
    if (change.piece.end_in_vdi() > access.size)
        co_return fail(Code::invalid, "a rollback has made the VDI smaller");
    Writer& writer = *access.writer;
    const BlockRange range = change.piece.blocks();
    const std::uint16_t buckets = access.serving->buckets();
    const auto ticket =
        co_await writer.prepare(access.chain->write_target().object(change.piece.index, buckets),
                                change.has_data() ? range.count : 0, change.client.priority);
    if (!ticket) co_return pass_on(ticket);
    std::optional<Writer::Ticket> above;
    if (access.chain->is_sinking()) {
        auto prepared =
            co_await writer.prepare(access.chain->layers().front().object(change.piece.index, buckets), 0);
        if (!prepared) co_return pass_on(prepared);
        above.emplace(std::move(*prepared));
    }

    co_await change.lock.run();
    Buffer blocks = change.data;
    if (change.data.empty()) {
        const auto needless = co_await changes_nothing(access, change, *ticket);
        if (!needless) co_return pass_on(needless);
        if (*needless) co_return check_still_valid(change.client, access);
    }
    if (!change.piece.is_aligned() || !is_aligned_in_memory(blocks)) {
        auto filled = co_await fill_edges(access, change);
        if (!filled) co_return pass_on(filled);
        blocks = std::move(*filled);
    }
    if (auto valid = check_still_valid(change.client, access); !valid) co_return valid;

    change.was_sent = true;
    auto outcome = co_await writer.send(*ticket, range, std::move(blocks));
    if (outcome && above && above->object_exists())
        outcome = co_await writer.send(*above, range, Buffer(), Write::Filler::nothing);
    co_return outcome;
}

/// Zeroing what was never written must be cheap: image tools do it to whole disks.
Task<Result<bool>> SharedVdi::changes_nothing(const Access& access, const Change& change,
                                              const Writer::Ticket& ticket) {
    if (ticket.object_exists() && change.piece.is_aligned()) co_return false;
    if (!ticket.object_exists() && access.chain->layers().size() == 1) co_return true;
    const Lookup lookup{.index = change.piece.index, .range = change.piece.blocks(), .with_data = false};
    const auto map = co_await access.chain->look_up(access.serving, lookup);
    if (!map) co_return pass_on(map);
    co_return !map->has_data() && !map->has_loss();
}

/// The piece's whole blocks, with what they hold now around the new bytes.
Task<Result<Buffer>> SharedVdi::fill_edges(const Access& access, const Change& change) {
    const Piece& piece = change.piece;
    const BlockRange range = piece.blocks();
    Buffer blocks(range.count * kBlockBytes);
    const bool ragged_start = piece.offset % kBlockBytes != 0;
    // Nothing lies past the end, so a last block that is lost can be overwritten too.
    const bool ragged_end =
        (piece.offset + piece.length) % kBlockBytes != 0 && piece.end_in_vdi() < access.size;
    fill_zeros(block_at(blocks, range.count - 1));
    std::vector<std::uint32_t> edges;
    if (ragged_start) edges.push_back(0);
    if (ragged_end && (!ragged_start || range.count > 1)) edges.push_back(range.count - 1);
    for (const std::uint32_t edge : edges) {
        const Lookup lookup{.index = piece.index, .range = {.first = range.first + edge, .count = 1}};
        const auto old = co_await access.chain->look_up(access.serving, lookup);
        if (!old) co_return pass_on(old);
        fill_zeros(block_at(blocks, edge));
        copy_bytes(old->data.bytes(), block_at(blocks, edge));
    }
    const MutableBytes middle = blocks.bytes().subspan(piece.offset % kBlockBytes, piece.length);
    if (change.data.empty()) fill_zeros(middle);
    copy_bytes(change.data.bytes(), middle);
    co_return blocks;
}

Task<Result<>> SharedVdi::rearrange(const Client& client, std::uint32_t index, const Attempt& attempt) {
    RangeLock lock(locks_, RangeLock::Kind::write, index, kWholeObject);
    co_await lock.await_turn();
    const auto admitted = co_await ownership_->admit(client);
    if (!admitted) co_return pass_on(admitted);
    const Gate::Pass pass(ownership_->passes());
    // Blocks only move down, ahead of any read, so reads need not wait.
    co_return co_await attempt(**admitted);
}

void SharedVdi::close(Client& client) {
    client.closed = true;
    context_.changed.notify_all();
}

void SharedVdi::revoke(Whom whom) {
    IntrusiveList<Attachment> spared;
    while (!attachments_.empty()) {
        Attachment& attachment = attachments_.front();
        if (whom == Whom::writers && attachment.writes.empty()) {
            spared.push_back(attachment);
            continue;
        }
        attachment.unlink();
        close(attachment.client);
        if (attachment.hang_up) attachment.hang_up();
    }
    while (!spared.empty()) attachments_.push_back(spared.front());
}

void SharedVdi::tell_size(std::uint64_t size) {
    for (const Attachment& attachment : attachments_) {
        if (attachment.see_size) attachment.see_size(size);
    }
}

}  // namespace sheepfold::volume

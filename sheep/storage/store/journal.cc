#include "storage/store/journal.h"

#include <algorithm>

#include "sheepfold/base/invariant.h"

namespace sheepfold::store {
namespace {

constexpr std::string_view kMagic = "SFJF";
constexpr std::size_t kSignedBytes = 4 + 8 + 4 + 4 + 8;
constexpr std::size_t kHeaderBytes = kSignedBytes + 8;
constexpr std::uint64_t kMaxFrameBlocks = 8 * kMiB / kBlockBytes;
constexpr std::uint64_t kPreparedShare = 128;
constexpr std::uint64_t kReadAheadBlocks = kMiB / kBlockBytes;

/// Gives the inline runs consecutive places from `position` on, and shows each to `visit`.
template <typename Visitor>
void place_inline_runs(std::span<Transaction> group, std::uint64_t position, Visitor visit) {
    for (Transaction& transaction : group) {
        for (Update& update : transaction.updates) {
            for (Run& run : update.runs) {
                if (run.place.kind != Place::Kind::journal) continue;
                run.place = Place::at(Place::Kind::journal, position);
                visit(update.object, run);
                position += run.range.count;
            }
        }
    }
}

std::unexpected<Error> refusal(std::string_view cause) {
    return fail(Code::corrupt,
                "{}, so acknowledged writes would be lost. Start this sheep on an empty directory to have it "
                "refilled from the other copies",
                cause);
}

}  // namespace

Journal::Journal(File& file, std::uint64_t blocks, std::uint64_t secret, std::uint64_t start)
    : file_(file), blocks_(blocks), secret_(secret), tail_(start), head_(start) {}

std::uint64_t Journal::frame_blocks(std::size_t record_bytes, std::uint64_t inline_blocks) {
    return divide_up(kHeaderBytes + record_bytes, kBlockBytes) + inline_blocks;
}

std::uint64_t Journal::max_frame_blocks() const {
    return std::min(blocks_ / 4, kMaxFrameBlocks);
}

Task<Result<>> Journal::append(std::span<Transaction> group) {
    Encoder records;
    std::uint64_t inline_blocks = 0;
    for (const Transaction& transaction : group) {
        transaction.encode(records);
        inline_blocks += transaction.inline_blocks();
    }
    const std::uint64_t count = frame_blocks(records.view().size(), inline_blocks);
    INVARIANT(count <= max_frame_blocks() && count <= free_blocks());

    Encoder header;
    header.raw(kMagic).put(head_, static_cast<std::uint32_t>(records.view().size()),
                           static_cast<std::uint32_t>(inline_blocks), hash_bytes(records.view(), secret_));
    header.put(hash_bytes(header.view(), secret_));

    const Buffer frame(count * kBlockBytes);
    fill_zeros(block_at(frame, count - inline_blocks - 1));
    copy_bytes(as_bytes(header.view()), frame.bytes());
    copy_bytes(as_bytes(records.view()), frame.bytes().subspan(kHeaderBytes));
    place_inline_runs(group, head_ + count - inline_blocks, [&](const ObjectId&, const Run& run) {
        copy_bytes(run.data.bytes(), frame.bytes().subspan((run.place.block - head_) * kBlockBytes));
    });

    if (head_ < blocks_ && head_ + count > prepared_) {
        if (auto prepared = co_await prepare_space(head_ + count); !prepared) co_return prepared;
    }
    std::uint64_t slot = head_ % blocks_;
    for (Bytes rest = frame.bytes(); !rest.empty(); slot = 0) {
        const Bytes part = rest.first(std::min(rest.size(), (blocks_ - slot) * kBlockBytes));
        auto written = co_await file_.write(slot * kBlockBytes, std::span(&part, 1), Durability::on_return);
        if (!written) co_return written;
        rest = rest.subspan(part.size());
    }
    head_ += count;
    co_return {};
}

/// In the first round, a write into space that was only reserved must also sync the file system's records.
/// Writing zeros ahead does that once for many frames.
Task<Result<>> Journal::prepare_space(std::uint64_t from) {
    prepared_ = std::min(from + blocks_ / kPreparedShare, blocks_);
    if (from >= prepared_) co_return {};
    const Buffer zeros = Buffer::zeroed((prepared_ - from) * kBlockBytes);
    const Bytes bytes = zeros.bytes();
    co_return co_await file_.write(from * kBlockBytes, std::span(&bytes, 1), Durability::on_return);
}

Task<Result<>> Journal::read(std::uint64_t position, MutableBytes into) {
    for (std::uint64_t slot = position % blocks_; !into.empty(); slot = 0) {
        const MutableBytes part = into.first(std::min(into.size(), (blocks_ - slot) * kBlockBytes));
        if (auto done = co_await file_.read(slot * kBlockBytes, part); !done) co_return done;
        into = into.subspan(part.size());
    }
    co_return {};
}

std::optional<Journal::Header> Journal::header_in(Bytes block) const {
    Decoder in(block);
    if (in.raw(kMagic.size()) != kMagic) return std::nullopt;
    Header header;
    in.into(header.position, header.record_bytes, header.inline_blocks, header.records_checksum);
    const bool intact = in.get<std::uint64_t>() == hash_bytes(as_text(block.first(kSignedBytes)), secret_);
    if (!intact || header.blocks() > max_frame_blocks()) return std::nullopt;
    return header;
}

Task<Result<Buffer>> Journal::peek(std::uint64_t position, std::uint64_t count) {
    if (position < window_position_ || position + count > window_position_ + window_.size() / kBlockBytes) {
        window_ = Buffer(std::max(count, std::min(kReadAheadBlocks, blocks_)) * kBlockBytes);
        window_position_ = position;
        if (auto done = co_await read(position, window_.bytes()); !done) co_return pass_on(done);
    }
    co_return window_.slice((position - window_position_) * kBlockBytes, count * kBlockBytes);
}

Task<Result<bool>> Journal::has_frame_within(std::uint64_t position, std::uint64_t count) {
    for (const std::uint64_t end = position + count; position < end; ++position) {
        const auto block = co_await peek(position, 1);
        if (!block) co_return pass_on(block);
        // One of a later round means that the ring has gone on past here.
        const auto header = header_in(block->bytes());
        if (header && header->position >= position) co_return true;
    }
    co_return false;
}

Task<Result<>> Journal::check_start() {
    if (head_ == 0) co_return {};
    const auto goes_on = co_await has_frame_within(head_, max_frame_blocks() + 1);
    if (!goes_on) co_return pass_on(goes_on);
    if (*goes_on) co_return {};
    for (std::uint64_t position = head_ - std::min(head_, max_frame_blocks()); position < head_; ++position) {
        const auto block = co_await peek(position, 1);
        if (!block) co_return pass_on(block);
        const auto header = header_in(block->bytes());
        if (header && header->position + header->blocks() == head_) co_return {};
    }
    co_return refusal("the journal is damaged, or older than the index");
}

Task<Result<std::optional<std::vector<Transaction>>>> Journal::replay_next() {
    const auto first = co_await peek(head_, 1);
    if (!first) co_return pass_on(first);
    const auto header = header_in(first->bytes());
    if (header && header->position > head_) co_return refusal("the index is older than the journal");
    if (!header || header->position != head_) co_return co_await end_replay();

    const std::uint64_t count = header->blocks();
    const auto frame = co_await peek(head_, count);
    if (!frame) co_return pass_on(frame);
    const std::string_view records = as_text(frame->bytes().subspan(kHeaderBytes, header->record_bytes));
    if (hash_bytes(records, secret_) != header->records_checksum) co_return co_await end_replay();

    std::vector<Transaction> group;
    std::uint64_t inline_blocks = 0;
    for (Decoder in(records); in.remaining() > 0;) {
        auto transaction = Transaction::decode(in);
        if (!transaction) co_return pass_on(transaction);
        inline_blocks += transaction->inline_blocks();
        group.push_back(std::move(*transaction));
    }
    if (inline_blocks != header->inline_blocks) co_return fail(Code::corrupt, "a journal frame is malformed");

    bool data_intact = true;
    place_inline_runs(group, head_ + count - inline_blocks, [&](const ObjectId& object, const Run& run) {
        for (std::uint32_t i = 0; i < run.range.count; ++i) {
            const Bytes block = block_at(*frame, run.place.block - head_ + i);
            data_intact &= block_checksum(object, run.range.first + i, block) == run.checksums[i];
        }
    });
    if (!data_intact) {
        // With a successor the frame was once whole, and its bad blocks are mended like any others.
        const auto followed = co_await has_frame_within(head_ + count, max_frame_blocks() + 1);
        if (!followed) co_return pass_on(followed);
        if (!*followed) co_return co_await end_replay();
    }
    head_ += count;
    co_return group;
}

Task<Result<std::optional<std::vector<Transaction>>>> Journal::end_replay() {
    const auto followed = co_await has_frame_within(head_ + 1, max_frame_blocks());
    if (!followed) co_return pass_on(followed);
    if (*followed) {
        co_return refusal(fmt::format(
            "the journal is damaged at block {}, or the index is older than the journal", head_ % blocks_));
    }
    window_ = {};
    // After kill -9, the last frame may be readable and yet not durable.
    if (auto synced = co_await file_.sync(); !synced) co_return pass_on(synced);
    co_return std::nullopt;
}

}  // namespace sheepfold::store

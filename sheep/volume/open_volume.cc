#include "volume/open_volume.h"

#include "volume/mapping.h"

namespace sheepfold::volume {
namespace {

/// For zeroing, whose range has no limit.
constexpr std::size_t kPiecesAtOnce = 64;

/// Whole blocks, or else part of one.
Piece first_piece_to_zero(std::uint64_t offset, std::uint64_t end) {
    Piece piece = Piece::first_of(offset, end);
    if (piece.offset % kBlockBytes != 0) {
        piece.length = std::min<std::uint32_t>(piece.length, kBlockBytes - piece.offset % kBlockBytes);
    } else if (piece.length > kBlockBytes) {
        piece.length -= static_cast<std::uint32_t>(piece.length % kBlockBytes);
    }
    return piece;
}

class OpenVolume final : public Volume {
public:
    OpenVolume(Gateway& gateway, const VolumeInfo& vdi)
        : gateway_(gateway),
          vdi_(vdi.id),
          shared_(gateway.shared(vdi.id)),
          meter_(gateway.meter(vdi.id)),
          size_(vdi.size),
          read_only_(vdi.read_only) {
        attachment_.info = vdi;
        attachment_.client.is_attached = true;
        attachment_.client.name = vdi.client;
        shared_->attach(attachment_);
        if (vdi.staged) attachment_.client.priority = Priority::background;
    }

    [[nodiscard]] std::uint64_t size() const override { return size_; }
    [[nodiscard]] bool read_only() const override { return read_only_; }
    void close() override { shared_->close(attachment_.client); }
    void on_revoked(std::function<void()> hang_up) override { attachment_.hang_up = std::move(hang_up); }

    void set_path(Path path) override { attachment_.path = std::move(path); }

    void on_resized(std::function<void()> tell) override {
        attachment_.see_size = [this, tell = std::move(tell)](std::uint64_t size) {
            if (std::exchange(size_, size) != size) tell();
        };
        if (const catalog::Vdi* vdi = gateway_.context().cluster.view().catalog->find(vdi_))
            attachment_.see_size(vdi->size);
    }

    [[nodiscard]] Mark mark() const override {
        return {.time = now(), .generation = shared_->ownership().generation()};
    }
    void set_unread_since(std::optional<Mark> mark) override {
        if (!mark || !attachment_.unread_since) attachment_.unread_since = mark;
    }

    Task<Result<Buffer>> read(std::uint64_t offset, std::uint64_t length) override {
        return account(Direction::read, length, read_pieces(offset, length));
    }

    Task<Result<>> write(std::uint64_t offset, Buffer data) override {
        const std::uint64_t length = data.size();
        return account(Direction::write, length, write_pieces(offset, std::move(data)));
    }

    Task<Result<>> zero(std::uint64_t offset, std::uint64_t length) override {
        return account(Direction::write, 0, zero_pieces(offset, length));
    }

    Task<Result<std::vector<Extent>>> extents(std::uint64_t offset, std::uint64_t length,
                                              std::size_t most) override {
        return changes(VdiId(), offset, length, most);
    }

    Task<Result<std::vector<Extent>>> changes(VdiId snapshot, std::uint64_t offset, std::uint64_t length,
                                              std::size_t most) override {
        if (auto valid = check(offset, length, kMaxVdiBytes, false); !valid) co_return pass_on(valid);
        const MapRequest request{
            .vdi = vdi_, .since = snapshot, .offset = offset, .length = length, .most_extents = most};
        co_return co_await map_range(gateway_, attachment_.client, request);
    }

private:
    /// Counts a request, and holds its answer to the limits.
    template <typename T>
    Task<Result<T>> account(Direction direction, std::uint64_t bytes, Task<Result<T>> request) {
        const Instant began = now();
        Result<T> outcome = co_await request;
        if (!outcome) co_return outcome;
        Instant ended = gateway_.context().last_request_at = now();
        if (shared_->ownership().is_limited()) {
            co_await shared_->ownership().pace(attachment_.client, bytes);
            const Instant done = std::exchange(ended, now());
            meter_->throttled += ended - done;
        }
        (direction == Direction::read ? meter_->reads : meter_->writes).add(bytes, ended - began);
        meter_->recent.add(ended, direction, ended - began);
        gateway_.history().add(ended, direction, ended - began);
        co_return outcome;
    }

    Task<Result<Buffer>> read_pieces(std::uint64_t offset, std::uint64_t length) {
        if (auto valid = check(offset, length, kMaxRequestBytes, false); !valid) co_return pass_on(valid);
        const std::uint64_t end = offset + length;
        if (length > 0 && Piece::first_of(offset, end).length == length)
            co_return co_await read_piece(Piece::first_of(offset, end));

        std::vector<Task<Result<Buffer>>> reads;
        for (; offset < end; offset += Piece::first_of(offset, end).length)
            reads.push_back(read_piece(Piece::first_of(offset, end)));
        const auto parts = co_await when_all(std::move(reads));
        Buffer whole(length);
        MutableBytes rest = whole.bytes();
        for (const Result<Buffer>& part : parts) {
            if (!part) co_return part;
            copy_bytes(part->bytes(), rest);
            rest = rest.subspan(part->size());
        }
        co_return whole;
    }

    Task<Result<>> write_pieces(std::uint64_t offset, Buffer data) {
        if (auto valid = check(offset, data.size(), kMaxRequestBytes, true); !valid) co_return valid;
        std::vector<Task<Result<>>> writes;
        for (std::uint64_t done = 0; done < data.size();) {
            const Piece piece = Piece::first_of(offset + done, offset + data.size());
            if (piece.length == data.size())
                co_return co_await shared_->write(attachment_, piece, std::move(data));
            writes.push_back(shared_->write(attachment_, piece, data.slice(done, piece.length)));
            done += piece.length;
        }
        co_return co_await all_succeed(std::move(writes));
    }

    Task<Result<>> zero_pieces(std::uint64_t offset, std::uint64_t length) {
        if (auto valid = check(offset, length, kMaxVdiBytes, true); !valid) co_return valid;
        const std::uint64_t end = offset + length;
        while (offset < end) {
            std::vector<Task<Result<>>> writes;
            while (offset < end && writes.size() < kPiecesAtOnce) {
                const Piece piece = first_piece_to_zero(offset, end);
                writes.push_back(shared_->write(attachment_, piece, Buffer()));
                offset += piece.length;
            }
            if (auto done = co_await all_succeed(std::move(writes)); !done) co_return done;
            co_await breathe();
        }
        co_return {};
    }

    [[nodiscard]] Result<> check(std::uint64_t offset, std::uint64_t length, std::uint64_t limit,
                                 bool changes) const {
        if (changes && read_only_) return fail(Code::invalid, "the VDI is open for reading only");
        if (offset > size_ || length > size_ - offset) {
            return fail(Code::invalid, "offset {} + length {} is past the end, at {}", offset, length, size_);
        }
        if (length > limit) return fail(Code::invalid, "a request may carry at most {} bytes", limit);
        return {};
    }

    Task<Result<Buffer>> read_piece(Piece piece) {
        const Lookup lookup{.index = piece.index, .range = piece.blocks()};
        const auto findings = co_await shared_->look_up(attachment_.client, lookup);
        if (!findings) co_return pass_on(findings);
        if (findings->data.empty()) co_return Buffer::zeroed(piece.length);
        co_return findings->data.slice(piece.offset % kBlockBytes, piece.length);
    }

    Gateway& gateway_;
    VdiId vdi_;
    std::shared_ptr<SharedVdi> shared_;
    std::shared_ptr<Meter> meter_;
    std::uint64_t size_;
    bool read_only_;
    SharedVdi::Attachment attachment_;
};

}  // namespace

std::unique_ptr<Volume> open_volume(Gateway& gateway, const VolumeInfo& vdi) {
    return std::make_unique<OpenVolume>(gateway, vdi);
}

}  // namespace sheepfold::volume

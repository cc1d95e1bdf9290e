#include "frontend/nvme/io_queue.h"

#include "base/log.h"
#include "sheepfold/base/codec.h"

namespace sheepfold::nvme {
namespace {

/// A host may use an entry again before the sending of its last completion has ended here.
constexpr std::size_t kMostUnanswered = std::size_t{2} * kMaxQueueEntries;
constexpr net::Account::Bounds kQueueInFlight{.bytes = 64 * kMiB, .requests = kMostUnanswered};
constexpr std::size_t kTrimRangeBytes = 16;

struct Sectors {
    std::uint64_t first = 0;
    std::uint64_t count = 0;

    static Sectors of(const Command& command) {
        return {.first = command.at<std::uint64_t>(40),
                .count = command.at<std::uint16_t>(48) + std::uint64_t{1}};
    }
    [[nodiscard]] bool lie_within(const volume::Volume& volume) const {
        const std::uint64_t all = volume.size() / kSectorBytes;
        return first <= all && count <= all - first;
    }
    [[nodiscard]] std::uint64_t offset() const { return first * kSectorBytes; }
    [[nodiscard]] std::uint64_t length() const { return count * kSectorBytes; }
};

Status vet_command(const Command& command, const volume::Volume& volume) {
    const std::uint8_t code = command.opcode();
    if (code == opcode::kFlush && command.name_space() == kAllNamespaces) return Status::success;
    if (code > opcode::kRead && code != opcode::kWriteZeroes && code != opcode::kDatasetManagement)
        return Status::invalid_opcode;
    if (command.name_space() != kNamespace) return Status::invalid_namespace;
    const bool is_fused = (command.at<std::uint8_t>(1) & 0b11U) != 0;
    if (is_fused) return Status::invalid_field;
    if (code == opcode::kFlush) return Status::success;
    if (code != opcode::kRead && volume.read_only()) return Status::write_protected;
    if (code == opcode::kDatasetManagement) {
        // Some hosts send room for the most ranges, however many they use.
        const std::uint64_t used = (command.at<std::uint8_t>(40) + std::uint64_t{1}) * kTrimRangeBytes;
        return command.check_transfer(std::max<std::uint64_t>(used, command.length()));
    }
    if (!Sectors::of(command).lie_within(volume)) return Status::out_of_range;
    if (code == opcode::kRead && !command.data.empty()) return Status::invalid_descriptor;
    return code == opcode::kWriteZeroes ? Status::success
                                        : command.check_transfer(Sectors::of(command).length());
}

bool moves_data(const Command& command) {
    return command.opcode() != opcode::kFlush && command.opcode() != opcode::kWriteZeroes;
}

Status status_for(Code code) {
    switch (code) {
        case Code::full: return Status::capacity_exceeded;
        case Code::denied: return Status::reservation_conflict;
        case Code::corrupt: return Status::unrecovered_read_error;
        case Code::missing: return Status::invalid_namespace;
        case Code::invalid: return Status::out_of_range;
        default: return Status::internal_error;
    }
}

Result<Completion> without_data(const Result<>& outcome) {
    if (!outcome) return pass_on(outcome);
    return Completion();
}

}  // namespace

Task<Result<>> IoQueue::run() {
    net::Account account(link_->channel(), kQueueInFlight, info_.budget);
    account.ignore_end();
    open_volume();
    Result<> ended;
    while (ended && volume_) {
        auto command = co_await link_->receive();
        if (!command) {
            ended = pass_on(command);
        } else if (unanswered_ >= kMostUnanswered || !running_.insert(command->id()).second) {
            ended = fail(Code::invalid, "it has overrun its queue, or given two commands one id");
        } else if (volume_) {
            spawn(serve(std::move(*command), account));
        }
    }
    if (volume_) std::exchange(volume_, nullptr)->close();
    co_await link_->end();
    co_await pending_.drained();
    co_return ended || ended.error().code == Code::closed ? Result<>() : ended;
}

void IoQueue::open_volume() {
    volume_ = volumes_.open(info_);
    volume_->on_revoked([link = link_] { link->close(); });
    // The admin queue tells the host.
    volume_->on_resized([] {});
    volume_->set_path(path_);
}

void IoQueue::hang_up() {
    link_->close();
    if (volume_) std::exchange(volume_, nullptr)->close();
}

void IoQueue::abort(std::uint16_t command) {
    if (!volume_ || !running_.contains(command)) return;
    aborted_.insert(command);
    volume_->close();
    open_volume();
}

Task<> IoQueue::serve(Command command, net::Account& account) {
    const Gate::Pass pass(pending_);
    ++unanswered_;
    const VolumePointer volume = volume_;
    Result<Completion> outcome = Completion{.status = vet_command(command, *volume)};
    std::optional<net::Account::Share> share;
    if (outcome->status == Status::success) {
        const net::Use use = command.opcode() == opcode::kRead ? net::Use::reading : net::Use::writing;
        const std::uint64_t bytes = moves_data(command) ? command.length() : 0;
        share = command.data.empty() ? account.try_take(bytes, use) : account.overdraw(bytes, use);
        if (!share) share = co_await account.take(bytes, use);
        outcome = co_await carry_out(command, *volume);
    }
    const bool was_aborted = aborted_.erase(command.id()) > 0;
    running_.erase(command.id());
    if (outcome || outcome.error().code != Code::closed) {
        link_->complete(command.id(),
                        outcome ? std::move(*outcome) : report_failure(command, outcome.error()));
    } else if (volume_ && volume != volume_) {
        link_->complete(command.id(), {.status = was_aborted ? Status::aborted : Status::interrupted});
    } else {
        // A host passes an error on to its user, but repeats the commands of a lost connection.
        hang_up();
    }
    co_await link_->channel().flushed();
    --unanswered_;
}

Task<Result<Completion>> IoQueue::carry_out(Command& command, volume::Volume& volume) {
    const Sectors sectors = Sectors::of(command);
    if (command.opcode() == opcode::kFlush) co_return Completion();
    if (command.opcode() == opcode::kWriteZeroes)
        co_return without_data(co_await volume.zero(sectors.offset(), sectors.length()));
    if (command.opcode() == opcode::kRead) {
        auto data = co_await volume.read(sectors.offset(), sectors.length());
        if (!data) co_return pass_on(data);
        co_return Completion{.data = std::move(*data)};
    }
    if (command.data.empty()) {
        auto data = co_await link_->fetch(command);
        if (!data && data.error().code == Code::corrupt)
            co_return Completion{.status = Status::transport_error};
        if (!data) {
            hang_up();
            co_return pass_on(data);
        }
        command.data = std::move(*data);
    }
    if (command.opcode() == opcode::kDatasetManagement) co_return co_await trim(command, volume);
    co_return without_data(co_await volume.write(sectors.offset(), std::move(command.data)));
}

Task<Result<Completion>> IoQueue::trim(const Command& command, volume::Volume& volume) {
    const bool deallocates = (command.dword(11) & 0b100U) != 0;
    const std::string_view list = as_text(command.data.bytes());
    std::vector<Sectors> ranges;
    for (std::size_t i = 0; deallocates && i <= command.at<std::uint8_t>(40); ++i) {
        ranges.push_back({.first = field<std::uint64_t>(list, i * kTrimRangeBytes + 8),
                          .count = field<std::uint32_t>(list, i * kTrimRangeBytes + 4)});
        if (!ranges.back().lie_within(volume)) co_return Completion{.status = Status::out_of_range};
    }
    for (const Sectors& range : ranges) {
        if (range.count == 0) continue;
        if (auto done = co_await volume.zero(range.offset(), range.length()); !done) co_return pass_on(done);
    }
    co_return Completion();
}

Completion IoQueue::report_failure(const Command& command, const Error& failure) {
    log::write(std::exchange(failed_before_, true) ? log::Level::debug : log::Level::warning,
               fmt::format("the NVMe command {:#04x} on @{} failed: {}", command.opcode(), info_.id.value,
                           failure.message));
    return {.status = status_for(failure.code)};
}

}  // namespace sheepfold::nvme

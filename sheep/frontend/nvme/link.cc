#include "frontend/nvme/link.h"

#include <isa-l/crc.h>

#include "sheepfold/async/thread.h"
#include "sheepfold/base/codec.h"

namespace sheepfold::nvme {
namespace {

namespace pdu {
constexpr std::uint8_t kOpenRequest = 0;
constexpr std::uint8_t kOpenResponse = 1;
constexpr std::uint8_t kHostEnds = 2;
constexpr std::uint8_t kControllerEnds = 3;
constexpr std::uint8_t kCommand = 4;
constexpr std::uint8_t kResponse = 5;
constexpr std::uint8_t kHostData = 6;
constexpr std::uint8_t kControllerData = 7;
constexpr std::uint8_t kReadyToTransfer = 9;

constexpr unsigned kHasHeaderDigest = 1;
constexpr unsigned kHasDataDigest = 2;
constexpr unsigned kIsLast = 4;

constexpr std::size_t kCommonBytes = 8;
constexpr std::size_t kOpenBytes = 128;
constexpr std::size_t kCommandBytes = 72;
constexpr std::size_t kOtherBytes = 24;
constexpr std::size_t kDigestBytes = 4;
}  // namespace pdu

/// The host holds memory of the node meanwhile.
constexpr Duration kTransferPatience = 30s;
constexpr Duration kFarewellTime = 1s;

/// CRC32C.
std::string digest_of(Bytes bytes) {
    auto* start = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    const std::uint32_t crc = ~crc32_iscsi(start, static_cast<int>(bytes.size()), UINT32_MAX);
    return Structure(pdu::kDigestBytes).set(0, pdu::kDigestBytes, crc).take();
}

bool is_worth_repeating(Status status) {
    return status == Status::success || status == Status::aborted || status == Status::interrupted ||
           status == Status::transport_error || status == Status::controller_busy;
}

Task<bool> flush_channel(std::shared_ptr<Channel> channel) {
    co_await channel->flushed();
    co_return true;
}

}  // namespace

Task<Result<>> Link::open() {
    header_.resize(pdu::kCommonBytes);
    if (auto got = co_await channel_->read(as_writable_bytes(header_)); !got) co_return got;
    if (header_field<std::uint8_t>(0) != pdu::kOpenRequest ||
        header_field<std::uint8_t>(2) != pdu::kOpenBytes || header_field<std::uint32_t>(4) != pdu::kOpenBytes)
        co_return refuse(Fault::field, 0, "it does not speak NVMe over TCP");
    header_.resize(pdu::kOpenBytes);
    if (auto got = co_await channel_->read(as_writable_bytes(header_).subspan(pdu::kCommonBytes)); !got)
        co_return got;
    if (header_field<std::uint16_t>(8) != 0)
        co_return refuse(Fault::unsupported, 8, "its PDUs have a newer format");
    if (header_field<std::uint8_t>(10) > 31)
        co_return refuse(Fault::field, 10, "it wants too large an alignment");
    host_alignment_ = 4 * (header_field<std::uint8_t>(10) + std::size_t{1});
    const unsigned digests = header_field<std::uint8_t>(11) & (pdu::kHasHeaderDigest | pdu::kHasDataDigest);

    Structure response(pdu::kOpenBytes);
    send(pdu::kOpenResponse, response.set(11, 1, digests).set(12, 4, kMaxTransferBytes));
    has_header_digests_ = (digests & pdu::kHasHeaderDigest) != 0;
    has_data_digests_ = (digests & pdu::kHasDataDigest) != 0;
    co_return {};
}

void Link::set_queue(std::uint16_t id, std::uint16_t entries) {
    queue_ = id;
    entries_ = entries;
}

Task<Result<std::uint32_t>> Link::read_header() {
    header_.resize(pdu::kCommonBytes);
    if (auto got = co_await channel_->read(as_writable_bytes(header_)); !got) co_return pass_on(got);
    const auto type = header_field<std::uint8_t>(0);
    if (type == pdu::kHostEnds) co_return fail(Code::closed, "the host has ended the connection");
    if (type != pdu::kCommand && type != pdu::kHostData)
        co_return refuse(Fault::field, 0, "a PDU has an unknown type");
    const std::size_t size = type == pdu::kCommand ? pdu::kCommandBytes : pdu::kOtherBytes;
    if (header_field<std::uint8_t>(2) != size)
        co_return refuse(Fault::field, 2, "a header has the wrong length");
    const unsigned flags = header_field<std::uint8_t>(1);
    if (((flags & pdu::kHasHeaderDigest) != 0) != has_header_digests_)
        co_return refuse(Fault::field, 1, "a header's digest is not as agreed");

    const std::size_t end = size + (has_header_digests_ ? pdu::kDigestBytes : 0);
    header_.resize(end);
    if (auto got = co_await channel_->read(as_writable_bytes(header_).subspan(pdu::kCommonBytes)); !got)
        co_return pass_on(got);
    if (has_header_digests_ && !header_.ends_with(digest_of(as_bytes(header_).first(size))))
        co_return refuse(Fault::digest, header_field<std::uint32_t>(size),
                         "a header does not match its digest");

    const std::size_t total = header_field<std::uint32_t>(4);
    if (total == end) co_return 0;
    const std::size_t start = header_field<std::uint8_t>(3);
    const std::size_t trailer = has_data_digests_ ? pdu::kDigestBytes : 0;
    if (start < end) co_return refuse(Fault::field, 3, "the data of a PDU begins within its header");
    if (total <= start + trailer) co_return refuse(Fault::field, 4, "a PDU is too short");
    if (((flags & pdu::kHasDataDigest) != 0) != has_data_digests_)
        co_return refuse(Fault::field, 1, "the data's digest is not as agreed");
    if (start > end) {
        if (auto skipped = co_await channel_->skip(start - end); !skipped) co_return pass_on(skipped);
    }
    co_return static_cast<std::uint32_t>(total - start - trailer);
}

Task<Result<bool>> Link::read_data(MutableBytes into) {
    if (auto got = co_await channel_->read(into); !got) co_return pass_on(got);
    if (!has_data_digests_) co_return true;
    std::string digest(pdu::kDigestBytes, '\0');
    if (auto got = co_await channel_->read(as_writable_bytes(digest)); !got) co_return pass_on(got);
    co_return digest == digest_of(into);
}

Task<Result<Command>> Link::receive() {
    while (true) {
        const auto length = co_await read_header();
        if (!length) co_return pass_on(length);
        if (header_field<std::uint8_t>(0) == pdu::kHostData) {
            if (auto taken = co_await receive_transfer(*length); !taken) co_return pass_on(taken);
            continue;
        }
        if (*length > kMaxCapsuleDataBytes) co_return refuse(Fault::limit, 0, "a capsule has too much data");
        Command command;
        header_.copy(command.entry.data(), command.entry.size(), pdu::kCommonBytes);
        if (*length > 0) {
            command.data = Buffer(*length);
            const auto intact = co_await read_data(command.data.bytes());
            if (!intact) co_return pass_on(intact);
            command.is_damaged = !*intact;
        }
        ++commands_received_;
        co_return command;
    }
}

Task<Result<>> Link::receive_transfer(std::uint32_t length) {
    const auto found = transfers_.find(header_field<std::uint16_t>(10));
    if (found == transfers_.end() || found->second->command != header_field<std::uint16_t>(8))
        co_return refuse(Fault::sequence, 0, "data has come that nobody asked for");
    const std::shared_ptr<Transfer> transfer = found->second;
    if (length == 0 || header_field<std::uint32_t>(16) != length)
        co_return refuse(Fault::field, 16, "a PDU has two lengths for its data");
    if (header_field<std::uint32_t>(12) != transfer->received ||
        length > transfer->data.size() - transfer->received)
        co_return refuse(Fault::range, 0, "data has come out of order, or too much of it");
    const auto intact = co_await read_data(transfer->data.bytes().subspan(transfer->received, length));
    if (!intact) co_return pass_on(intact);
    transfer->is_damaged |= !*intact;
    transfer->received += length;
    if (transfer->received == transfer->data.size()) transfer->progress.notify_all();
    co_return {};
}

Task<Result<Buffer>> Link::fetch(const Command& command) {
    while (transfers_.contains(next_tag_)) ++next_tag_;
    const std::uint16_t tag = next_tag_++;
    const auto transfer = transfers_[tag] = std::make_shared<Transfer>();
    transfer->command = command.id();
    transfer->data = Buffer(command.length());
    Structure ready(pdu::kOtherBytes);
    send(pdu::kReadyToTransfer, ready.set(8, 2, command.id()).set(10, 2, tag).set(16, 4, command.length()));

    const auto is_whole = [&transfer] { return transfer->received == transfer->data.size(); };
    const Instant deadline = now() + kTransferPatience;
    while (!is_whole() && !channel_->closed() && now() < deadline)
        co_await transfer->progress.wait_until(deadline);
    transfers_.erase(tag);
    if (!is_whole()) co_return fail(Code::closed, "the data of a command has not come");
    if (transfer->is_damaged) co_return fail(Code::corrupt, "data does not match its digest");
    co_return transfer->data;
}

void Link::complete(std::uint16_t command, Completion completion) {
    if (!completion.data.empty()) {
        Structure header(pdu::kOtherBytes);
        header.set(1, 1, pdu::kIsLast).set(8, 2, command).set(16, 4, completion.data.size());
        send(pdu::kControllerData, header, std::move(completion.data));
    }
    constexpr unsigned kDoNotRetry = 0x4000;
    const unsigned status =
        std::to_underlying(completion.status) | (is_worth_repeating(completion.status) ? 0 : kDoNotRetry);
    Structure response(pdu::kOtherBytes);
    response.set(8, 8, completion.result).set(16, 2, commands_received_ % entries_).set(18, 2, queue_);
    send(pdu::kResponse, response.set(20, 2, command).set(22, 2, status << 1U));
}

void Link::send(std::uint8_t type, Structure& header, Buffer data) {
    const std::size_t size = header.view().size();
    const std::size_t end = size + (has_header_digests_ ? pdu::kDigestBytes : 0);
    const std::size_t start = data.empty() ? end : divide_up(end, host_alignment_) * host_alignment_;
    const bool has_trailer = has_data_digests_ && !data.empty();
    const unsigned flags = field<std::uint8_t>(header.view(), 1) |
                           (has_header_digests_ ? pdu::kHasHeaderDigest : 0) |
                           (has_trailer ? pdu::kHasDataDigest : 0);
    header.set(0, 1, type).set(1, 1, flags).set(2, 1, size).set(3, 1, data.empty() ? 0 : start);
    header.set(4, 4, start + data.size() + (has_trailer ? pdu::kDigestBytes : 0));

    std::string head = header.take();
    if (has_header_digests_) head += digest_of(as_bytes(head));
    head.resize(start);
    channel_->send(head);
    if (data.empty()) return;
    const std::string trailer = has_trailer ? digest_of(data.bytes()) : "";
    channel_->send(std::move(data));
    if (has_trailer) channel_->send(trailer);
}

std::unexpected<Error> Link::refuse(Fault fault, std::uint32_t offset, std::string_view reason) {
    Structure end(pdu::kOtherBytes + header_.size());
    end.set(0, 1, pdu::kControllerEnds).set(2, 1, pdu::kOtherBytes).set(4, 4, end.view().size());
    channel_->send(end.set(8, 2, std::to_underlying(fault))
                       .set(10, 4, offset)
                       .set_bytes(pdu::kOtherBytes, header_)
                       .view());
    return fail(Code::invalid, "{}", reason);
}

void Link::close() {
    channel_->close();
    for (const auto& [tag, transfer] : transfers_) transfer->progress.notify_all();
}

Task<> Link::end() {
    Task<bool> flush = flush_channel(channel_);
    co_await finish_by(now() + kFarewellTime, std::move(flush));
    close();
    co_await channel_->at_rest();
}

}  // namespace sheepfold::nvme

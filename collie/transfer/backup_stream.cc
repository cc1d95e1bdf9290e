#include "transfer/backup_stream.h"

#include "output/console.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"

namespace sheepfold::collie {
namespace {

constexpr std::string_view kMagic = "SHEEPBAK";
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kRecordHeadBytes = 17;
constexpr std::size_t kChecksumBytes = 8;

// The kinds of records.
constexpr std::uint8_t kHeader = 'H';
constexpr std::uint8_t kData = 'D';
constexpr std::uint8_t kZeros = 'Z';
constexpr std::uint8_t kEnd = 'E';

bool has_payload(std::uint8_t kind) {
    return kind == kHeader || kind == kData;
}

}  // namespace

/// Each checksum is seeded with the one before, so no record can be dropped, repeated or moved.
Result<> BackupWriter::put(std::uint8_t kind, std::uint64_t offset, std::uint64_t length, Bytes payload) {
    const std::string head = encode_fields(kind, offset, length);
    checksum_ = hash_bytes(head, checksum_);
    if (auto written = write_output(as_bytes(head + encode_fields(checksum_)));
        !written || !has_payload(kind))
        return written;
    checksum_ = hash_bytes(as_text(payload), checksum_);
    if (auto written = write_output(payload); !written) return written;
    return write_output(as_bytes(encode_fields(checksum_)));
}

Result<> BackupWriter::begin(const BackupHeader& header) {
    if (auto written = write_output(as_bytes(std::string(kMagic) + encode_fields(kVersion))); !written)
        return written;
    Encoder fields;
    fields.put(header.size, header.unix_seconds, header.identity, header.base_identity);
    for (const std::string* text : {&header.name, &header.tag, &header.base})
        fields.put(static_cast<std::uint16_t>(text->size())).raw(*text);
    return put(kHeader, 0, fields.view().size(), as_bytes(fields.view()));
}

Result<> BackupWriter::add(const Chunk& chunk) {
    return put(chunk.data.empty() ? kZeros : kData, chunk.offset, chunk.length, chunk.data.bytes());
}

Result<> BackupWriter::end() {
    return put(kEnd, 0, 0, {});
}

std::unexpected<Error> BackupReader::damaged() const {
    return fail(Code::corrupt, "the backup is damaged, before its byte {}", bytes_read_);
}

Result<Buffer> BackupReader::take_checked(std::size_t bytes) {
    Buffer contents(bytes);
    std::string stored(kChecksumBytes, '\0');
    for (const MutableBytes into : {contents.bytes(), as_writable_bytes(stored)}) {
        const auto count = read_input(into);
        if (!count) return pass_on(count);
        bytes_read_ += *count;
        if (*count < into.size())
            return fail(Code::corrupt, "the backup is cut short, after {} bytes", bytes_read_);
    }
    checksum_ = hash_bytes(as_text(contents.bytes()), checksum_);
    if (stored != encode_fields(checksum_)) return damaged();
    return contents;
}

Result<BackupReader::Record> BackupReader::take_record() {
    const auto head = take_checked(kRecordHeadBytes);
    if (!head) return pass_on(head);
    Record record;
    Decoder(head->bytes()).into(record.kind, record.chunk.offset, record.chunk.length);
    if (!has_payload(record.kind)) return record;
    if (record.chunk.length == 0 || record.chunk.length > kObjectBytes) return damaged();
    auto payload = take_checked(record.chunk.length);
    if (!payload) return pass_on(payload);
    record.chunk.data = std::move(*payload);
    return record;
}

Result<BackupHeader> BackupReader::begin() {
    std::string opening(kMagic.size() + sizeof kVersion, '\0');
    const auto count = read_input(as_writable_bytes(opening));
    if (!count) return pass_on(count);
    bytes_read_ = *count;
    if (*count == 0) return fail(Code::corrupt, "the input is empty, and should be a backup");
    Decoder preamble(opening);
    if (preamble.raw(kMagic.size()) != kMagic || *count < opening.size())
        return fail(
            Code::corrupt,
            "the input is no backup from 'collie vdi backup'; for a raw image, use 'collie vdi write'");
    if (const auto version = preamble.get<std::uint32_t>(); version != kVersion) {
        return fail(Code::failed, "the backup has format version {}; this collie reads only version {}",
                    version, kVersion);
    }

    const auto record = take_record();
    if (!record) return pass_on(record);
    BackupHeader header;
    Decoder fields(record->chunk.data.bytes());
    fields.into(header.size, header.unix_seconds, header.identity, header.base_identity);
    for (std::string* text : {&header.name, &header.tag, &header.base})
        *text = fields.raw(fields.get<std::uint16_t>());
    if (record->kind != kHeader || !fields.complete()) return damaged();
    size_ = header.size;
    return header;
}

Result<std::optional<Chunk>> BackupReader::next() {
    const auto record = take_record();
    if (!record) return pass_on(record);
    const Chunk& chunk = record->chunk;
    if (record->kind == kEnd) {
        std::byte extra{};
        const auto more = read_input(std::span(&extra, 1));
        if (!more) return pass_on(more);
        if (*more == 0) return std::nullopt;
        return fail(Code::corrupt,
                    "the input goes on after the backup's end, at byte {}; restore one backup at a time",
                    bytes_read_);
    }
    const bool in_place =
        chunk.offset >= position_ && chunk.offset <= size_ && chunk.length <= size_ - chunk.offset;
    if ((record->kind != kData && record->kind != kZeros) || !in_place) return damaged();
    position_ = chunk.end();
    return chunk;
}

}  // namespace sheepfold::collie

#include "host/table_log.h"

#include <rocksdb/file_checksum.h>

#include <bit>
#include <cstdint>
#include <string>

#include "sheepfold/base/codec.h"

namespace sheepfold::host::table_log {
namespace {

/// No record crosses one of these. A write that would is cut into several records.
constexpr std::size_t kLogBlockBytes = 32768;
/// A checksum (4) of what follows the length, the length (2) and a type (1), little-endian.
constexpr std::size_t kRecordHeaderBytes = 7;
constexpr std::uint32_t kChecksumOffset = 0xa282ead8;
constexpr std::size_t kSectorBytes = 512;

enum class Part : std::uint8_t { all = 1, first = 2, middle = 3, last = 4 };

struct RecordHeader {
    std::uint32_t checksum = 0;
    std::size_t end = 0;
    Part part = Part::all;
};

RecordHeader header_at(std::string_view log, std::size_t at) {
    Decoder in(log.substr(at));
    return {.checksum = std::byteswap(in.get<std::uint32_t>()),
            .end = at + kRecordHeaderBytes + std::byteswap(in.get<std::uint16_t>()),
            .part = static_cast<Part>(in.get<std::uint8_t>())};
}

std::uint32_t checksum_of(std::string_view bytes) {
    const auto crc = rocksdb::GetFileChecksumGenCrc32cFactory()->CreateFileChecksumGenerator({});
    crc->Update(bytes.data(), bytes.size());
    crc->Finalize();
    const std::string sum = crc->GetChecksum();
    return std::rotr(Decoder(sum).get<std::uint32_t>(), 15) + kChecksumOffset;
}

bool is_whole(std::string_view log, std::size_t at, const RecordHeader& header) {
    if (header.part < Part::all || header.part > Part::last || header.end > log.size()) return false;
    if (at / kLogBlockBytes != (header.end - 1) / kLogBlockBytes) return false;
    const std::size_t type_at = at + kRecordHeaderBytes - 1;
    return checksum_of(log.substr(type_at, header.end - type_at)) == header.checksum;
}

}  // namespace

std::size_t intact_bytes(std::string_view log) {
    std::size_t at = 0;
    while (at < log.size()) {
        const RecordHeader header = header_at(log, at);
        if (!is_whole(log, at, header)) return at;
        at = header.end;
        if (const std::size_t left = kLogBlockBytes - at % kLogBlockBytes; left < kRecordHeaderBytes)
            at += left;
    }
    return log.size();
}

bool looks_torn(std::string_view log, std::size_t at) {
    for (std::size_t later = at + 1; later < log.size(); ++later) {
        const RecordHeader header = header_at(log, later);
        if (header.part <= Part::first && is_whole(log, later, header)) return false;
    }
    const std::string_view rest = log.substr(at);
    const std::string zeros(kSectorBytes, '\0');
    return header_at(log, at).end > log.size() || rest.back() == '\0' || rest.contains(zeros) ||
           rest.starts_with(zeros.substr(at % kSectorBytes));
}

}  // namespace sheepfold::host::table_log

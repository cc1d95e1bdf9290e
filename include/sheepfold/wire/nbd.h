#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

/// The numbers of the NBD protocol, as doc/proto.md of the NBD project gives them.
namespace sheepfold::nbd {

inline constexpr std::uint64_t kGreetingMagic = 0x4e42444d41474943;  // "NBDMAGIC"
inline constexpr std::uint64_t kOptionMagic = 0x49484156454f5054;    // "IHAVEOPT"
inline constexpr std::uint64_t kOptionReplyMagic = 0x3e889045565a9;
inline constexpr std::uint32_t kRequestMagic = 0x25609513;
inline constexpr std::uint32_t kSimpleReplyMagic = 0x67446698;
inline constexpr std::uint32_t kChunkMagic = 0x668e33ef;

inline constexpr std::size_t kOptionHeaderBytes = 16;
inline constexpr std::size_t kRequestHeaderBytes = 28;
inline constexpr std::size_t kExportPaddingBytes = 124;
inline constexpr std::size_t kMaxStringBytes = 4096;

inline constexpr std::string_view kAllocationContext = "base:allocation";
/// The server chooses this one.
inline constexpr std::uint32_t kFirstContextId = 1;

namespace handshake_flag {
inline constexpr std::uint16_t kFixedNewstyle = 1U << 0U;
inline constexpr std::uint16_t kNoZeroes = 1U << 1U;
}  // namespace handshake_flag

namespace option {
inline constexpr std::uint32_t kExportName = 1;
inline constexpr std::uint32_t kAbort = 2;
inline constexpr std::uint32_t kList = 3;
inline constexpr std::uint32_t kStartTls = 5;
inline constexpr std::uint32_t kInfo = 6;
inline constexpr std::uint32_t kGo = 7;
inline constexpr std::uint32_t kStructuredReply = 8;
inline constexpr std::uint32_t kListMetaContext = 9;
inline constexpr std::uint32_t kSetMetaContext = 10;
/// Our own, "SHPD": the connection serves the block device that a token of 8 bytes names. The ACK carries the
/// cluster's UUID and the sheep's port.
inline constexpr std::uint32_t kDevice = 0x53485044;
}  // namespace option

namespace option_reply {
inline constexpr std::uint32_t kAck = 1;
inline constexpr std::uint32_t kServer = 2;
inline constexpr std::uint32_t kInfo = 3;
inline constexpr std::uint32_t kMetaContext = 4;
inline constexpr std::uint32_t kError = 1U << 31U;
inline constexpr std::uint32_t kUnsupported = kError + 1;
inline constexpr std::uint32_t kPolicy = kError + 2;
inline constexpr std::uint32_t kInvalid = kError + 3;
inline constexpr std::uint32_t kTlsRequired = kError + 5;
inline constexpr std::uint32_t kUnknownExport = kError + 6;
inline constexpr std::uint32_t kTooBig = kError + 9;
}  // namespace option_reply

namespace info {
inline constexpr std::uint16_t kExport = 0;
inline constexpr std::uint16_t kBlockSize = 3;
}  // namespace info

namespace export_flag {
inline constexpr std::uint16_t kHasFlags = 1U << 0U;
inline constexpr std::uint16_t kReadOnly = 1U << 1U;
inline constexpr std::uint16_t kFlush = 1U << 2U;
inline constexpr std::uint16_t kFua = 1U << 3U;
inline constexpr std::uint16_t kTrim = 1U << 5U;
inline constexpr std::uint16_t kWriteZeroes = 1U << 6U;
inline constexpr std::uint16_t kDontFragment = 1U << 7U;
inline constexpr std::uint16_t kMultiConn = 1U << 8U;
inline constexpr std::uint16_t kCache = 1U << 10U;
inline constexpr std::uint16_t kFastZero = 1U << 11U;
}  // namespace export_flag

namespace command {
inline constexpr std::uint16_t kRead = 0;
inline constexpr std::uint16_t kWrite = 1;
inline constexpr std::uint16_t kDisconnect = 2;
inline constexpr std::uint16_t kFlush = 3;
inline constexpr std::uint16_t kTrim = 4;
inline constexpr std::uint16_t kCache = 5;
inline constexpr std::uint16_t kWriteZeroes = 6;
inline constexpr std::uint16_t kBlockStatus = 7;
}  // namespace command

namespace command_flag {
inline constexpr std::uint16_t kFua = 1U << 0U;
inline constexpr std::uint16_t kNoHole = 1U << 1U;
inline constexpr std::uint16_t kDontFragment = 1U << 2U;
inline constexpr std::uint16_t kOneExtent = 1U << 3U;
inline constexpr std::uint16_t kFastZero = 1U << 4U;
}  // namespace command_flag

namespace chunk {
inline constexpr std::uint16_t kDoneFlag = 1;
inline constexpr std::uint16_t kNone = 0;
inline constexpr std::uint16_t kData = 1;
inline constexpr std::uint16_t kBlockStatus = 5;
inline constexpr std::uint16_t kError = (1U << 15U) + 1;
}  // namespace chunk

namespace allocation {
inline constexpr std::uint32_t kHole = 1U << 0U;
inline constexpr std::uint32_t kZero = 1U << 1U;
}  // namespace allocation

namespace error {
inline constexpr std::uint32_t kNotPermitted = 1;
inline constexpr std::uint32_t kIo = 5;
inline constexpr std::uint32_t kInvalid = 22;
inline constexpr std::uint32_t kNoSpace = 28;
inline constexpr std::uint32_t kNotSupported = 95;
}  // namespace error

/// Cuts a message to the length of a protocol string, between two UTF-8 characters.
constexpr std::string_view clipped(std::string_view message) {
    if (message.size() <= kMaxStringBytes) return message;
    std::size_t end = kMaxStringBytes;
    while (end > 0 && (static_cast<unsigned char>(message[end]) & 0xc0U) == 0x80U) --end;
    return message.substr(0, end);
}

}  // namespace sheepfold::nbd

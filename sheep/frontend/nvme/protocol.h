#pragma once

#include <array>
#include <cstdint>

#include "frontend/nvme/fields.h"
#include "sheepfold/base/buffer.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/base/time.h"

/// The numbers of NVMe 1.4, NVMe over Fabrics 1.1 and its TCP transport, and the bounds of this target.
namespace sheepfold::nvme {

inline constexpr std::string_view kDiscoveryNqn = "nqn.2014-08.org.nvmexpress.discovery";
inline constexpr std::uint32_t kVersion = 0x00010400;
inline constexpr std::uint32_t kNamespace = 1;
inline constexpr std::uint32_t kAllNamespaces = UINT32_MAX;
inline constexpr std::uint64_t kSectorBytes = 512;

inline constexpr std::uint32_t kMaxTransferBytes = kMiB;
/// A command may bring so much data along. For more, the host waits until there is memory.
inline constexpr std::uint32_t kMaxCapsuleDataBytes = 16 * kKiB;
inline constexpr std::uint16_t kMaxQueueEntries = 128;
inline constexpr std::uint16_t kMaxIoQueues = 4;
inline constexpr Duration kHandshakePatience = 30s;

namespace opcode {
inline constexpr std::uint8_t kFabrics = 0x7f;

inline constexpr std::uint8_t kGetLogPage = 0x02;
inline constexpr std::uint8_t kIdentify = 0x06;
inline constexpr std::uint8_t kAbort = 0x08;
inline constexpr std::uint8_t kSetFeatures = 0x09;
inline constexpr std::uint8_t kGetFeatures = 0x0a;
inline constexpr std::uint8_t kEventRequest = 0x0c;
inline constexpr std::uint8_t kKeepAlive = 0x18;

inline constexpr std::uint8_t kFlush = 0x00;
inline constexpr std::uint8_t kWrite = 0x01;
inline constexpr std::uint8_t kRead = 0x02;
inline constexpr std::uint8_t kWriteZeroes = 0x08;
inline constexpr std::uint8_t kDatasetManagement = 0x09;
}  // namespace opcode

namespace fabrics {
inline constexpr std::uint8_t kPropertySet = 0x00;
inline constexpr std::uint8_t kConnect = 0x01;
inline constexpr std::uint8_t kPropertyGet = 0x04;
inline constexpr std::uint8_t kAuthenticationSend = 0x05;
inline constexpr std::uint8_t kAuthenticationReceive = 0x06;
}  // namespace fabrics

/// Bits of the events that a host may ask for.
namespace notice {
inline constexpr std::uint32_t kNamespaceChanged = 1U << 8U;
inline constexpr std::uint32_t kAccessChanged = 1U << 11U;
}  // namespace notice

/// The type of a status code, and the code.
enum class Status : std::uint16_t {
    success = 0x000,
    invalid_opcode = 0x001,
    invalid_field = 0x002,
    internal_error = 0x006,
    aborted = 0x007,
    invalid_namespace = 0x00b,
    out_of_sequence = 0x00c,
    invalid_data_length = 0x00f,
    invalid_descriptor = 0x011,
    write_protected = 0x020,
    interrupted = 0x021,
    transport_error = 0x022,
    out_of_range = 0x080,
    capacity_exceeded = 0x081,
    reservation_conflict = 0x083,
    too_many_event_requests = 0x105,
    invalid_log_page = 0x109,
    incompatible_format = 0x180,
    controller_busy = 0x181,
    invalid_parameters = 0x182,
    invalid_host = 0x184,
    authentication_required = 0x191,
    unrecovered_read_error = 0x281,
};

struct Command {
    std::array<char, 64> entry{};
    /// What came along in its capsule.
    Buffer data;
    /// The data does not match its digest.
    bool is_damaged = false;

    template <std::unsigned_integral T>
    [[nodiscard]] T at(std::size_t offset) const {
        return field<T>({entry.data(), entry.size()}, offset);
    }
    [[nodiscard]] std::uint8_t opcode() const { return at<std::uint8_t>(0); }
    [[nodiscard]] std::uint16_t id() const { return at<std::uint16_t>(2); }
    [[nodiscard]] std::uint32_t dword(std::size_t number) const { return at<std::uint32_t>(4 * number); }
    [[nodiscard]] std::uint32_t name_space() const { return dword(1); }
    [[nodiscard]] bool is_fabrics(std::uint8_t type) const {
        return opcode() == opcode::kFabrics && at<std::uint8_t>(4) == type;
    }
    /// Of the data that goes either way.
    [[nodiscard]] std::uint32_t length() const { return at<std::uint32_t>(32); }

    /// Whether it describes `bytes` of data, either all in its capsule or all in PDUs of their own.
    [[nodiscard]] Status check_transfer(std::uint64_t bytes) const {
        constexpr std::uint8_t kInCapsule = 0x01;
        constexpr std::uint8_t kByTransport = 0x5a;
        if (bytes > kMaxTransferBytes) return Status::invalid_field;
        if (at<std::uint8_t>(39) != (data.empty() ? kByTransport : kInCapsule) ||
            (!data.empty() && at<std::uint64_t>(24) != 0))
            return Status::invalid_descriptor;
        if (length() != bytes || (!data.empty() && data.size() != bytes)) return Status::invalid_data_length;
        return is_damaged ? Status::transport_error : Status::success;
    }
};

struct Completion {
    Status status = Status::success;
    std::uint64_t result = 0;
    /// For the host.
    Buffer data;
};

}  // namespace sheepfold::nvme

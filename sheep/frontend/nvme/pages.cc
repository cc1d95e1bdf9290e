#include "frontend/nvme/pages.h"

#include "frontend/nvme/protocol.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/io/nvme_names.h"

namespace sheepfold::nvme {
namespace {

constexpr std::size_t kIdentifyBytes = 4096;
constexpr std::size_t kDiscoveryEntryBytes = 1024;
constexpr std::uint32_t kAccessGroup = 1;

/// The same through every node, which is how a host knows that two paths lead to one disk.
std::string global_id_of(const Subsystem& subsystem) {
    return encode_fields(hash_bytes(encode_fields(subsystem.cluster)), subsystem.vdi);
}

void add_disk_features(Structure& page) {
    page.set(76, 1, 0b1011);  // Several ports and controllers, and ANA.
    page.set(92, 4, notice::kNamespaceChanged | notice::kAccessChanged);
    page.set(342, 1, 10).set(343, 1, 0b100'0011);  // Only the two states that serve I/O, and a fixed group.
    page.set(344, 4, kAccessGroup).set(348, 4, 1);
    page.set(512, 1, 0x66).set(513, 1, 0x44);  // The sizes of queue entries.
    page.set(516, 4, kNamespace).set(540, 4, 1);
    page.set(520, 2, 0b1100);  // Dataset Management and Write Zeroes. There is no volatile cache.
    page.set(1792, 4, (sizeof Command::entry + kMaxCapsuleDataBytes) / 16).set(1796, 4, 1).set(1803, 1, 1);
}

std::string discovery_entry(const Subsystem& subsystem, const Address& portal) {
    constexpr std::uint8_t kTcp = 3;
    constexpr std::uint8_t kDisk = 2;
    constexpr std::uint16_t kAnyController = 0xffff;
    std::string host = to_string(portal);
    host = portal.is_ipv4() ? host.substr(0, host.rfind(':')) : host.substr(1, host.rfind(']') - 1);
    Structure entry(kDiscoveryEntryBytes);
    entry.set(0, 1, kTcp).set(1, 1, portal.is_ipv4() ? 1 : 2).set(2, 1, kDisk);
    entry.set(4, 2, hash_bytes(to_string(portal))).set(6, 2, kAnyController).set(8, 2, kMaxQueueEntries);
    entry.set_text(32, 32, std::to_string(portal.port)).set_bytes(256, subsystem.nqn());
    return entry.set_text(512, 256, host).take();
}

std::string discovery_header(const DiscoveryLog& log) {
    // A host reads the log again if this differs before and after.
    Encoder contents;
    for (const VdiId vdi : log.vdis) contents.put(vdi);
    for (const Address& portal : log.portals) contents.raw(to_string(portal));
    Structure header(kDiscoveryEntryBytes);
    return header.set(0, 8, hash_bytes(contents.view()))
        .set(8, 8, log.vdis.size() * log.portals.size())
        .take();
}

}  // namespace

std::string Subsystem::nqn() const {
    return vdi ? subsystem_nqn(cluster, vdi) : std::string(kDiscoveryNqn);
}

std::string describe_controller(const Subsystem& subsystem, std::uint16_t controller) {
    Structure page(kIdentifyBytes);
    page.set_text(4, 20, fmt::format("{:08x}-{}", subsystem.cluster.value.high >> 32U, subsystem.vdi.value));
    page.set_text(24, 40, "Sheepfold").set_text(64, 8, "1");
    page.set(77, 1, std::countr_zero(kMaxTransferBytes / 4096)).set(78, 2, controller).set(80, 4, kVersion);
    page.set(96, 4, 1);  // Host ids have 128 bits.
    page.set(111, 1, subsystem.vdi ? 1 : 2);
    page.set(258, 1, 3).set(260, 1, 0b11).set(261, 1, 0b100);  // Four aborts, fixed firmware, long logs.
    page.set(320, 2, 10);                                      // Keep-alive counts in seconds.
    page.set(514, 2, kMaxQueueEntries);
    page.set(536, 4, 1U | 1U << 20U | 1U << 21U);  // Data in capsules, and in PDUs of its own.
    if (subsystem.vdi) add_disk_features(page);
    return page.set_bytes(768, subsystem.nqn()).take();
}

std::string describe_namespace(const Subsystem& subsystem, std::uint64_t size, bool read_only) {
    Structure page(kIdentifyBytes);
    for (const std::size_t offset : {0, 8, 16}) page.set(offset, 8, size / kSectorBytes);
    page.set(24, 1, 0b1'0000);  // Writes and trims are best in whole blocks.
    for (const std::size_t offset : {64, 66, 68, 70, 72}) page.set(offset, 2, kBlockBytes / kSectorBytes - 1);
    page.set(30, 1, 1);       // Shared between controllers.
    page.set(33, 1, 0b1001);  // What is trimmed reads as zeros, and zeroing trims.
    page.set(92, 4, kAccessGroup).set(99, 1, read_only ? 1 : 0).set_bytes(104, global_id_of(subsystem));
    return page.set(130, 1, std::countr_zero(kSectorBytes)).take();
}

std::string list_namespace_names(const Subsystem& subsystem) {
    constexpr std::uint8_t kGlobalId = 2;
    const std::string id = global_id_of(subsystem);
    return Structure(kIdentifyBytes).set(0, 1, kGlobalId).set(1, 1, id.size()).set_bytes(4, id).take();
}

std::string describe_access(bool is_best, std::uint64_t changes, bool with_namespaces) {
    Structure log(52);
    log.set(0, 8, changes)
        .set(8, 2, 1)
        .set(16, 4, kAccessGroup)
        .set(24, 8, changes)
        .set(32, 1, is_best ? 1 : 2);
    if (with_namespaces) log.set(20, 4, 1).set(48, 4, kNamespace);
    return log.take();
}

std::string DiscoveryLog::part(std::uint64_t offset, std::size_t length) const {
    const std::size_t skipped = offset % kDiscoveryEntryBytes;
    std::string bytes;
    for (std::uint64_t number = offset / kDiscoveryEntryBytes;
         bytes.size() < skipped + length && number <= vdis.size() * portals.size(); ++number) {
        bytes += number == 0
                     ? discovery_header(*this)
                     : discovery_entry({.cluster = cluster, .vdi = vdis[(number - 1) / portals.size()]},
                                       portals[(number - 1) % portals.size()]);
    }
    bytes.resize(skipped + length);
    return bytes.substr(skipped);
}

}  // namespace sheepfold::nvme

#include "sheepfold/io/nvme_names.h"

#include <gnutls/gnutls.h>
#include <isa-l/crc.h>

#include <algorithm>

#include "sheepfold/base/invariant.h"
#include "sheepfold/base/units.h"

namespace sheepfold {
namespace {

constexpr std::size_t kMaxNqnBytes = 223;

std::string nqn_prefix(ClusterId cluster) {
    return fmt::format("nqn.2026-01.org.sheepfold:{}:", to_string(cluster.value));
}

}  // namespace

std::string subsystem_nqn(ClusterId cluster, VdiId vdi) {
    return nqn_prefix(cluster) + std::to_string(vdi.value);
}

VdiId vdi_of_nqn(ClusterId cluster, std::string_view nqn) {
    const std::string prefix = nqn_prefix(cluster);
    if (!nqn.starts_with(prefix)) return {};
    return VdiId(parse_number(nqn.substr(prefix.size()), 1, UINT64_MAX).value_or(0));
}

Result<> check_host_nqn(std::string_view nqn) {
    const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
    if (nqn.starts_with("nqn.") && nqn.size() <= kMaxNqnBytes && std::ranges::all_of(nqn, is_plain))
        return {};
    return fail(Code::invalid,
                "a host's NQN begins with \"nqn.\" and has at most {} ASCII characters, without spaces; see "
                "/etc/nvme/hostnqn",
                kMaxNqnBytes);
}

Key nvme_key(const Key& client, NvmeRole role) {
    return client.derive(role == NvmeRole::host ? "nvme host" : "nvme controller");
}

std::string nvme_secret(const Key& client, NvmeRole role) {
    const Key key = nvme_key(client, role);
    std::vector<unsigned char> bytes(key.bytes().begin(), key.bytes().end());
    const std::uint32_t crc = crc32_gzip_refl(0, bytes.data(), bytes.size());
    for (const unsigned shift : {0U, 8U, 16U, 24U}) bytes.push_back(static_cast<unsigned char>(crc >> shift));
    const gnutls_datum_t plain{bytes.data(), static_cast<unsigned>(bytes.size())};
    gnutls_datum_t encoded{};
    const int error = gnutls_base64_encode2(&plain, &encoded);
    INVARIANT(error == 0);
    const std::string text(encoded.data, encoded.data + encoded.size);
    gnutls_free(encoded.data);
    return fmt::format("DHHC-1:00:{}:", text);
}

}  // namespace sheepfold

#pragma once

#include "sheepfold/base/ids.h"
#include "sheepfold/io/key.h"

/// What the sheep and collie both have to know of NVMe: names and secrets.
namespace sheepfold {

std::string subsystem_nqn(ClusterId cluster, VdiId vdi);
/// 0 if it is not of that cluster.
VdiId vdi_of_nqn(ClusterId cluster, std::string_view nqn);
Result<> check_host_nqn(std::string_view nqn);

enum class NvmeRole : std::uint8_t { host, controller };

/// With which that end proves itself in DH-HMAC-CHAP. It does not give the client's key away.
Key nvme_key(const Key& client, NvmeRole role);
/// As nvme-cli takes it: "DHHC-1:00:...:".
std::string nvme_secret(const Key& client, NvmeRole role);

}  // namespace sheepfold

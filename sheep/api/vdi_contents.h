#pragma once

#include <optional>

#include "admin.pb.h"
#include "volume/gateway.h"

namespace sheepfold::api {

namespace pb = admin::pb;

/// Answers collie's requests for the contents of one VDI, on that VDI's thread.
class VdiContents {
public:
    VdiContents(volume::Gateway& gateway, const volume::VolumeInfo& info);

    Task<wire::Reply> handle(wire::Method method, wire::Message request);
    /// Fails the requests that wait, and all later ones.
    void close();

private:
    Task<wire::Reply> transfer(wire::Method method, wire::Message request);
    Task<wire::Reply> salvage(pb::Range range);
    Task<wire::Reply> map(wire::Message request);
    /// The first part of the range that has objects worth a look; empty, at its end, if none has.
    Task<Result<pb::Range>> narrow(pb::Range range, VdiId since);

    volume::Gateway& gateway_;
    volume::Client client_;
    VdiId vdi_;
    std::unique_ptr<volume::Volume> volume_;
    /// What `narrow` has found, and since which snapshot.
    std::optional<std::pair<VdiId, std::vector<std::uint32_t>>> objects_;
};

}  // namespace sheepfold::api

#pragma once

#include <optional>

#include "api/context.h"

namespace sheepfold::api {

/// The one VDI that a connection may open, or stage for a restore, and the requests that act on it.
class OpenVdi {
public:
    explicit OpenVdi(Context& context) : context_(context) {}

    Task<wire::Reply> handle(wire::Method method, wire::Message request);
    /// Fails the requests that wait, and gives up a restore.
    void hang_up();

private:
    Task<wire::Reply> open(wire::Message request);
    Task<wire::Reply> transfer(wire::Method method, wire::Message request);
    Task<wire::Reply> salvage(pb::Range range);
    Task<wire::Reply> map(wire::Message request);
    /// The first part of the range that has objects worth a look; empty, at its end, if none has.
    Task<Result<pb::Range>> narrow(pb::Range range, VdiId since);
    Task<wire::Reply> stage(wire::Message request);
    Task<wire::Reply> publish();
    Result<> begin_opening();
    void attach(const catalog::Vdi& vdi);

    Context& context_;
    /// Closed once the caller is gone.
    volume::Client client_;
    bool opening_ = false;
    VdiId vdi_;
    std::unique_ptr<volume::Volume> volume_;
    /// What `narrow` has found, and since which snapshot.
    std::optional<std::pair<VdiId, std::vector<std::uint32_t>>> objects_;
    catalog::StageId stage_;
    pb::Restore restore_;
};

}  // namespace sheepfold::api

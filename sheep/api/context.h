#pragma once

#include "admin.pb.h"
#include "api/examination.h"
#include "control/membership/service.h"
#include "sheepfold/io/random.h"
#include "storage/replica/replica.h"
#include "volume/gateway.h"

namespace sheepfold::api {

using catalog::CatalogPointer;
struct LayerUsage;

/// The parts of a node that collie's requests reach.
struct Context {
    /// If the cluster does not serve, the error gives its status.
    Task<Result<CatalogPointer>> current_catalog();
    Task<Result<>> change(catalog::Action action);
    /// Asks every member at once. The replies are in the order of `members`.
    Task<std::vector<wire::Reply>> ask_each(std::vector<Member> members, wire::Method method,
                                            wire::Message request);
    /// Runs for as long as the node, and keeps a silent member from holding up `ask_each`.
    Task<> watch_links();

    membership::Service& membership;
    volume::Gateway& gateway;
    replica::Replica& replica;
    net::Peers& peers;
    Random& random;
    std::uint16_t buckets;
    std::shared_ptr<Examination> last_examination;
    std::shared_ptr<const LayerUsage> last_usage;
};

}  // namespace sheepfold::api

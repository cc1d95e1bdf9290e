#pragma once

#include "admin.pb.h"
#include "admin/examination.h"
#include "gateway/gateway.h"
#include "membership/service.h"
#include "replica/replica.h"
#include "sheepfold/io/random.h"

namespace sheepfold::admin {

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
    gateway::Gateway& gateway;
    replica::Replica& replica;
    net::Peers& peers;
    Random& random;
    std::uint16_t buckets;
    std::shared_ptr<Examination> last_examination;
    std::shared_ptr<const LayerUsage> last_usage;
};

}  // namespace sheepfold::admin

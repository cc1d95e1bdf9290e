#pragma once

#include "sheepfold/io/channel.h"
#include "sheepfold/wire/frame.h"

/// The wire protocol on a Channel, for both ends of a connection.
namespace sheepfold::net {

Task<Result<NodeId>> read_hello(Channel& channel);
Task<Result<wire::Header>> read_header(Channel& channel);
/// Refuses a request that is larger than its method can need. `from_peer` allows for a catalog or a listing.
Result<> check_request_size(const wire::Header& header, bool from_peer);
Task<Result<wire::Message>> read_body(Channel& channel, wire::Header header);
void send_frame(Channel& channel, wire::Method method, std::uint8_t status, std::uint64_t call,
                const wire::Message& message);

}  // namespace sheepfold::net

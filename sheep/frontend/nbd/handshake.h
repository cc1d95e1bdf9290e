#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "frontend/nbd/contexts.h"
#include "net/accept_policy.h"
#include "net/budget.h"
#include "sheepfold/io/channel.h"

namespace sheepfold::nbd {

/// What a handshake agreed on.
struct Export {
    std::string name;
    volume::VolumeInfo info;
    std::optional<net::AcceptPolicy::Seat> seat;
    bool structured_replies = false;
    /// Those that the client selected. Their ids count from kFirstContextId.
    std::vector<MetaContext> contexts;
    /// See option::kDevice.
    std::optional<std::uint64_t> device_token;
};

/// What a block device must know of a sheep before it sends its writes there.
struct Identity {
    ClusterId cluster;
    std::uint16_t port = 0;
};

using Identify = std::function<Identity()>;

/// What a handshake draws on.
struct Premises {
    volume::Volumes& volumes;
    net::AcceptPolicy& accept_policy;
    net::Account& account;
    const Identify& identify;
};

/// What was settled before the options.
struct Opening {
    bool pad_export = false;
    bool tls = false;
    const Stream* stream = nullptr;
};

/// Answers options until the client has chosen an export. A failure means that the connection must end.
Task<Result<Export>> negotiate(Channel& channel, Premises premises, Opening opening);

}  // namespace sheepfold::nbd

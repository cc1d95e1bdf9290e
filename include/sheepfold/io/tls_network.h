#pragma once

#include <memory>

#include "sheepfold/io/keychain.h"
#include "sheepfold/io/network.h"

namespace sheepfold {

/// Another network under TLS, for holders of a key on the chain. A connection shakes hands on its first read
/// or write, so the deadline of whoever uses it covers that, and a silent caller holds up no other.
class TlsNetwork final : public Network {
public:
    TlsNetwork(Network& plain, Keychain& keys) : plain_(plain), keys_(keys) {}

    Task<Result<std::unique_ptr<Listener>>> listen(Address address) override;
    Task<Result<std::unique_ptr<Stream>>> connect(Address address) override;

private:
    Network& plain_;
    Keychain& keys_;
};

/// The server's end of TLS over `plain`, which carries nothing until the client has shown one of `keys`.
std::unique_ptr<Stream> accept_tls(std::unique_ptr<Stream> plain, Keychain& keys);

}  // namespace sheepfold

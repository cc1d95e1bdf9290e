#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>

#include "sheepfold/base/address.h"
#include "sheepfold/base/time.h"
#include "sheepfold/io/descriptor.h"
#include "sheepfold/io/tls_session.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::wire {

using CallId = Strong<struct CallTag, std::uint64_t>;
using Deadline = std::chrono::steady_clock::time_point;

inline Deadline deadline_in(Duration time) {
    return std::chrono::steady_clock::now() + time;
}

/// A blocking connection to a sheep, for programs without an event loop. After a timeout or a broken
/// connection, make another.
class Client {
public:
    /// Connects, under TLS if there is a key, and trades hellos.
    static Result<Client> connect(const Address& address, Deadline deadline,
                                  const std::optional<NamedKey>& key);
    Client(Client&&) = default;
    Client& operator=(Client&&) = delete;
    ~Client();

    /// Starts a call. Nothing is read meanwhile, so calls in flight may carry much data one way only.
    Result<CallId> send(Method method, const Message& request, Deadline deadline);
    /// Ends a call. Replies that overtake it are kept, so the calls in flight bound the memory.
    Reply receive(CallId call, Deadline deadline);
    Reply call(Method method, const Message& request, Deadline deadline);

private:
    Client(Descriptor socket, const Address& address) : socket_(std::move(socket)), address_(address) {}

    Result<> start_tls(const NamedKey& key, Deadline deadline);
    Result<> greet(Deadline deadline);
    Result<> receive_frame(Deadline deadline);
    Result<> write_all(Bytes bytes, Deadline deadline);
    Result<> read_all(MutableBytes into, Deadline deadline);
    Result<> fill_tls_inbox(Deadline deadline);
    Result<> send_raw(Bytes bytes, Deadline deadline);
    Result<std::size_t> receive_raw(MutableBytes into, Deadline deadline);
    /// After a failed send or recv: waits until it is worth repeating, or says why it is not.
    Result<> await_retry(short event, Deadline deadline);
    [[nodiscard]] std::unexpected<Error> unusable(const Error& cause) const;

    Descriptor socket_;
    Address address_;
    std::unique_ptr<TlsSession> tls_;
    CallId last_call_;
    std::map<CallId, std::optional<Reply>> in_flight_;
};

/// True only if the host itself says that nothing listens there.
bool refuses_connections(const Address& address, Deadline deadline);

}  // namespace sheepfold::wire

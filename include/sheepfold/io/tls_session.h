#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "sheepfold/base/buffer.h"
#include "sheepfold/io/key.h"

struct gnutls_session_int;

namespace sheepfold {

/// One end of a TLS 1.3 connection under a pre-shared key. It does no I/O: its driver receives into `inbox`
/// when asked for more, and sends what `take_output` gives.
class TlsSession {
public:
    using KeyFinder = std::function<std::optional<Key>(std::string_view name)>;

    /// The caller's end.
    explicit TlsSession(const NamedKey& offered);
    /// Accepts whoever holds the key that is found for the name which it gives. A handshake that succeeds has
    /// used the last one found.
    explicit TlsSession(KeyFinder find_key);
    TlsSession(const TlsSession&) = delete;
    TlsSession& operator=(const TlsSession&) = delete;
    ~TlsSession();

    /// False if it needs more input. There may be output in any case: after a failure, the alert.
    Result<bool> shake_hands();
    /// Zero if it needs more input.
    Result<std::size_t> decrypt(MutableBytes into);
    /// Takes a bounded part off the front of `pieces`, and returns the rest.
    Result<std::span<Bytes>> encrypt(std::span<Bytes> pieces);
    /// Adds close_notify to the output, by which the other end tells an end from a cut.
    void say_goodbye();

    MutableBytes inbox();
    void received(std::size_t count);
    /// Valid until the next call of this function.
    Bytes take_output();

private:
    struct Credentials;

    void begin(unsigned role);
    std::unexpected<Error> refuse(int error);

    KeyFinder find_key_;
    std::optional<std::string> accepted_name_;
    std::unique_ptr<Credentials> credentials_;
    gnutls_session_int* session_ = nullptr;
    std::optional<std::byte> first_byte_;
    std::optional<Error> end_of_input_;

    Buffer inbox_;
    Bytes unread_;
    std::string record_;
    std::string output_;
    std::string taken_;
};

/// Whether a peer that opens with this byte speaks TLS: it is the type of an alert or a handshake record.
constexpr bool opens_tls(std::byte first) {
    return first == std::byte{21} || first == std::byte{22};
}

}  // namespace sheepfold

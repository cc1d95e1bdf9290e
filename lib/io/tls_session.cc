#include "sheepfold/io/tls_session.h"

#include <gnutls/gnutls.h>

#include <algorithm>
#include <cerrno>

#include "sheepfold/base/codec.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/limits.h"

namespace sheepfold {
namespace {

/// A key exchange is required, so that a key that leaks later does not open recorded traffic. Left to
/// choose, QEMU and libnbd would take ChaCha20, which costs several times the CPU of AES.
constexpr const char* kPriorities =
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:-KX-ALL:+ECDHE-PSK:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1:"
    "-CIPHER-ALL:+AES-128-GCM:+CHACHA20-POLY1305:%SERVER_PRECEDENCE";
constexpr std::size_t kRecordBytes = 16 * kKiB;
constexpr std::size_t kMaxHandshakeBytes = 16 * kKiB;
constexpr std::size_t kFirstInboxBytes = 16 * kKiB;
constexpr std::size_t kBatchBytes = 256 * kKiB;

/// For calls that fail only without memory, or through a fault of ours.
void must(int result) {
    INVARIANT(result >= 0);
}

gnutls_datum_t copy_for_gnutls(const Key& key) {
    const Bytes bytes = as_bytes(key.bytes());
    auto* copy = static_cast<unsigned char*>(gnutls_malloc(bytes.size()));
    INVARIANT(copy != nullptr);
    copy_bytes(bytes, std::as_writable_bytes(std::span(copy, bytes.size())));
    return {copy, static_cast<unsigned>(bytes.size())};
}

}  // namespace

struct TlsSession::Credentials {
    ~Credentials() {
        if (client != nullptr) gnutls_psk_free_client_credentials(client);
        if (server != nullptr) gnutls_psk_free_server_credentials(server);
    }

    gnutls_psk_client_credentials_t client = nullptr;
    gnutls_psk_server_credentials_t server = nullptr;
};

TlsSession::TlsSession(const NamedKey& offered) : credentials_(std::make_unique<Credentials>()) {
    begin(GNUTLS_CLIENT);
    const gnutls_datum_t secret = copy_for_gnutls(offered.key);
    must(gnutls_psk_allocate_client_credentials(&credentials_->client));
    must(gnutls_psk_set_client_credentials(credentials_->client, offered.name.c_str(), &secret,
                                           GNUTLS_PSK_KEY_RAW));
    gnutls_free(secret.data);
    must(gnutls_credentials_set(session_, GNUTLS_CRD_PSK, credentials_->client));
}

TlsSession::TlsSession(KeyFinder find_key)
    : find_key_(std::move(find_key)), credentials_(std::make_unique<Credentials>()) {
    begin(GNUTLS_SERVER);
    must(gnutls_psk_allocate_server_credentials(&credentials_->server));
    gnutls_psk_set_server_credentials_function(
        credentials_->server, [](gnutls_session_t session, const char* name, gnutls_datum_t* secret) {
            TlsSession& self = *static_cast<TlsSession*>(gnutls_transport_get_ptr(session));
            const std::optional<Key> key = self.find_key_(name);
            // GnuTLS then goes on with a random key, so a stranger cannot tell which names exist.
            if (!key) return 1;
            self.accepted_name_ = name;
            *secret = copy_for_gnutls(*key);
            return 0;
        });
    must(gnutls_credentials_set(session_, GNUTLS_CRD_PSK, credentials_->server));
}

TlsSession::~TlsSession() {
    gnutls_deinit(session_);
}

void TlsSession::begin(unsigned role) {
    must(gnutls_init(&session_, role | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS | GNUTLS_KEY_SHARE_TOP));
    must(gnutls_priority_set_direct(session_, kPriorities, nullptr));
    gnutls_handshake_set_timeout(session_, 0);  // The driver keeps the time.
    gnutls_handshake_set_max_packet_length(session_, kMaxHandshakeBytes);
    gnutls_transport_set_ptr(session_, this);
    gnutls_transport_set_push_function(session_, [](void* self, const void* data, std::size_t size) {
        static_cast<TlsSession*>(self)->output_.append(static_cast<const char*>(data), size);
        return static_cast<ssize_t>(size);
    });
    gnutls_transport_set_pull_function(session_, [](void* self, void* data, std::size_t size) -> ssize_t {
        Bytes& unread = static_cast<TlsSession*>(self)->unread_;
        if (unread.empty()) {
            errno = EAGAIN;
            return -1;
        }
        size = std::min(size, unread.size());
        copy_bytes(unread.first(size), {static_cast<std::byte*>(data), size});
        unread = unread.subspan(size);
        return static_cast<ssize_t>(size);
    });
}

Result<bool> TlsSession::shake_hands() {
    if (first_byte_ && !opens_tls(*first_byte_)) {
        gnutls_alert_send(session_, GNUTLS_AL_FATAL, GNUTLS_A_UNEXPECTED_MESSAGE);
        return fail(Code::failed, "it does not speak TLS, as is the case without --key-file");
    }
    int result = gnutls_handshake(session_);
    while (result == GNUTLS_E_AGAIN && !unread_.empty()) result = gnutls_handshake(session_);
    if (result == GNUTLS_E_AGAIN) return false;
    if (result < 0) return refuse(result);
    if (gnutls_auth_get_type(session_) != GNUTLS_CRD_PSK) return refuse(GNUTLS_E_INSUFFICIENT_CREDENTIALS);
    // A caller may give several names, and must get the rights of the one whose key it has shown.
    if (const char* name = find_key_ ? gnutls_psk_server_get_username(session_) : nullptr;
        find_key_ && (name == nullptr || name != accepted_name_))
        return refuse(GNUTLS_E_INSUFFICIENT_CREDENTIALS);
    return true;
}

std::unexpected<Error> TlsSession::refuse(int error) {
    gnutls_alert_send_appropriate(session_, error);
    return fail(Code::failed,
                "the TLS handshake failed, most likely since the two ends have different keys ({})",
                error == GNUTLS_E_FATAL_ALERT_RECEIVED ? gnutls_alert_get_name(gnutls_alert_get(session_))
                                                       : gnutls_strerror(error));
}

Result<std::size_t> TlsSession::decrypt(MutableBytes into) {
    std::size_t done = 0;
    while (done < into.size() && !end_of_input_) {
        const ssize_t count = gnutls_record_recv(session_, &into[done], into.size() - done);
        if (count > 0) {
            done += count;
        } else if (count == 0) {
            end_of_input_ = Error{Code::closed, "the connection was closed"};
        } else if (count != GNUTLS_E_AGAIN) {
            end_of_input_ =
                Error{Code::closed, fmt::format("TLS failed: {}", gnutls_strerror(static_cast<int>(count)))};
        } else if (unread_.empty()) {
            break;
        }
    }
    if (done == 0 && end_of_input_) return std::unexpected(*end_of_input_);
    return done;
}

Result<std::span<Bytes>> TlsSession::encrypt(std::span<Bytes> pieces) {
    const auto take = [&pieces](std::size_t most) {
        const Bytes part = pieces.front().first(std::min(most, pieces.front().size()));
        pieces.front() = pieces.front().subspan(part.size());
        if (pieces.front().empty()) pieces = pieces.subspan(1);
        return part;
    };
    while (!pieces.empty() && output_.size() < kBatchBytes) {
        Bytes plain = take(kRecordBytes);
        // Each record has a fixed cost, so small pieces share one.
        if (plain.size() < kRecordBytes && !pieces.empty()) {
            record_ = as_text(plain);
            while (record_.size() < kRecordBytes && !pieces.empty()) {
                record_ += as_text(take(kRecordBytes - record_.size()));
            }
            plain = as_bytes(record_);
        }
        // A peer may have asked for smaller records.
        while (!plain.empty()) {
            const ssize_t count = gnutls_record_send(session_, plain.data(), plain.size());
            if (count < 0) {
                return fail(Code::closed, "TLS failed: {}", gnutls_strerror(static_cast<int>(count)));
            }
            plain = plain.subspan(count);
        }
    }
    return pieces;
}

void TlsSession::say_goodbye() {
    gnutls_bye(session_, GNUTLS_SHUT_WR);
}

MutableBytes TlsSession::inbox() {
    INVARIANT(unread_.empty());
    // Only a connection that fills the small inbox gets the large one.
    if (inbox_.empty()) {
        inbox_ = Buffer(kFirstInboxBytes);
    } else if (inbox_.size() < kBatchBytes && unread_.data() == inbox_.data() + inbox_.size()) {
        inbox_ = Buffer(kBatchBytes);
    }
    return inbox_.bytes();
}

void TlsSession::received(std::size_t count) {
    unread_ = inbox_.bytes().first(count);
    if (!first_byte_) first_byte_ = unread_.front();
}

Bytes TlsSession::take_output() {
    taken_.clear();
    taken_.swap(output_);
    return as_bytes(taken_);
}

}  // namespace sheepfold

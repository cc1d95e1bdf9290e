#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "sheepfold/base/error.h"

namespace sheepfold {

/// A pre-shared secret.
class Key {
public:
    static constexpr std::size_t kSignatureBytes = 32;

    static Result<Key> generate();
    static Result<Key> from_hex(std::string_view text);

    [[nodiscard]] std::string hex() const;
    [[nodiscard]] std::string_view bytes() const { return bytes_; }

    /// Tells keys apart, and gives none away.
    [[nodiscard]] std::string fingerprint() const;

    /// Another key, which does not give this one away.
    [[nodiscard]] Key derive(std::string_view purpose) const;

    /// The message, followed by its HMAC-SHA256.
    [[nodiscard]] std::string sign(std::string_view message) const;
    /// The message alone, if this key signed it.
    [[nodiscard]] Result<std::string_view> verify(std::string_view signed_message) const;

    bool operator==(const Key&) const = default;

private:
    explicit Key(std::string bytes) : bytes_(std::move(bytes)) {}

    std::string bytes_;
};

/// Keys by the name that their holder gives in a TLS handshake.
using KeyRing = std::map<std::string, Key, std::less<>>;

/// The name under which sheep and collie offer the cluster's key.
inline constexpr std::string_view kClusterKeyName = "sheepfold";

/// A key, and the name under which it is offered.
struct NamedKey {
    std::string name;
    Key key;
};

/// Allows what needs no escaping in a key file, an NBD URI or QEMU's options.
Result<> check_client_name(std::string_view name);

/// One line of hex digits. All readers refuse a file that is open to all users.
Result<Key> read_cluster_key(const std::filesystem::path& path);
/// NAME:HEX lines, as QEMU and libnbd read them.
Result<KeyRing> read_client_keys(const std::filesystem::path& path);
/// The cluster's key, or that of one client.
Result<NamedKey> read_own_key(const std::filesystem::path& path);

}  // namespace sheepfold

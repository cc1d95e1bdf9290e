#include "sheepfold/io/key.h"

#include <fcntl.h>
#include <gnutls/crypto.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <sstream>

#include "sheepfold/base/invariant.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold {
namespace {

constexpr std::size_t kGeneratedBytes = 32;
constexpr std::size_t kMinKeyBytes = 16;
constexpr std::size_t kMaxKeyBytes = 512;
constexpr std::size_t kMaxFileBytes = kMiB;
constexpr std::size_t kMaxClientNameBytes = 64;
constexpr std::size_t kFingerprintBytes = 16;

gnutls_datum_t datum_of(std::string_view bytes) {
    return {reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())),
            static_cast<unsigned>(bytes.size())};
}

Result<std::string> read_secret_file(const std::filesystem::path& path) {
    const std::string name = quoted_text(path.native());
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status{};
    if (!file || fstat(file.get(), &status) != 0) {
        const int error = errno;
        return fail_errno(error, "cannot read " + name);
    }
    if (S_ISREG(status.st_mode) && (status.st_mode & (S_IROTH | S_IWOTH)) != 0) {
        return fail(Code::invalid, "{} is open to every user of this host; run 'chmod o-rw' on it", name);
    }
    std::string text(kMaxFileBytes + 1, '\0');
    for (std::size_t size = 0; size < text.size();) {
        const ssize_t count = ::read(file.get(), &text[size], text.size() - size);
        if (const int error = errno; count < 0) return fail_errno(error, "cannot read " + name);
        if (count == 0) return std::string(without_byte_order_mark({text.data(), size}));
        size += count;
    }
    return fail(Code::invalid, "{} is larger than the {} that a key file may be", name,
                format_size(kMaxFileBytes));
}

}  // namespace

Result<Key> Key::generate() {
    std::string bytes(kGeneratedBytes, '\0');
    if (const int error = gnutls_rnd(GNUTLS_RND_KEY, bytes.data(), bytes.size()); error < 0) {
        return fail(Code::failed, "cannot draw a key: {}", gnutls_strerror(error));
    }
    return Key(std::move(bytes));
}

// The errors never quote the text, which may be most of a secret.
Result<Key> Key::from_hex(std::string_view text) {
    const gnutls_datum_t digits = datum_of(trimmed(text));
    std::string bytes(digits.size / 2, '\0');
    std::size_t size = bytes.size();
    if (size < kMinKeyBytes || size > kMaxKeyBytes || gnutls_hex_decode(&digits, bytes.data(), &size) < 0) {
        return fail(Code::invalid, "a key is an even number of hex digits, from {} to {}", 2 * kMinKeyBytes,
                    2 * kMaxKeyBytes);
    }
    return Key(std::move(bytes));
}

std::string Key::hex() const {
    std::string text;
    for (const char byte : bytes_) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    return text;
}

std::string Key::fingerprint() const {
    return derive("fingerprint").hex().substr(0, 2 * kFingerprintBytes);
}

Key Key::derive(std::string_view purpose) const {
    return Key(sign(purpose).substr(purpose.size()));
}

std::string Key::sign(std::string_view message) const {
    std::string result(message);
    result.resize(message.size() + kSignatureBytes);
    const int error = gnutls_hmac_fast(GNUTLS_MAC_SHA256, bytes_.data(), bytes_.size(), message.data(),
                                       message.size(), &result[message.size()]);
    INVARIANT(error == 0);
    return result;
}

Result<std::string_view> Key::verify(std::string_view signed_message) const {
    if (signed_message.size() >= kSignatureBytes) {
        const std::string_view message = signed_message.substr(0, signed_message.size() - kSignatureBytes);
        if (gnutls_memcmp(sign(message).data(), signed_message.data(), signed_message.size()) == 0) {
            return message;
        }
    }
    return fail(Code::corrupt, "it is not signed with this key");
}

Result<> check_client_name(std::string_view name) {
    const auto is_plain = [](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
               std::string_view("-_.").contains(letter);
    };
    if (!name.empty() && name.size() <= kMaxClientNameBytes && std::ranges::all_of(name, is_plain)) return {};
    return fail(Code::invalid, "a name has 1 to {} letters, digits, dots, hyphens or underscores",
                kMaxClientNameBytes);
}

namespace {

Result<Key> parse_cluster_key(const std::filesystem::path& path, const std::string& text) {
    auto key = Key::from_hex(text);
    if (key) return key;
    return fail(Code::invalid, "{} is not a cluster's key: {}. 'collie cluster keygen FILE' makes one",
                quoted_text(path.native()),
                text.contains(':') ? "NAME:KEY lines are for NBD clients" : key.error().message);
}

Result<KeyRing> parse_client_keys(const std::filesystem::path& path, const std::string& text) {
    const auto refuse = [&path](std::string_view problem) {
        return fail(Code::invalid, "{} {}. 'collie cluster keygen --client NAME FILE' makes a client's key",
                    quoted_text(path.native()), problem);
    };
    KeyRing keys;
    std::istringstream lines(text);
    std::string line;
    for (unsigned number = 1; std::getline(lines, line); ++number) {
        const std::string_view entry = trimmed(line);
        if (entry.empty() || entry.starts_with('#')) continue;
        const std::size_t colon = entry.find(':');
        if (colon == 0 || colon == std::string_view::npos) {
            return refuse(fmt::format("has no NAME:KEY on line {}", number));
        }
        auto key = Key::from_hex(entry.substr(colon + 1));
        if (!key) return refuse(fmt::format("has a bad key on line {}: {}", number, key.error().message));
        if (!keys.emplace(trimmed(entry.substr(0, colon)), std::move(*key)).second) {
            return refuse(fmt::format("repeats a name on line {}", number));
        }
    }
    if (keys.empty()) return refuse("holds no key");
    return keys;
}

}  // namespace

Result<Key> read_cluster_key(const std::filesystem::path& path) {
    const auto text = read_secret_file(path);
    if (!text) return pass_on(text);
    return parse_cluster_key(path, *text);
}

Result<KeyRing> read_client_keys(const std::filesystem::path& path) {
    const auto text = read_secret_file(path);
    if (!text) return pass_on(text);
    return parse_client_keys(path, *text);
}

Result<NamedKey> read_own_key(const std::filesystem::path& path) {
    const auto text = read_secret_file(path);
    if (!text) return pass_on(text);
    if (!text->contains(':')) {
        const auto key = parse_cluster_key(path, *text);
        if (!key) return pass_on(key);
        return NamedKey{.name = std::string(kClusterKeyName), .key = *key};
    }
    const auto keys = parse_client_keys(path, *text);
    if (!keys) return pass_on(keys);
    if (keys->size() > 1)
        return fail(Code::invalid, "{} has the keys of {} clients; name a file with one",
                    quoted_text(path.native()), keys->size());
    return NamedKey{.name = keys->begin()->first, .key = keys->begin()->second};
}

}  // namespace sheepfold

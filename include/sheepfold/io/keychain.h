#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>

#include "sheepfold/io/key.h"
#include "sheepfold/io/network.h"

namespace sheepfold {

/// The keys that a port accepts, and the connections that rest on them. Any thread may use it; only
/// handshakes and the ends of connections take its lock.
class Keychain {
public:
    struct Entry {
        Key key;
        /// Whose rights it gives. Empty for all.
        std::string client;

        bool operator==(const Entry&) const = default;
    };
    /// By the name that a caller gives.
    using Entries = std::map<std::string, Entry, std::less<>>;

    /// One connection's use of a key. It shuts the stream down when the key goes, from whichever thread.
    class Use {
    public:
        Use(Keychain& chain, Stream& stream) : chain_(chain), stream_(stream) {}
        Use(const Use&) = delete;
        Use& operator=(const Use&) = delete;
        ~Use();

        /// For a server: the key of that name, if there is one.
        std::optional<Key> accept(std::string_view name);
        /// For a caller.
        NamedKey offer();
        [[nodiscard]] bool is_revoked() const { return revoked_.load(std::memory_order_relaxed); }
        [[nodiscard]] std::string client() const { return entry_ ? entry_->client : ""; }

    private:
        friend class Keychain;

        Keychain& chain_;
        Stream& stream_;
        std::optional<Entry> entry_;
        std::atomic<bool> revoked_ = false;
    };

    /// `offered` names the entry with which this end calls others.
    void replace(Entries entries, std::string offered = {});

private:
    std::mutex mutex_;
    Entries entries_;
    std::string offered_;
    std::set<Use*> uses_;
};

}  // namespace sheepfold

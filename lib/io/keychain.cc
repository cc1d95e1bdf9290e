#include "sheepfold/io/keychain.h"

namespace sheepfold {

Keychain::Use::~Use() {
    const std::scoped_lock lock(chain_.mutex_);
    chain_.uses_.erase(this);
}

std::optional<Key> Keychain::Use::accept(std::string_view name) {
    const std::scoped_lock lock(chain_.mutex_);
    const auto found = chain_.entries_.find(name);
    if (found == chain_.entries_.end()) return std::nullopt;
    entry_ = found->second;
    chain_.uses_.insert(this);
    return entry_->key;
}

NamedKey Keychain::Use::offer() {
    const std::scoped_lock lock(chain_.mutex_);
    entry_ = chain_.entries_.at(chain_.offered_);
    chain_.uses_.insert(this);
    return {.name = chain_.offered_, .key = entry_->key};
}

void Keychain::replace(Entries entries, std::string offered) {
    const std::scoped_lock lock(mutex_);
    entries_ = std::move(entries);
    offered_ = std::move(offered);
    std::set<std::pair<std::string_view, std::string_view>> valid;
    for (const auto& [name, entry] : entries_) valid.emplace(entry.key.bytes(), entry.client);
    for (Use* use : uses_) {
        if (!valid.contains({use->entry_->key.bytes(), use->entry_->client}) && !use->revoked_.exchange(true))
            use->stream_.shut_down();
    }
}

}  // namespace sheepfold

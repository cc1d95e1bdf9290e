#include "volume/shortcuts.h"

#include "volume/coded_reads.h"

namespace sheepfold::volume {

/// The map of one object, through all layers.
struct Shortcut {
    struct Stretch {
        std::uint32_t first = 0;
        /// The others follow from it.
        Finding head;
    };

    /// Empty until the map has come.
    std::vector<Stretch> stretches;
    /// Held as copies, lost, or written since.
    BlockSet unknown;

    [[nodiscard]] bool knows(std::uint32_t block) const { return !stretches.empty() && !unknown[block]; }
    [[nodiscard]] Finding at(std::uint32_t block) const {
        const Stretch& stretch = *std::prev(std::ranges::upper_bound(stretches, block, {}, &Stretch::first));
        Finding found = stretch.head;
        if (found.info.state == BlockState::coded) found.info.checksum += block - stretch.first;
        return found;
    }
};

namespace {

/// Once the memory is full, only one in so many misses makes room for its object.
constexpr unsigned kMissesPerShortcut = 32;

}  // namespace

Task<> Shortcuts::learn(AccessPointer access, Memory::Key key, std::shared_ptr<Shortcut> shortcut) {
    auto& memory = access->serving->memory.shortcuts;
    // First, so that it hears of the writes that end meanwhile.
    memory.put(key, shortcut, sizeof(Shortcut));
    const Lookup whole{
        .index = key.index, .range = kWholeObject, .with_data = false, .shows_references = true};
    const auto map = co_await access->chain->look_up(access->serving, whole);
    const std::shared_ptr<Shortcut>* kept = memory.find(key);
    if (kept == nullptr || *kept != shortcut) co_return;
    if (!map) co_return memory.erase(key);
    for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
        const Finding& found = map->blocks[block];
        if (found.lost || found.info.state == BlockState::data) {
            shortcut->unknown.set(block);
        } else if (shortcut->stretches.empty() || shortcut->at(block) != found) {
            shortcut->stretches.push_back({.first = block, .head = found});
        }
    }
    if (shortcut->stretches.empty()) shortcut->stretches.emplace_back();
    shortcut->stretches.shrink_to_fit();
    memory.put(key, shortcut, sizeof(Shortcut) + shortcut->stretches.size() * sizeof(Shortcut::Stretch));
}

Task<Result<Findings>> Shortcuts::look_up(AccessPointer access, Lookup lookup) {
    Memory& memory = access->serving->memory;
    if (access_.lock() != access) {
        access_ = access;
        number_ = ++memory.users;
    }
    const Memory::Key key{.user = number_, .index = lookup.index};
    const std::shared_ptr<Shortcut>* kept = memory.shortcuts.find(key);
    if (kept == nullptr && (!memory.shortcuts.is_nearly_full() || ++misses_ % kMissesPerShortcut == 0)) {
        Task<> learning = learn(access, key, std::make_shared<Shortcut>());
        co_await learning;
        kept = key.user == number_ ? memory.shortcuts.find(key) : nullptr;
    }
    const std::shared_ptr<Shortcut> shortcut =
        kept == nullptr || (*kept)->stretches.empty() ? nullptr : *kept;

    Findings findings;
    for (std::uint32_t block = lookup.range.first;
         shortcut && block < lookup.range.end() && shortcut->knows(block); ++block)
        findings.blocks.push_back(shortcut->at(block));
    if (findings.blocks.size() == lookup.range.count) {
        if (co_await read_coded(access->serving, access->chain->layers(), lookup, findings,
                                Search::among_holders))
            co_return findings;
        memory.shortcuts.erase(key);
    }
    auto found = co_await access->chain->look_up(access->serving, lookup);
    for (std::uint32_t i = 0; found && shortcut && i < lookup.range.count; ++i) {
        // It has been encoded since.
        if (found->blocks[i].decoded && !shortcut->knows(lookup.range.first + i)) memory.shortcuts.erase(key);
    }
    co_return found;
}

void Shortcuts::note_write(Memory& memory, std::uint32_t index, BlockRange range) const {
    if (number_ == 0) return;
    if (const std::shared_ptr<Shortcut>* shortcut = memory.shortcuts.find({.user = number_, .index = index}))
        (*shortcut)->unknown |= set_of(range);
}

}  // namespace sheepfold::volume

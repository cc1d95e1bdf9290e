#include "storage/disks/disk_set.h"

#include "base/log.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "storage/store/memory.h"

namespace sheepfold::disks {
namespace {

using Role = RosterEntry::Role;

/// A large store takes long to load, so this is only for one that hangs.
constexpr Duration kOpeningPatience = 120s;

class MemoryFiles final : public DiskFiles {
public:
    KeyValue& index() override { return index_; }
    File& journal() override { return journal_; }
    File& data() override { return data_; }
    File& checksums() override { return checksums_; }
    Task<> close() override { co_return; }

private:
    store::MemoryTable index_;
    store::MemoryFile journal_;
    store::MemoryFile data_;
    store::MemoryFile checksums_;
};

Task<Result<>> close_on_its_thread(Disk& disk) {
    co_return co_await run_on(disk.thread, [&disk] { return disk.close(); });
}

}  // namespace

Slot& DiskSet::add_slot(RosterEntry entry) {
    const auto number = static_cast<std::uint16_t>(roster_.size());
    return slots_.emplace_back(Slot{.entry = roster_.emplace_back(std::move(entry)), .number = number});
}

Slot* DiskSet::slot_of(DiskId id) {
    const auto found = std::ranges::find(slots_, id, [](const Slot& slot) { return slot.entry.id; });
    return found == slots_.end() ? nullptr : &*found;
}

std::vector<Slot*> DiskSet::slots() {
    if (memory_) return {&*memory_};
    std::vector<Slot*> in_use;
    for (Slot& slot : slots_) {
        if (slot.entry.is_in_use()) in_use.push_back(&slot);
    }
    return in_use;
}

std::vector<Slot*> DiskSet::listed_slots() {
    std::vector<Slot*> listed = slots();
    for (Slot& slot : slots_) {
        if (slot.leaving) listed.push_back(&slot);
    }
    return listed;
}

bool DiskSet::has_own_disks() const {
    return !newcomers_.empty() ||
           std::ranges::any_of(roster_, [](const RosterEntry& entry) { return !entry.is_own_directory(); });
}

Result<Slot*> DiskSet::find(const std::string& name) {
    std::vector<Slot*> found = slots();
    std::erase_if(found, [&](const Slot* slot) {
        return slot->entry.path != name && slot->real_path != name &&
               to_string(slot->entry.id.value) != keyword(name);
    });
    if (found.size() == 1) return found.front();
    if (found.empty())
        return fail(Code::missing, "this node has no disk {}; see 'collie node md info'", quoted_text(name));
    return fail(Code::invalid,
                "several disks have had the path {}; choose by UUID, from 'collie node md info'",
                quoted_text(name));
}

Task<Result<std::size_t>> DiskSet::examine(std::span<const NamedDisk> named) {
    auto stored = co_await load_roster(ports_.table);
    if (!stored) co_return pass_on(stored);
    for (RosterEntry& entry : *stored) add_slot(std::move(entry));
    if (!config_.directory_capacity) {
        if (slots_.empty()) co_return 0;
        co_return fail(
            Code::failed,
            "this node has disks, so it cannot become a gateway; start that on an empty directory");
    }
    // The first entry is always the directory.
    if (slots_.empty())
        add_slot({.role = named.empty() || config_.has_stored ? Role::active : Role::unplugged});
    Slot& own = slots_.front();
    own.entry.path = own.real_path = config_.directory;
    own.entry.size = *config_.directory_capacity;
    if (own.entry.is_in_use()) found_.push_back(&own);

    const auto candidates = co_await examine_all(ports_.folders, named, config_.node, config_.directory);
    if (!candidates) co_return pass_on(candidates);
    for (const Candidate& candidate : *candidates) match(candidate);
    // The rest may be where they last were, or where another of them was.
    std::vector<NamedDisk> known;
    std::vector<Task<Result<Folder>>> looks;
    for (const Slot& slot : slots_) {
        const std::string& path = slot.entry.path;
        if (slot.entry.is_own_directory() || !slot.entry.is_in_use() || std::ranges::count(found_, &slot) > 0)
            continue;
        known.push_back({.path = path});
        looks.push_back(examine_in_time(ports_.folders, path));
    }
    const auto folders = co_await when_all(std::move(looks));
    for (std::size_t i = 0; i < known.size(); ++i) {
        const std::optional<Label> label = folders[i] ? folders[i]->label : std::nullopt;
        const Slot* slot = label && label->node == config_.node ? slot_of(label->disk) : nullptr;
        if (slot != nullptr && slot->entry.is_in_use() && std::ranges::count(found_, slot) == 0)
            match({.named = known[i], .folder = folders[i]});
    }
    if (slots().size() + newcomers_.size() > kMaxDisks)
        co_return fail(Code::failed, "a node has at most {} disks", kMaxDisks);
    co_return slots().size() + newcomers_.size();
}

void DiskSet::match(const Candidate& candidate) {
    const std::string name = quoted_text(candidate.named.path);
    if (!candidate.folder) return log::error("{}", candidate.folder.error().message);
    Slot* slot = candidate.folder->label ? slot_of(candidate.folder->label->disk) : nullptr;
    if (slot == nullptr) return newcomers_.push_back(candidate);
    if (slot->entry.role == Role::unplugged)
        return log::warning("skipping {}, which has been unplugged; 'collie node md plug' takes it back",
                            name);
    if (slot->entry.role == Role::lost)
        return log::warning(
            "refusing {}, which was declared lost. Its data is untouched; to use it again, empty it", name);
    slot->entry.path = candidate.named.path;
    slot->entry.size = candidate.named.size.value_or(slot->entry.size);
    slot->entry.disk_class = candidate.named.disk_class.value_or(slot->entry.disk_class);
    slot->real_path = candidate.folder->real_path;
    found_.push_back(slot);
}

Task<Result<>> DiskSet::open(std::vector<Thread*> threads) {
    threads_ = std::move(threads);
    std::vector<Task<Result<>>> openings;
    for (Slot* slot : found_) {
        const RosterEntry& entry = slot->entry;
        openings.push_back(attach(*slot, entry.is_own_directory()
                                             ? !config_.has_stored
                                             : entry.shards.empty() && entry.position == 0));
    }
    const auto outcomes = co_await when_all(std::move(openings));
    if (!found_.empty() && found_.front()->entry.is_own_directory() && !outcomes.front())
        co_return outcomes.front();

    bool any_missing = false;
    for (Slot* slot : slots()) {
        if (std::ranges::count(found_, slot) > 0) continue;
        any_missing = true;
        withdraw(*slot, Slot::State::missing,
                 "it is not at that path, nor at another that the sheep was given");
    }
    Result<> adopted;
    for (const Candidate& candidate : std::exchange(newcomers_, {})) {
        if (may_be_bare(candidate, any_missing)) {
            log::warning(
                "leaving {} empty, since it may be the bare mount point of a disk that is missing or has "
                "been unplugged; 'collie node md plug' makes it a disk",
                quoted_text(candidate.named.path));
            continue;
        }
        adopted = co_await adopt(candidate);
        if (!adopted && adopted.error().code == Code::exists) co_return adopted;
        if (!adopted) log::error("{}", adopted.error().message);
    }
    // A node that has stored may still have to vote.
    if (slots().empty() && config_.directory_capacity && !config_.has_stored)
        co_return adopted ? fail(Code::failed, "none of the disks can be read") : adopted;
    if (auto saved = co_await save(); !saved) co_return saved;
    // A crash may have cut its unplug short.
    if (has_own_disks() && !slots_.front().entry.is_in_use()) co_await clear(slots_.front());
    co_return {};
}

bool DiskSet::may_be_bare(const Candidate& candidate, bool any_missing) const {
    const auto was_unplugged_there = [&](const RosterEntry& entry) {
        return entry.role == Role::unplugged && entry.path == candidate.named.path;
    };
    return !candidate.folder->label && (any_missing || std::ranges::any_of(roster_, was_unplugged_there));
}

Thread& DiskSet::least_busy_thread() {
    return *std::ranges::min(threads_, {}, [this](const Thread* thread) {
        return std::ranges::count_if(slots_, [thread](const Slot& slot) {
            return slot.disk != nullptr && &slot.disk->thread == thread;
        });
    });
}

std::uint64_t DiskSet::cache_for(const RosterEntry& entry) const {
    if (!config_.cache_bytes) return store::default_cache_bytes(entry.size);
    auto total = static_cast<double>(entry.size);
    for (const RosterEntry& other : roster_) {
        if (other.is_in_use() && other.id != entry.id) total += static_cast<double>(other.size);
    }
    return static_cast<std::uint64_t>(static_cast<double>(*config_.cache_bytes) *
                                      static_cast<double>(entry.size) / total);
}

void DiskSet::share_cache() {
    if (!config_.cache_bytes) return;
    for (const Slot& slot : slots_) {
        if (Disk* disk = slot.disk)
            disk->thread.post([disk, bytes = cache_for(slot.entry)] { disk->set_cache_bytes(bytes); });
    }
}

Task<Result<Disk*>> DiskSet::open_on(Disk& disk, RosterEntry entry, std::string real_path, bool is_new) {
    store::Store::Options options{// So that no index passes for another disk's.
                                  .owner = entry.is_own_directory() ? config_.node : NodeId(entry.id.value),
                                  .capacity_bytes = entry.size,
                                  .secret = ports_.random.next(),
                                  .may_create = is_new,
                                  .cache_bytes = cache_for(entry),
                                  .on_failure = [this, &disk](const Error& cause) {
                                      control_.post([this, &disk, cause] { on_failure(disk, cause); });
                                  }};
    co_return co_await run_on(disk.thread, [&]() -> Task<Result<Disk*>> {
        auto files = co_await ports_.folders.open(real_path, entry.size, is_new);
        if (!files) co_return pass_on(files);
        if (auto opened = co_await disk.open(std::move(*files), options); !opened) co_return pass_on(opened);
        const auto contents = co_await disk.contents(false);
        if (!contents) co_return pass_on(contents);
        if (contents->position < entry.position)
            co_return fail(Code::corrupt,
                           "it is an old copy or a backup: it lacks writes that this node has made to it");
        co_return &disk;
    });
}

Task<Result<>> DiskSet::attach(Slot& slot, bool is_new) {
    const bool is_own = slot.entry.is_own_directory();
    Disk& disk = disks_.emplace_back(least_busy_thread(), slot.number, !is_own);
    slot.disk = &disk;
    slot.busy = true;
    auto opening = open_on(disk, slot.entry, slot.real_path, is_new);
    const auto outcome =
        co_await finish_by(is_own ? Instant::max() : now() + kOpeningPatience, std::move(opening));
    slot.busy = false;
    Result<> opened = !outcome   ? fail(Code::failed, "it does not answer")
                      : *outcome ? Result<>()
                                 : pass_on(*outcome);
    // It may have failed just after it was opened.
    if (opened && slot.disk == nullptr) opened = fail(Code::failed, "{}", slot.trouble);
    if (opened) {
        take_back(slot);
    } else if (!is_own) {
        withdraw(slot, Slot::State::failed, opened.error().message);
    }
    co_return opened;
}

void DiskSet::on_failure(const Disk& disk, const Error& cause) {
    Slot& slot = slots_.at(disk.number);
    if (slot.entry.is_own_directory() && slot.entry.is_in_use()) return on_fatal(cause);
    if (slot.disk == &disk) withdraw(slot, Slot::State::failed, cause.message);
}

void DiskSet::withdraw(Slot& slot, Slot::State state, std::string trouble) {
    constexpr std::array kFates{"", "is set aside", "has failed", "is missing"};
    log::write(state == Slot::State::slow ? log::Level::warning : log::Level::error,
               fmt::format("the disk {} {}: {}", quoted_text(slot.entry.path),
                           kFates.at(std::to_underlying(state)), trouble));
    slot.state = state;
    slot.trouble = std::move(trouble);
    if (!slot.entry.absent_after) slot.entry.absent_after = config_.epoch;
    if (Disk* disk = slot.disk; disk != nullptr && state == Slot::State::slow) {
        disk->thread.post([disk] { disk->suspend(); });
    } else if (disk != nullptr) {
        spawn(release(slot, *std::exchange(slot.disk, nullptr)));
    }
    on_change();
}

void DiskSet::take_back(Slot& slot) const {
    if (slot.entry.absent_after) log::info("the disk {} is back", quoted_text(slot.entry.path));
    if (slot.state == Slot::State::slow) slot.disk->thread.post([disk = slot.disk] { disk->resume(); });
    slot.state = Slot::State::ok;
    slot.trouble.clear();
    slot.entry.absent_after.reset();
    slot.entry.outstayed_grace = false;
    on_change();
}

Task<> DiskSet::release(Slot& slot, Disk& disk) {
    slot.busy = true;
    co_await run_on(disk.thread, [&disk] { return disk.release(); });
    slot.busy = false;
}

Task<bool> DiskSet::clear(Slot& slot) {
    slot.busy = true;
    co_await ports_.folders.clear(slot.real_path, slot.entry.id);
    slot.busy = slot.leaving = false;
    co_return true;
}

Task<Result<>> DiskSet::retire(Slot& slot, Role role) {
    slot.entry.role = role;
    slot.entry.shards.clear();
    slot.entry.position = 0;
    slot.entry.absent_after.reset();
    slot.state = Slot::State::missing;
    Disk* disk = std::exchange(slot.disk, nullptr);
    slot.busy |= disk != nullptr;
    slot.leaving = disk != nullptr && role == Role::unplugged;
    share_cache();
    on_change();
    if (auto saved = co_await save(); !saved) co_return saved;
    log::info("the disk {} is {}", quoted_text(slot.entry.path),
              role == Role::lost ? "given up" : "unplugged");
    if (disk == nullptr) co_return {};
    if (role == Role::lost) {
        spawn(release(slot, *disk));
        co_return {};
    }
    co_await release(slot, *disk);
    co_await clear(slot);
    co_return {};
}

Task<Result<>> DiskSet::adopt(Candidate candidate) {
    const std::string& path = candidate.named.path;
    // Two paths of one empty folder show only once it has a label.
    const auto folder = co_await examine_in_time(ports_.folders, path);
    if (!folder) co_return pass_on(folder);
    const Slot* twin = folder->label ? slot_of(folder->label->disk) : nullptr;
    if (twin != nullptr && twin->disk != nullptr && twin->entry.path != path)
        co_return fail(Code::exists, "{} and {} are the same folder", quoted_text(path),
                       quoted_text(twin->entry.path));
    if (twin != nullptr || (folder->label && folder->label->node != config_.node))
        co_return fail(Code::failed, "{} has been mounted meanwhile; use 'collie node md plug'",
                       quoted_text(path));
    const DiskId id = folder->label ? folder->label->disk : DiskId(ports_.random.uuid());
    if (!folder->label) {
        const Label label{.node = config_.node, .disk = id};
        const auto written =
            co_await finish_by(now() + kFolderPatience, ports_.folders.write_label(folder->real_path, label));
        if (!written) co_return fail(Code::failed, "{} does not answer", quoted_text(path));
        if (!*written) co_return *written;
    }
    // It counts only once it is open.
    Slot& slot = add_slot({.id = id, .role = Role::unplugged});
    co_return co_await bring_back(slot, candidate);
}

Task<Result<>> DiskSet::bring_back(Slot& slot, const Candidate& candidate) {
    RosterEntry& entry = slot.entry;
    const bool is_new = entry.role == Role::unplugged;
    const std::uint64_t usual =
        is_new ? std::clamp(candidate.folder->file_system_bytes, kMinStoreBytes, kMaxStoreBytes) : entry.size;
    entry.path = candidate.named.path;
    entry.size = candidate.named.size.value_or(usual);
    entry.disk_class = candidate.named.disk_class.value_or(entry.disk_class);
    slot.real_path = candidate.folder->real_path;
    if (auto opened = co_await attach(slot, is_new || (entry.shards.empty() && entry.position == 0)); !opened)
        co_return fail(Code::failed, "cannot use {}: {}", quoted_text(entry.path), opened.error().message);
    if (is_new) entry.role = Role::active;
    share_cache();
    on_change();
    co_return co_await save();
}

Task<Result<>> DiskSet::plug(NamedDisk named) {
    if (!config_.directory_capacity || memory_)
        co_return fail(Code::failed, "{} has no disks", memory_ ? "a cluster in memory" : "a gateway");
    const auto turn = co_await plugging_.acquire();
    if (const auto known = find(named.path); known && (*known)->entry.is_own_directory()) named.path.clear();
    Slot* slot = &slots_.front();
    std::optional<Candidate> candidate;
    if (!named.path.empty()) {
        const auto found =
            co_await examine_all(ports_.folders, std::span(&named, 1), config_.node, config_.directory);
        if (!found) co_return pass_on(found);
        candidate = found->front();
        if (!candidate->folder) co_return fail(Code::failed, "{}", candidate->folder.error().message);
        slot = candidate->folder->label ? slot_of(candidate->folder->label->disk) : nullptr;
    }
    for (const Instant deadline = now() + kFolderPatience; slot != nullptr && slot->busy && now() < deadline;)
        co_await sleep_for(replica::kRetryPause);
    if (slot != nullptr && slot->disk != nullptr && !slot->busy)
        co_return co_await cancel_unplug(*slot, candidate);
    const std::string name = quoted_text(named.path);
    if (slot != nullptr && slot->entry.role == Role::lost)
        co_return fail(Code::failed, "{} was declared lost. Its data is untouched; to use it again, empty it",
                       name);
    if (slot != nullptr && slot->busy)
        co_return fail(Code::unavailable, "{} is still being opened or closed; try again", name);
    for (const Slot* other : slots()) {
        if (other->disk == nullptr) continue;
        if (auto apart =
                check_apart(named.path, candidate->folder->real_path, other->entry.path, other->real_path);
            !apart)
            co_return apart;
    }
    if ((slot == nullptr || !slot->entry.is_in_use()) && slots().size() >= kMaxDisks)
        co_return fail(Code::full, "a node has at most {} disks", kMaxDisks);
    if (slot == nullptr) co_return co_await adopt(*candidate);
    if (slot->entry.role == Role::unplugged) {
        slot->real_path = candidate->folder->real_path;
        if (!co_await finish_by(now() + kFolderPatience, clear(*slot)))
            co_return fail(Code::failed, "{} does not answer", name);
    }
    co_return co_await bring_back(*slot, *candidate);
}

Task<Result<>> DiskSet::cancel_unplug(Slot& slot, const std::optional<Candidate>& candidate) {
    if (slot.entry.role != Role::draining || (candidate && candidate->folder->real_path != slot.real_path))
        co_return fail(Code::exists, "that disk is plugged in already, as {}", quoted_text(slot.entry.path));
    slot.entry.role = Role::active;
    on_change();
    co_return co_await save();
}

Task<> DiskSet::look_for(Slot& slot) {
    slot.looking = true;
    // Without a deadline, so that a mount point that hangs gathers no more than one call.
    Candidate candidate{.named = {.path = slot.entry.path}};
    candidate.folder = co_await ports_.folders.examine(slot.entry.path);
    slot.looking = false;
    const std::optional<Label> label = candidate.folder ? candidate.folder->label : std::nullopt;
    Slot* found = label && label->node == config_.node ? slot_of(label->disk) : nullptr;
    if (found == nullptr || found->busy || found->state != Slot::State::missing || !found->entry.is_in_use())
        co_return;
    (void)co_await bring_back(*found, candidate);
}

Task<> DiskSet::use_memory(std::uint64_t capacity) {
    Disk& disk = disks_.emplace_back(*threads_.front(), 0, false);
    const store::Store::Options options{
        .owner = config_.node,
        .capacity_bytes = capacity,
        .secret = ports_.random.next(),
        .cache_bytes = config_.cache_bytes.value_or(store::default_cache_bytes(capacity)),
        .on_failure = [](const Error&) {}};
    const Result<> opened =
        co_await run_on(disk.thread, [&] { return disk.open(std::make_unique<MemoryFiles>(), options); });
    INVARIANT(opened.has_value());
    memory_entry_ = {.path = "memory", .size = capacity};
    memory_.emplace(Slot{.entry = memory_entry_, .state = Slot::State::ok, .disk = &disk});
}

Task<Result<>> DiskSet::save() {
    // A released sheep can still open the directory of a node that has no other disk.
    if (!has_own_disks()) co_return {};
    const auto turn = co_await saving_.acquire();
    Batch batch{roster_row(roster_)};
    if (std::exchange(saved_, *batch.front().value) == *batch.front().value) co_return {};
    auto written = co_await ports_.table.write(std::move(batch));
    if (written) co_return written;
    saved_.clear();
    on_fatal(written.error());
    co_return written;
}

Task<Result<>> DiskSet::close() {
    std::vector<Task<Result<>>> closings;
    for (const Slot& slot : slots_) {
        if (slot.disk != nullptr && !slot.busy) closings.push_back(close_on_its_thread(*slot.disk));
    }
    if (auto closed = co_await all_succeed(std::move(closings)); !closed) co_return closed;
    co_return co_await save_positions();
}

Task<Result<>> DiskSet::save_positions() {
    for (Slot* slot : slots()) {
        Disk* disk = slot->disk;
        if (disk == nullptr || slot->busy || slot->entry.is_own_directory()) continue;
        const std::uint64_t position = co_await run_on(disk->thread, [disk] { return disk->position(); });
        if (slot->disk == disk) slot->entry.position = std::max(slot->entry.position, position);
    }
    co_return co_await save();
}

}  // namespace sheepfold::disks

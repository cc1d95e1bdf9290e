#pragma once

#include <deque>
#include <functional>

#include "sheepfold/io/random.h"
#include "storage/disks/disk.h"
#include "storage/disks/intake.h"

/// A node's disks. `DiskSet` opens them and keeps the roster. `DiskMonitor` watches them, and tells
/// membership which are absent. `ShardAssigner` gives each shard of an epoch its home among them. These three
/// are on the control thread; each `Disk` is on a data thread, where a `ShardRouter` leads requests to it.
namespace sheepfold::disks {

/// A disk of the roster, as it is now.
struct Slot {
    /// The numbers are those of admin.proto.
    enum class State : std::uint8_t {
        ok,
        /// It is open, and set aside.
        slow,
        failed,
        missing,
    };

    RosterEntry& entry;
    std::uint16_t number = 0;
    State state = State::missing;
    /// Null unless it is ok or slow.
    Disk* disk = nullptr;
    /// Why it is not ok.
    std::string trouble;
    std::string real_path;
    /// An opening or a release is under way.
    bool busy = false;
    /// Its path is being looked at.
    bool looking = false;
    /// It is unplugged, and its files are not closed yet.
    bool leaving = false;
};

/// Which disks a node has, and their opening and closing.
class DiskSet {
public:
    struct Ports {
        Folders& folders;
        /// The node's own.
        KeyValue& table;
        Random& random;
    };
    struct Config {
        NodeId node;
        /// The real path of the node's own directory, and what it may take as a disk. None on a gateway.
        std::string directory;
        std::optional<std::uint64_t> directory_capacity;
        /// The node has been a member with a weight, so a store that is not there has been lost.
        bool has_stored = false;
        /// The last that the node has logged.
        Epoch epoch;
        /// For all disks together. None lets each have what suits its size.
        std::optional<std::uint64_t> cache_bytes;
    };

    DiskSet(Ports ports, Config config) : ports_(ports), config_(std::move(config)) {}

    /// Finds the disks of the roster and those that are named, and changes nothing. Returns how many there
    /// are.
    Task<Result<std::size_t>> examine(std::span<const NamedDisk> named);
    /// Opens them on these threads. Only the node's own directory has to.
    Task<Result<>> open(std::vector<Thread*> threads);
    Task<Result<>> close();

    /// Adds a disk, or takes back one that is absent, draining or unplugged.
    Task<Result<>> plug(NamedDisk named);
    /// Opens a missing disk if it is back at its path.
    Task<> look_for(Slot& slot);
    /// It is absent from now on, for that reason.
    void withdraw(Slot& slot, Slot::State state, std::string trouble);
    void take_back(Slot& slot) const;
    /// For good, as unplugged or lost.
    Task<Result<>> retire(Slot& slot, RosterEntry::Role role);
    /// For a cluster held in memory, whose one store takes the place of all disks.
    Task<> use_memory(std::uint64_t capacity);

    /// Ends when the roster is durable as it is now.
    Task<Result<>> save();
    /// Saves how far the disks have come, by which an older copy of one is known.
    Task<Result<>> save_positions();
    void describe(Member& run) const { disks::describe(roster_, run); }
    void set_epoch(Epoch epoch) { config_.epoch = epoch; }
    /// Those that are in use, present or not.
    [[nodiscard]] std::vector<Slot*> slots();
    /// Those too that are leaving.
    [[nodiscard]] std::vector<Slot*> listed_slots();
    /// By its path or its UUID.
    Result<Slot*> find(const std::string& name);
    [[nodiscard]] bool has_own_disks() const;
    [[nodiscard]] bool is_in_memory() const { return memory_.has_value(); }
    /// All that have been opened since the start.
    [[nodiscard]] std::deque<Disk>& all_disks() { return disks_; }

    /// Called when the roster has changed in a way that concerns the cluster.
    std::function<void()> on_change = [] {};
    /// Called when the node's own directory has failed.
    std::function<void(const Error&)> on_fatal = [](const Error&) {};

private:
    Slot& add_slot(RosterEntry entry);
    Slot* slot_of(DiskId id);
    void match(const Candidate& candidate);
    Task<Result<>> attach(Slot& slot, bool is_new);
    Task<Result<Disk*>> open_on(Disk& disk, RosterEntry entry, std::string real_path, bool is_new);
    Task<Result<>> adopt(Candidate candidate);
    Task<Result<>> bring_back(Slot& slot, const Candidate& candidate);
    Task<Result<>> cancel_unplug(Slot& slot, const std::optional<Candidate>& candidate);
    Task<> release(Slot& slot, Disk& disk);
    Task<bool> clear(Slot& slot);
    [[nodiscard]] bool may_be_bare(const Candidate& candidate, bool any_missing) const;
    Thread& least_busy_thread();
    [[nodiscard]] std::uint64_t cache_for(const RosterEntry& entry) const;
    void share_cache();
    void on_failure(const Disk& disk, const Error& cause);

    Ports ports_;
    Config config_;
    Thread& control_ = Thread::current();
    std::vector<Thread*> threads_;
    Roster roster_;
    std::deque<Slot> slots_;
    std::deque<Disk> disks_;
    /// Between `examine` and `open`: the slots that were found, and the folders that are no disk yet.
    std::vector<Slot*> found_;
    std::vector<Candidate> newcomers_;
    RosterEntry memory_entry_;
    std::optional<Slot> memory_;
    Semaphore plugging_{1};
    Semaphore saving_{1};
    std::string saved_;
};

}  // namespace sheepfold::disks

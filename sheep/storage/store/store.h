#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "protocol/findings.h"
#include "sheepfold/async/sync.h"
#include "sheepfold/io/file.h"
#include "sheepfold/io/key_value.h"
#include "storage/store/checksum_file.h"
#include "storage/store/geometry.h"
#include "storage/store/index.h"
#include "storage/store/journal.h"
#include "storage/store/read_plan.h"

/// One disk's objects. A change is a `Transaction` in the `Journal`. The `Overlay` holds what the journal has
/// changed, until a `Checkpoint` folds that into the `Index` and moves its blocks into the data file, whose
/// free space is the `Allocator`'s and whose checksums are in the `ChecksumFile`. `Store` orders all this,
/// and knows nothing of other nodes.
namespace sheepfold::store {

/// One disk's objects. Changes pass through the journal in the order of their calls, and become visible only
/// once they are durable. The first failed write or sync ends the store for good.
class Store {
public:
    struct Options {
        NodeId owner;
        std::uint64_t capacity_bytes = 0;
        /// Random; used only for a new store.
        std::uint64_t secret = 0;
        bool may_create = true;
        std::uint64_t cache_bytes = default_cache_bytes(capacity_bytes);
        std::function<void(const Error&)> on_failure;
    };

    struct Files {
        KeyValue& index;
        File& journal;
        File& data;
        File& checksums;
    };

    /// How many blocks from the start of an object with that version are lost without a mark.
    using GapFinder = std::function<std::uint32_t(const ObjectId&, Version)>;

    Store(Files files, Options options);

    /// Loads the index and replays the journal.
    Task<Result<>> open();
    /// For a clean stop. Refuses further changes and empties the journal into the index, so that no damage
    /// can pass for a torn write at the next start.
    Task<Result<>> close();
    /// Writes nothing more, and ends once the store's own tasks have, so that it can be destroyed.
    Task<> abandon();

    /// Refuses a write that does not follow the object's latest version, or an object that is lacking.
    Task<Result<>> write(Write write);
    /// Refuses likewise, for both objects. Code::retry unless the source has been settled since it last got
    /// data.
    Task<Result<>> adopt(Adoption adoption);
    Task<Result<>> settle(ObjectId object);
    /// Writes a scattered object anew in one piece, if there is space and nothing changes it meanwhile.
    Task<Result<bool>> defragment(ObjectId object);
    /// Puts `data` into fresh space and adds it to `update` as the given blocks. Nothing changes until the
    /// update is committed; if it never is, it must be discarded.
    Task<Result<>> stage(Update& update, std::span<const std::uint32_t> blocks,
                         std::span<const std::uint64_t> checksums, Buffer data);
    void discard(const Update& update);
    /// No write to the same objects may be under way.
    Task<Result<>> commit(Transaction transaction);
    /// Ends when every earlier write and commit has.
    Task<Result<>> sync();
    /// Ends when all that was durable before is in the index and the space that it freed can be used.
    Task<Result<>> checkpoint();

    /// Does not verify: the checksums travel on with the data.
    Task<Result<Blocks>> read(ObjectId object, BlockRange range);
    Task<Result<std::vector<BlockInfo>>> describe(ObjectId object, BlockRange range);
    /// Whether all of its blocks are absent.
    Task<Result<bool>> is_empty(ObjectId object);
    /// Takes each block from the first of `layers` that has it in an object placed like `top`. Code::retry if
    /// it would have to look into an object that is lacking.
    Task<Result<Findings>> look_up(ObjectId top, std::span<const LayerId> layers, BlockRange range,
                                   bool with_data, GapFinder lost_in_gap = nullptr);

    void set_cache_bytes(std::uint64_t bytes);
    /// The scrub's own. It outlasts a restart as of the last `save_scrub_place`.
    ScrubPlace& scrub_place() { return scrub_place_; }
    Task<Result<>> save_scrub_place();

    [[nodiscard]] const ObjectTable& table() const { return table_; }
    std::set<LayerId> take_new_layers() { return table_.take_new_layers(); }
    /// It never goes back, so a lower one shows an old copy of the store.
    [[nodiscard]] std::uint64_t checkpointed_position() const { return checkpointed_position_; }
    [[nodiscard]] std::uint64_t capacity_bytes() const { return options_.capacity_bytes; }
    /// The capacity, as far as the file system allows.
    [[nodiscard]] std::uint64_t usable_bytes() const;
    /// Overwritten and trimmed blocks count until the next checkpoint.
    [[nodiscard]] std::uint64_t used_bytes() const { return committed_blocks() * kBlockBytes; }
    /// As of the last checkpoint.
    [[nodiscard]] const Tallies& tallies() const { return index_.tallies(); }
    /// Blocks that may still be written without touching the reserve.
    [[nodiscard]] std::uint64_t room() const;
    /// For work that frees space, which may use all of a data file that has outgrown the capacity.
    [[nodiscard]] std::uint64_t room_with_half_reserve() const;
    /// Frees and reserves what it can, so that `room` is as large as it gets.
    Task<> make_room();

private:
    /// A transaction on its way into the journal. It lives in the coroutine that waits for it.
    struct Queued {
        Transaction transaction;
        /// False while its blocks are being written to the data file.
        bool ready = true;
        bool done = false;
        Condition settled;
    };
    /// The last state admitted for an object, while writes to it are queued.
    struct Head {
        ObjectState state;
        std::size_t writes = 0;
    };

    /// Blocks of one object, each of which may be from another layer.
    struct Located {
        ObjectId top;
        std::uint32_t first = 0;
        std::vector<Entry> entries;
        /// Empty if all are from the layer of `top`.
        std::span<const Finding> layers;
    };

    // store_open.cc
    Task<Result<>> load_superblock();
    Task<Result<>> migrate();
    Task<Result<>> replay();

    // store_write.cc
    [[nodiscard]] Result<ObjectState> latest_state(const ObjectId& object, Version expected) const;
    void enqueue(Queued& queued);
    Task<Result<>> finish(Queued& queued, ObjectId object);
    Task<Result<>> place(Update& update, std::span<const std::uint32_t> blocks,
                         std::span<const std::uint64_t> checksums, Buffer data);
    Task<Result<>> until_journalled(Queued& queued);
    Task<Result<>> append_empty_frame();
    std::vector<Queued*> next_group();
    Task<> run_journal();
    void apply(const Transaction& transaction);
    void stop(const Error& cause);
    [[nodiscard]] Result<> health() const;
    [[nodiscard]] Result<> takes_changes() const;

    // store_reshape.cc
    [[nodiscard]] bool is_queued(const ObjectId& object) const;

    // store_read.cc
    /// False if the index has to be asked. Otherwise it fills in `entries`, which must be absent.
    bool locate_now(const ObjectId& object, BlockRange range, std::span<Entry> entries);
    Task<Result<>> locate_slowly(ObjectId object, BlockRange range, std::span<Entry> entries);
    Task<Result<std::vector<Entry>>> locate(ObjectId object, BlockRange range);
    void lay_over(const Extents& extents, const ObjectId& object, BlockRange range,
                  std::span<Entry> entries) const;
    Task<> fetch_checksums(Located& located);
    Task<Buffer> fetch(Located& located);
    Task<Result<>> carry_out(const ReadPlan& plan, const ReadPlan::Read& read, std::span<const Entry> entries,
                             const Buffer& into);
    Task<Result<>> read_at(Place place, MutableBytes into);
    Task<bool> still_answers();

    // store_space.cc
    [[nodiscard]] std::uint64_t committed_blocks() const;
    [[nodiscard]] std::uint64_t data_limit() const;
    [[nodiscard]] bool has_space_for(std::uint64_t blocks) const;
    Task<Result<>> wait_for_space(std::uint64_t blocks);
    [[nodiscard]] bool wants_growth() const;
    Task<Result<Span>> back_more(std::uint64_t blocks);
    Task<> grow_data_file();
    Task<Result<>> find_holes();
    Task<Result<>> give_space_back();
    Task<> run_shrinking();
    Task<> run_growth();

    // store_upkeep.cc
    [[nodiscard]] double checkpoint_pressure() const;
    Task<double> pace_checkpoint(double done);
    [[nodiscard]] bool overlay_is_full() const;
    Task<> run_checkpoints();
    Task<Result<>> checkpoint_once();
    Task<> outlast_readers();

    Options options_;
    File& journal_file_;
    File& data_;
    File& checksum_file_;
    KeyValue& index_table_;
    Index index_;
    ChecksumFile checksums_;
    ScrubPlace scrub_place_;
    Superblock superblock_;
    Geometry geometry_;
    std::unique_ptr<Journal> journal_;
    Allocator allocator_;
    ObjectTable table_;
    std::optional<Error> failure_;
    Condition failed_;
    bool closed_ = false;
    Gate own_tasks_;

    /// Keeps writes in order while one of them waits for space.
    Semaphore admission_{1};
    std::map<ObjectId, Head> heads_;
    std::deque<Queued*> queue_;
    /// Taken from the first of the queue while their frame is written.
    std::vector<Transaction> in_frame_;
    std::uint64_t queued_inline_blocks_ = 0;
    Condition journal_may_go_on_;
    /// Then replay cannot take damage to any change for a torn write.
    bool last_frame_is_empty_ = false;

    Overlay active_;
    /// What the running checkpoint is folding into the index.
    Overlay frozen_;
    /// The journal's position after the last transaction in `active_`.
    std::uint64_t applied_position_ = 0;
    std::uint64_t checkpointed_position_ = 0;
    std::uint64_t checkpoint_wanted_up_to_ = 0;
    Condition checkpoint_due_;
    Condition checkpointed_;
    /// Reads that hold places. A checkpoint outlasts them before it overwrites or frees any.
    std::shared_ptr<Gate> readers_ = std::make_shared<Gate>();

    Semaphore growth_{1};
    Condition growth_due_;
    /// What the file system let the data file hold when it was last asked.
    std::uint64_t file_system_blocks_ = 0;
    bool file_system_full_ = false;
    /// The most blocks that were committed lately.
    std::uint64_t recent_peak_ = 0;
};

}  // namespace sheepfold::store

// The store on the real RocksDB, with the power cut at each change to any of their files.
#include <atomic>

#include "host/rocks_table.h"
#include "model.h"
#include "volatile_files.h"

namespace sheepfold::store::rig {
namespace {

/// Each call blocks the simulation until RocksDB is through. Once the power is gone, none returns.
class RocksOnVolatileFiles final : public KeyValue {
public:
    RocksOnVolatileFiles(EventLoop& loop, const VolatileFiles::Contents& contents, std::uint64_t seed)
        : loop_(loop),
          dice_(Seed(seed)),
          files_(std::make_shared<VolatileFiles>(*memory_, contents,
                                                 [this](VolatileFiles& files) {
                                                     if (--steps_left_ == 0) cut_power(files);
                                                 })),
          env_(rocksdb::NewCompositeEnv(files_)) {}

    Result<> open(host::IfMissing if_missing) {
        table_.reset();
        auto opened = host::open_rocks_table(loop_, "/index", if_missing, {.files = env_.get()});
        if (!opened) return pass_on(opened);
        table_ = std::move(*opened);
        return {};
    }
    void cut_power_after(std::int64_t steps) { steps_left_ = steps; }
    [[nodiscard]] bool has_power() const { return has_power_; }
    VolatileFiles::Contents remains() {
        table_.reset();
        if (has_power_) cut_power(*files_);
        return remains_;
    }

    Task<Result<std::vector<std::optional<std::string>>>> get(std::vector<std::string> keys) override {
        return relay(table_->get(std::move(keys)));
    }
    Task<Result<std::vector<Row>>> scan(std::string prefix, std::string after, std::size_t limit) override {
        return relay(table_->scan(std::move(prefix), std::move(after), limit));
    }
    Task<Result<>> write(Batch batch) override { return relay(table_->write(std::move(batch))); }

private:
    void cut_power(VolatileFiles& files) {
        remains_ = files.after_power_cut(dice_);
        has_power_ = false;
    }
    template <typename T>
    static Task<> keep(Task<T> call, std::optional<T>& result) {
        result = co_await call;
    }
    template <typename T>
    Task<T> relay(Task<T> call) {
        std::optional<T> result;
        loop_.run(keep(std::move(call), result));
        while (!has_power_) co_await sleep_for(1h);
        co_return std::move(*result);
    }

    EventLoop& loop_;
    sim::Dice dice_;
    std::atomic<std::int64_t> steps_left_ = -1;
    std::atomic<bool> has_power_ = true;
    VolatileFiles::Contents remains_;
    std::unique_ptr<rocksdb::Env> memory_{rocksdb::NewMemEnv(rocksdb::Env::Default())};
    std::shared_ptr<VolatileFiles> files_;
    std::unique_ptr<rocksdb::Env> env_;
    std::unique_ptr<KeyValue> table_;
};

enum class Counting : std::uint8_t { rocksdb, journal_and_data };

class StoreOnRocksDb : public testing::Test {
protected:
    /// Work, a checkpoint, a restart, and more of both. False once the power lasts through all of that.
    bool cut_power_at(Counting counting, unsigned step) {
        SCOPED_TRACE(step);
        RocksOnVolatileFiles table(*loop_, {}, step);
        Rig rig(Seed(3));
        rig.table = &table;
        Model model(rig);
        EXPECT_TRUE(table.open(host::IfMissing::create) && rig.open());
        if (counting == Counting::rocksdb) table.cut_power_after(step);
        const std::uint64_t last = counting == Counting::rocksdb ? UINT64_MAX : rig.disk.drive.steps + step;
        const auto is_cut = [&] { return !table.has_power() || rig.disk.drive.steps >= last; };
        const auto finish = [&](Task<Result<>> task) {
            const auto outcome = rig.host.begin(std::move(task));
            rig.world.run_until([&] { return is_cut() || outcome->has_value(); }, 60s);
            EXPECT_TRUE(is_cut() || outcome->value());
        };
        for (int life = 0; life < 2 && !is_cut(); ++life) {
            if (life > 0) {
                rig.crash(Crash::kill);
                EXPECT_TRUE(table.open(host::IfMissing::fail));
                finish(rig.opening());
            }
            for (int turn = 0; turn < 2 && !is_cut(); ++turn) {
                model.start_work(3);
                rig.world.run_until([&] { return is_cut() || !model.working(); }, 60s);
                if (!is_cut()) finish(rig.store->checkpoint());
            }
        }
        const bool was_cut = is_cut();
        rig.crash(Crash::power_cut);

        RocksOnVolatileFiles rebooted(*loop_, table.remains(), step);
        rig.table = &rebooted;
        Result<> opened = rebooted.open(host::IfMissing::fail);
        if (opened) opened = rig.open();
        EXPECT_TRUE(opened) << opened.error().message;
        if (opened) model.verify_after_restart();
        rig.crash(Crash::kill);
        return was_cut && !HasFailure();
    }

    unsigned count_cuts(Counting counting) {
        unsigned cuts = 0;
        while (cut_power_at(counting, cuts + 1)) ++cuts;
        RecordProperty("cuts", static_cast<int>(cuts));
        return cuts;
    }

private:
    std::unique_ptr<EventLoop> loop_ = EventLoop::create().value();
};

TEST_F(StoreOnRocksDb, SurvivesAPowerCutAtEveryChangeToTheIndexFiles) {
    EXPECT_GT(count_cuts(Counting::rocksdb), 25U);
}

TEST_F(StoreOnRocksDb, SurvivesAPowerCutAtEveryWriteAndSyncOfJournalAndData) {
    EXPECT_GT(count_cuts(Counting::journal_and_data), 100U);
}

}  // namespace
}  // namespace sheepfold::store::rig

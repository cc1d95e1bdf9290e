// A table on the real RocksDB, through power cuts, damage and a full disk. Both of a store's tables are one.
#include <gtest/gtest.h>
#include <rocksdb/db.h>

#include "host/rocks_table.h"
#include "sheepfold/base/limits.h"
#include "unit/store/volatile_files.h"

namespace sheepfold::host {
namespace {

using store::rig::VolatileFiles;
using TableFiles = VolatileFiles::Contents;

/// The sizes of a vote, an epoch record, and a catalog or checkpoint that spans blocks of the log.
Row numbered_row(std::size_t number) {
    constexpr std::array<std::size_t, 5> kSizes{20, 700, 3000, 60, 40'000};
    return {fmt::format("row {:04}", number),
            std::string(kSizes.at(number % kSizes.size()), static_cast<char>('a' + number % 26))};
}

class TableInMemory {
public:
    TableInMemory(
        EventLoop& loop, const TableFiles& contents,
        std::function<void(VolatileFiles&)> on_step = [](VolatileFiles&) {})
        : loop_(loop),
          files_(std::make_shared<VolatileFiles>(*memory_, contents, std::move(on_step))),
          env_(rocksdb::NewCompositeEnv(files_)) {}

    VolatileFiles& files() { return *files_; }

    Result<> open(IfMissing if_missing = IfMissing::fail) {
        table_.reset();
        auto opened = open_rocks_table(loop_, "/table", if_missing, {.files = env_.get()});
        if (!opened) return pass_on(opened);
        table_ = std::move(*opened);
        return {};
    }
    TableFiles close() {
        table_.reset();
        return files_->contents();
    }

    Result<> write(const Row& row) { return finish(table_->write({{row.key, row.value}})); }

    /// Opens the table, and says how many numbered rows it has. They must be right, and have no gap.
    Result<std::size_t> count_rows() {
        if (auto opened = open(); !opened) return pass_on(opened);
        const auto rows = finish(table_->scan("row", "", SIZE_MAX));
        if (!rows) return pass_on(rows);
        for (std::size_t i = 0; i < rows->size(); ++i)
            EXPECT_TRUE((*rows)[i].key == numbered_row(i).key && (*rows)[i].value == numbered_row(i).value);
        return rows->size();
    }

    /// As a sheep that keeps no count of its writes does.
    void write_uncounted(std::size_t first, std::size_t end) {
        table_.reset();
        rocksdb::Options options;
        options.env = env_.get();
        options.create_if_missing = true;
        options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
        rocksdb::DB* opened = nullptr;
        ASSERT_TRUE(rocksdb::DB::Open(options, "/table", &opened).ok());
        const std::unique_ptr<rocksdb::DB> database(opened);
        // Its logger's file, which the files in memory keep out of sight.
        ASSERT_TRUE(rocksdb::WriteStringToFile(env_.get(), "", "/table/LOG", true).ok());
        rocksdb::WriteOptions durably;
        durably.sync = true;
        for (std::size_t i = first; i < end; ++i)
            ASSERT_TRUE(database->Put(durably, numbered_row(i).key, numbered_row(i).value).ok());
    }

private:
    template <typename T>
    static Task<> keep(Task<T> task, std::optional<T>& result) {
        result = co_await task;
    }
    template <typename T>
    T finish(Task<T> task) {
        std::optional<T> result;
        loop_.run(keep(std::move(task), result));
        return std::move(result).value();
    }

    EventLoop& loop_;
    std::unique_ptr<rocksdb::Env> memory_{rocksdb::NewMemEnv(rocksdb::Env::Default())};
    std::shared_ptr<VolatileFiles> files_;
    std::unique_ptr<rocksdb::Env> env_;
    std::unique_ptr<KeyValue> table_;
};

class TableDamage : public testing::Test {
protected:
    static constexpr std::size_t kRows = 14;
    /// Where its first key begins in a record of the log.
    static constexpr std::size_t kKeyInRecord = 21;

    /// Runs `work`, which counts up `acknowledged`, and tries what power cuts at each of its steps leave.
    void expect_to_survive_power_cuts(unsigned draws, const std::function<void(TableInMemory&)>& work) {
        std::vector<std::pair<TableFiles, std::size_t>> cuts;
        std::atomic<bool> created = false;
        sim::Dice dice(sim::Seed(1));
        TableInMemory table(*loop, {}, [&](VolatileFiles& files) {
            for (unsigned draw = 0; created && draw < draws; ++draw)
                cuts.emplace_back(files.after_power_cut(dice), acknowledged);
        });
        ASSERT_TRUE(table.open(IfMissing::create));
        created = true;
        work(table);
        table.close();
        EXPECT_GT(cuts.size(), 20 * draws);
        for (const auto& [contents, least] : cuts) {
            const auto rows = TableInMemory(*loop, contents).count_rows();
            ASSERT_TRUE(rows) << rows.error().message;
            ASSERT_GE(*rows, least);
        }
    }

    void write_rows(TableInMemory& table, std::size_t count) {
        for (; count > 0; --count, ++acknowledged) ASSERT_TRUE(table.write(numbered_row(acknowledged)));
    }

    /// Some rows are in a sorted file, and the others in the log.
    TableFiles written_table() {
        TableInMemory table(*loop, {});
        EXPECT_TRUE(table.open(IfMissing::create));
        write_rows(table, 3);
        EXPECT_TRUE(table.open());
        write_rows(table, kRows - 3);
        return table.close();
    }

    /// True if it is refused.
    bool expect_whole_or_refused(const TableFiles& contents) {
        const auto rows = TableInMemory(*loop, contents).count_rows();
        EXPECT_EQ(rows.value_or(kRows), kRows);
        return !rows;
    }

    static std::string& newest(TableFiles& contents, std::string_view kind) {
        return std::find_if(contents.rbegin(), contents.rend(),
                            [&](const auto& file) { return file.first.contains(kind); })
            ->second;
    }

    std::unique_ptr<EventLoop> loop = EventLoop::create().value();
    std::atomic<std::size_t> acknowledged = 0;
};

TEST_F(TableDamage, NoPowerCutDuringWritesStartsAndCompactionsStopsATableOrLosesAWrite) {
    expect_to_survive_power_cuts(3, [&](TableInMemory& table) {
        // Each start makes a sorted file, and four of those a compaction.
        for (int life = 0; life < 5; ++life) {
            write_rows(table, 3);
            ASSERT_TRUE(table.open());
        }
    });
}

TEST_F(TableDamage, NorDoesOneWhileItMovesToANewLog) {
    expect_to_survive_power_cuts(1, [&](TableInMemory& table) {
        ASSERT_TRUE(table.write({"bulk", std::string(4 * kMiB, 'b')}));
        write_rows(table, 4);
    });
}

TEST_F(TableDamage, ATornEndOfALogOrManifestIsNoDamageWhoeverWroteIt) {
    TableInMemory uncounted(*loop, {});
    uncounted.write_uncounted(0, kRows);
    const std::string begun = std::string("\x78\x56\x34\x12\x2c\x01\x01") + std::string(100, 'x');
    for (const TableFiles& whole : {written_table(), uncounted.close()}) {
        for (const char* kind : {".log", "MANIFEST"}) {
            for (const std::string& end : {begun, begun + std::string(200, '\0'), std::string(5000, '\0')}) {
                TableFiles contents = whole;
                newest(contents, kind) += end;
                EXPECT_FALSE(expect_whole_or_refused(contents)) << kind << end.size();
            }
        }
    }
}

TEST_F(TableDamage, NoFlippedBitInTheHeadOfARecordLosesAWrite) {
    TableFiles contents = written_table();
    std::string& log = newest(contents, ".log");
    // The last three lie in the log's last block, where too great a length looks like the end of the file.
    for (std::size_t row = kRows - 3; row < kRows; ++row) {
        const std::size_t key_at = log.find(numbered_row(row).key);
        const std::size_t head_at = key_at - kKeyInRecord;
        ASSERT_EQ(log.at(head_at + 6), 1) << "the type of a whole record";
        for (std::size_t bit = 24; bit < 56; ++bit) {
            const auto mask = static_cast<char>(1U << bit % 8);
            log[head_at + bit / 8] ^= mask;
            EXPECT_TRUE(expect_whole_or_refused(contents)) << row << " " << bit;
            log[head_at + bit / 8] ^= mask;
        }
    }
}

TEST_F(TableDamage, NoFileThatRotsShrinksOrVanishesLosesAWrite) {
    const TableFiles whole = written_table();
    sim::Dice dice(sim::Seed(1));
    unsigned refusals = 0;
    for (const auto& [name, bytes] : whole) {
        for (int trial = 0; trial < 30 && !bytes.empty(); ++trial) {
            SCOPED_TRACE(fmt::format("{}, trial {}", name, trial));
            TableFiles contents = whole;
            std::string& file = contents[name];
            const std::size_t at = dice.below(file.size());
            if (trial == 0) {
                contents.erase(name);
            } else if (trial < 5) {
                file.resize(at);
            } else if (trial < 10) {
                std::fill_n(&file[at / 512 * 512], std::min<std::size_t>(512, file.size() - at / 512 * 512),
                            0);
            } else {
                file[at] ^= static_cast<char>(1U << dice.below(8U));
            }
            refusals += expect_whole_or_refused(contents) ? 1 : 0;
        }
    }
    EXPECT_GT(refusals, 60U);
}

TEST_F(TableDamage, AWriteThatIsMissingShowsThoughLaterOnesAreWhole) {
    TableFiles contents = written_table();
    std::string& log = newest(contents, ".log");
    const std::size_t at = log.find(numbered_row(kRows - 2).key);
    log.erase(at - kKeyInRecord, log.find(numbered_row(kRows - 1).key) - at);
    EXPECT_TRUE(expect_whole_or_refused(contents));
}

TEST_F(TableDamage, ARefusalSaysWhatToDoAndChangesNothing) {
    TableFiles contents = written_table();
    newest(contents, ".log").back() ^= 1;
    TableInMemory table(*loop, contents);
    const Result<> opened = table.open();
    ASSERT_FALSE(opened);
    EXPECT_EQ(opened.error().code, Code::corrupt);
    EXPECT_TRUE(opened.error().message.contains("acknowledged writes")) << opened.error().message;
    EXPECT_TRUE(opened.error().message.contains("empty directory"));
    EXPECT_TRUE(table.close() == contents);
}

TEST_F(TableDamage, SheepThatCountAndSheepThatDoNotMayTakeTurns) {
    TableInMemory table(*loop, {});
    for (int turn = 0; turn < 3; ++turn) {
        table.write_uncounted(acknowledged, acknowledged + 2);
        acknowledged += 2;
        ASSERT_EQ(table.count_rows().value(), acknowledged);
        write_rows(table, 2);
    }
    EXPECT_EQ(table.count_rows().value(), acknowledged);
}

TEST_F(TableDamage, UncountedWritesAreNotLostToDamageEither) {
    TableInMemory table(*loop, {});
    ASSERT_TRUE(table.open(IfMissing::create));
    table.write_uncounted(0, kRows);
    const TableFiles uncounted = table.close();
    for (const std::size_t row : {kRows - 3, kRows - 1}) {
        TableFiles contents = uncounted;
        std::string& log = newest(contents, ".log");
        // In the first a bit of the length, and in the last one of the key.
        log.at(log.find(numbered_row(row).key) - (row == kRows - 1 ? 0 : kKeyInRecord - 5)) ^= '\x40';
        EXPECT_TRUE(expect_whole_or_refused(contents)) << row;
    }

    ASSERT_TRUE(table.open());
    TableFiles taken_over = table.close();
    for (std::string& manifest = newest(taken_over, "MANIFEST"); manifest.size() > 20;) {
        manifest.resize(manifest.size() - 20);
        expect_whole_or_refused(taken_over);
    }
}

TEST_F(TableDamage, ADiskThatFillsUpAtAnyPointIsNamedAndCostsNoWrite) {
    const TableFiles whole = written_table();
    Result<> outcome = fail(Code::failed, "not tried yet");
    for (std::int64_t appends = 0; !outcome; ++appends) {
        TableInMemory table(*loop, whole);
        table.files().fill_up_after(appends);
        outcome = table.open();
        if (outcome) outcome = table.write({"more", "bytes"});
        ASSERT_TRUE(outcome || outcome.error().message.contains("No space left")) << outcome.error().message;
        ASSERT_FALSE(expect_whole_or_refused(table.close()));
    }
}

}  // namespace
}  // namespace sheepfold::host

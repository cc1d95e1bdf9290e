#include "host/store.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "host/disk_folders.h"
#include "host/pid_file.h"
#include "host/rocks_table.h"

namespace sheepfold::host {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Keys = std::vector<std::string>;
using Values = std::vector<std::optional<std::string>>;

std::string text_of(const fs::path& file) {
    return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

template <typename T>
testing::AssertionResult fails_with(const Result<T>& result, std::string_view cause) {
    if (!result && result.error().message.contains(cause)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << (result ? "it succeeded" : result.error().message);
}

class OnDisk : public testing::Test {
protected:
    OnDisk() {
        // In the build folder, since /tmp may lack direct I/O.
        std::string pattern = fs::absolute("store-test-XXXXXX");
        if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
        folder = pattern;
        path = folder / "store";
    }
    ~OnDisk() override { fs::remove_all(folder); }

    template <typename T>
    T finish(Task<T> task) {
        std::optional<T> result;
        loop->run(keep(std::move(task), result));
        return std::move(*result);
    }

    template <typename T>
    static Task<> keep(Task<T> task, std::optional<T>& result) {
        result = co_await task;
    }

    fs::path folder;
    fs::path path;
    std::unique_ptr<EventLoop> loop = EventLoop::create().value();
};

class StoreOnDisk : public OnDisk {
protected:
    Result<std::unique_ptr<KeyValue>> open() {
        StoreDirectory directory(path);
        if (auto claimed = directory.claim(); !claimed) return pass_on(claimed);
        return finish(open_store(*loop, directory));
    }

    [[nodiscard]] std::map<fs::path, std::string> contents() const {
        std::map<fs::path, std::string> all;
        for (const auto& item : fs::recursive_directory_iterator(folder)) {
            all[item] = item.is_regular_file() ? text_of(item) : "";
        }
        return all;
    }

    void expect_refused_and_untouched(std::string_view cause) {
        const auto before = contents();
        EXPECT_TRUE(fails_with(open(), cause));
        EXPECT_TRUE(contents() == before);
    }
};

TEST_F(StoreOnDisk, IsCreatedPrivateOnlyWhenClaimedAndKeepsItsRows) {
    path = folder / "not" / "yet";
    EXPECT_TRUE(StoreDirectory(path).examine());
    EXPECT_TRUE(contents().empty());

    ASSERT_TRUE(finish(open().value()->write({{"key", "value"}})));
    EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
    EXPECT_EQ(finish(open().value()->get({"key"})).value(), Values{"value"});
}

TEST_F(StoreOnDisk, MayBeANewFileSystemThatHoldsItsOwnPidFile) {
    fs::create_directories(path / "lost+found");
    std::ofstream(path / "my.pid") << "1\n";
    EXPECT_TRUE(fails_with(StoreDirectory(path).examine(), "my.pid"));
    EXPECT_TRUE(StoreDirectory(path, path / "my.pid").claim());
}

TEST_F(StoreOnDisk, LeavesAForeignFolderAloneEvenIfItsNamesAreOurs) {
    fs::create_directories(path / "data");
    std::ofstream(path / "data" / "thesis") << "mine";
    expect_refused_and_untouched("is not a Sheepfold store: it holds \"data\"");
    std::ofstream(path / entry::kMarker).flush();
    expect_refused_and_untouched("is not a Sheepfold store");
    path /= "data/thesis";
    expect_refused_and_untouched("is not a directory");
}

TEST_F(StoreOnDisk, OfAnUnknownLayoutOrWithADamagedMarkerIsRefusedByName) {
    ASSERT_TRUE(open());
    std::ofstream(path / entry::kMarker) << "Sheepfold store, layout 12\nwhatever follows\n";
    expect_refused_and_untouched("has layout version \"12\", and this sheep knows only version 1");
    std::ofstream(path / entry::kMarker) << "Sheepfold store, layout 1\ncompl";
    expect_refused_and_untouched("is damaged");
}

TEST_F(StoreOnDisk, ThatLostAPartIsNeverTakenForNew) {
    ASSERT_TRUE(open());
    for (const std::string_view part : {entry::kEpochs, entry::kIndex, entry::kJournal, entry::kData}) {
        fs::rename(path / part, folder / "aside");
        expect_refused_and_untouched(fmt::format("has lost its \"{}\"", part));
        fs::rename(folder / "aside", path / part);
    }
    fs::remove_all(path / entry::kEpochs);
    fs::create_directory(path / entry::kEpochs);
    EXPECT_TRUE(fails_with(open(), "cannot open the table"));
}

TEST_F(StoreOnDisk, WhoseCreationWasCutShortBeginsAgain) {
    ASSERT_TRUE(StoreDirectory(path).claim());
    fs::create_directory(path / entry::kIndex);
    std::ofstream(path / entry::kIndex / "CURRENT") << "torn";
    EXPECT_TRUE(open());
}

TEST_F(StoreOnDisk, APidFileNeverReplacesAPartOfTheStoreOrFollowsALink) {
    const StoreDirectory directory(path);
    EXPECT_TRUE(check_pid_file(path / "my.pid", directory));
    EXPECT_TRUE(fails_with(check_pid_file(path / "." / entry::kData, directory), "the store uses that name"));
    EXPECT_TRUE(fails_with(check_pid_file(folder / "no" / "pid", directory), "No such file"));
    fs::create_symlink("target", folder / "link");
    EXPECT_TRUE(fails_with(check_pid_file(folder / "link", directory), "not a regular file"));
    EXPECT_FALSE(write_pid_file(folder / "link"));
    ASSERT_TRUE(write_pid_file(folder / "pid"));
    EXPECT_EQ(text_of(folder / "pid"), fmt::format("{}\n", getpid()));
}

class DiskFolder : public OnDisk {
protected:
    static constexpr disks::Label kLabel{.node = NodeId({1, 2}), .disk = DiskId({~0ULL, 4})};

    Result<disks::Folder> examine() { return finish(folders.examine(path)); }

    DiskFolders folders{folder / "own"};
};

TEST_F(DiskFolder, IsKnownByItsLabelUnderAnyPath) {
    EXPECT_FALSE(examine().value().label);
    EXPECT_FALSE(fs::exists(path));
    ASSERT_TRUE(finish(folders.write_label(path, kLabel)));
    EXPECT_FALSE(finish(folders.write_label(path, {})));
    fs::rename(path, folder / "moved");
    fs::create_symlink("moved", path);
    const disks::Folder found = examine().value();
    EXPECT_EQ(found.label.value().node, kLabel.node);
    EXPECT_EQ(found.label.value().disk, kLabel.disk);
    EXPECT_EQ(found.real_path, fs::canonical(folder / "moved"));
}

TEST_F(DiskFolder, IsClearedOnlyIfItIsStillThatDisk) {
    ASSERT_TRUE(finish(folders.write_label(path, kLabel)));
    std::ofstream(path / entry::kData) << "blocks";
    loop->run(folders.clear(path, DiskId({5, 6})));
    EXPECT_EQ(text_of(path / entry::kData), "blocks");
    loop->run(folders.clear(path, kLabel.disk));
    EXPECT_FALSE(fs::exists(path / entry::kData));
    EXPECT_TRUE(examine().value().label);
}

TEST_F(DiskFolder, MayBeANewFileSystemOrHalfLabelledButNothingElse) {
    fs::create_directories(path / "lost+found");
    std::ofstream(path / "sheepfold-disk.new") << "Sheepf";
    EXPECT_TRUE(examine());
    std::ofstream(path / "data") << "mine";
    EXPECT_TRUE(fails_with(examine(), "is not a Sheepfold disk: it holds \"data\""));
    std::ofstream(path / entry::kLabel) << "Sheepfold disk, layout 2\n";
    EXPECT_TRUE(fails_with(examine(), "is damaged, or of a later version"));
    path /= "data";
    EXPECT_TRUE(fails_with(examine(), "is not a folder"));
}

class RocksTable : public OnDisk {
protected:
    Result<> reopen() {
        table.reset();
        auto opened = open_rocks_table(*loop, path, IfMissing::fail);
        if (!opened) return pass_on(opened);
        table = std::move(*opened);
        return {};
    }

    Keys scan(std::string prefix, std::string after, std::size_t limit = 100) {
        const std::vector<Row> rows = finish(table->scan(std::move(prefix), std::move(after), limit)).value();
        Keys keys;
        keys.reserve(rows.size());
        for (const Row& row : rows) keys.push_back(row.key);
        return keys;
    }

    /// Closes the table with two large writes in its write-ahead log, and returns that file.
    fs::path log_of_two_writes() {
        for (const char* key : {"first", "second"}) {
            count_before_last_write = text_of(path / "WRITES");
            EXPECT_TRUE(finish(table->write({{key, std::string(1000, 'v')}})));
        }
        table.reset();
        for (const auto& item : fs::directory_iterator(path)) {
            if (item.path().extension() == ".log") return item;
        }
        throw std::runtime_error("there is no write-ahead log");
    }

    std::unique_ptr<KeyValue> table = open_rocks_table(*loop, path, IfMissing::create).value();
    std::string count_before_last_write;
};

TEST_F(RocksTable, KeepsChangesInOrderAndTellsAnEmptyValueFromNone) {
    std::vector<Task<Result<>>> writes;
    writes.reserve(51);
    for (int i = 0; i < 50; ++i) writes.push_back(table->write({{"last", std::to_string(i)}, {"gone", "x"}}));
    writes.push_back(table->write({{"gone", std::nullopt}, {"empty", ""}, {"\0\xff"s, "a\0b"s}}));
    ASSERT_TRUE(finish(all_succeed(std::move(writes))));
    ASSERT_TRUE(reopen());
    EXPECT_EQ(finish(table->get({"last", "gone", "empty", "\0\xff"s, "last"})).value(),
              (Values{"49", std::nullopt, "", "a\0b"s, "49"}));
    EXPECT_EQ(finish(table->get({})).value(), Values{});
}

TEST_F(RocksTable, ScansAPrefixInByteOrderFromWhereItLeftOff) {
    ASSERT_TRUE(
        finish(table->write({{"a", ""}, {"b", ""}, {"b\0"s, ""}, {"b1", ""}, {"b\xff", ""}, {"c", ""}})));
    EXPECT_EQ(scan("b", ""), (Keys{"b", "b\0"s, "b1", "b\xff"}));
    EXPECT_EQ(scan("b", "b", 2), (Keys{"b\0"s, "b1"}));
    EXPECT_EQ(scan("b", "b\xff"), Keys{});
    EXPECT_EQ(scan("", "b1"), (Keys{"b\xff", "c"}));
}

TEST_F(RocksTable, DropsAWriteThatIsCutShortOnlyIfItNeverReturned) {
    const fs::path log = log_of_two_writes();
    fs::resize_file(log, fs::file_size(log) - 500);
    EXPECT_TRUE(fails_with(reopen(), "acknowledged writes"));
    std::ofstream(path / "WRITES") << count_before_last_write;
    ASSERT_TRUE(reopen());
    EXPECT_EQ(scan("", ""), Keys{"first"});
}

TEST_F(RocksTable, RefusesToOpenRatherThanLoseWritesBehindDamage) {
    std::fstream(log_of_two_writes(), std::ios::in | std::ios::out).seekp(500) << "rot";
    const Result<> opened = reopen();
    ASSERT_FALSE(opened);
    EXPECT_EQ(opened.error().code, Code::corrupt);
}

}  // namespace
}  // namespace sheepfold::host

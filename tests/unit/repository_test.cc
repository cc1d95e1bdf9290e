// What a repository holds may have been written by anyone, with the right checksums.

#include "repository/repository.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "repository/image_reader.h"
#include "repository/prune.h"
#include "repository/verify.h"
#include "sheepfold/base/codec.h"

namespace sheepfold::repository {
namespace {

class Untrusted : public testing::Test {
protected:
    static constexpr std::uint64_t kSize = 2 * kRegionBytes + 100;

    void SetUp() override {
        repository = Repository::open({.location = folder}, Repository::Intent::create).value();
        State state = repository->settled_state().value();
        Save save;
        save.header.set_tag("tag");
        save.header.set_cluster("cluster");
        Index base{.size = kSize};
        for (const std::uint64_t number : {1, 2}) {
            ImageWriter writer(*repository, state.era, Identity(number), base, {});
            const Buffer data(40 * kBlockBytes / number);
            std::ranges::fill(data.bytes(), std::byte(number));
            ASSERT_TRUE(writer.add({.offset = number * kBlockBytes, .length = data.size(), .data = data}));
            ASSERT_TRUE(writer.add({.offset = 2 * kRegionBytes, .length = 100, .data = data.slice(0, 100)}));
            Image& image = save.images.emplace_back();
            image.snapshot.set_name("a");
            image.snapshot.set_tag(std::to_string(number));
            image.snapshot.set_identity(number);
            image.snapshot.set_size(kSize);
            image.set_index(writer.finish().value());
            image.attributes = {{"key", "value"}};
            base = repository->read_index(image).value();
        }
        save.images.erase(save.images.begin());
        state.saves.push_back({.file = File::fresh(File::Kind::save, state.era)});
        ASSERT_TRUE(repository->write(state.saves.front().file, save.encode()));
        ASSERT_TRUE(repository->append(state));
        saved = save;
        records = {{state.saves.front().file, save.encode()}, {save.images.front().index(), base.encode()}};
        for (const Index::Entry& region : base.regions)
            records[region.map] = repository->read_map(region.map)->encode();
    }

    void TearDown() override { std::filesystem::remove_all(folder); }

    Result<Verdict> check() {
        return verify(*repository, [](std::uint64_t, std::uint64_t) {});
    }

    /// As a restore would. Returns the bytes of data.
    Result<std::uint64_t> read_all() {
        const auto save = repository->read_save(repository->read_state()->saves.front().file);
        if (!save) return pass_on(save);
        std::uint64_t bytes = 0;
        for (const Image& image : save->images) {
            const auto index = repository->read_index(image);
            if (!index) return pass_on(index);
            const DifferenceSink sink{.take =
                                          [&](const Piece& piece) {
                                              EXPECT_LE(piece.offset + piece.length, index->size);
                                              bytes += piece.data.size();
                                              return Result<>();
                                          },
                                      .reach = [](std::uint64_t) { return Result<>(); }};
            if (auto read = read_difference(*repository, *index, {}, 0, sink); !read) return pass_on(read);
        }
        return bytes;
    }

    std::string folder = numbered(testing::TempDir() + "repository-", draw_number());
    std::unique_ptr<Repository> repository;
    Save saved;
    std::map<File, std::string> records;
};

TEST_F(Untrusted, AnyChangeToARecordIsRefusedOrStaysWithinItsSnapshot) {
    std::mt19937 dice(1);
    std::size_t refused = 0;
    for (const auto& [file, whole] : records) {
        for (std::size_t at = 0; at < whole.size(); ++at) {
            std::string changed = at % 4 == 0 ? whole.substr(0, at) : whole;
            if (at % 4 != 0) changed[at] = static_cast<char>(changed[at] ^ (1 + dice() % 255));
            const Buffer record = Seal({}).close({.file = file.name()}, as_bytes(changed));
            ASSERT_TRUE(repository->store().put(file.name(), {&record, 1}, Store::Mode::fleeting));
            const auto read = read_all();
            ASSERT_TRUE(read || read.error().code == Code::corrupt) << read.error().message;
            EXPECT_EQ(check().value().damage.empty(), read.has_value()) << file.name() << " at " << at;
            refused += read ? 0 : 1;
        }
        ASSERT_TRUE(repository->write(file, whole));
    }
    EXPECT_GT(refused, 100U);
    ASSERT_TRUE(prune(*repository, 1, false));
    EXPECT_EQ(read_all().value(), 40 * kBlockBytes + 100);
}

TEST_F(Untrusted, ARecordThatUnpacksToMoreThanItsKindMayIsRefused) {
    const File map = records.rbegin()->first;
    ASSERT_TRUE(repository->write(map, std::string(RegionMap::kMostBytes + 1, '\0')));
    EXPECT_EQ(repository->read_map(map).error().message, map.name() + " is damaged");
}

TEST_F(Untrusted, ARecordCannotPassForAnother) {
    const File last = records.rbegin()->first;
    const File first = std::next(records.rbegin())->first;
    std::filesystem::copy_file(folder + '/' + first.name(), folder + '/' + last.name(),
                               std::filesystem::copy_options::overwrite_existing);
    EXPECT_EQ(check().value().damage.begin()->first, last.name());
}

TEST_F(Untrusted, AnIndexCannotNameFilesWithoutEnd) {
    Index index{.size = kMaxVdiBytes};
    for (std::uint32_t region = 0; region <= 100'000; ++region)
        index.regions.push_back({.map = {.kind = File::Kind::map, .region = region}, .blocks = 1});
    saved.images.front().snapshot.set_size(index.size);
    ASSERT_TRUE(repository->write(saved.images.front().index(), index.encode()));
    ASSERT_TRUE(repository->write(records.begin()->first, saved.encode()));
    EXPECT_TRUE(check().error().message.starts_with("over 100000 files"));
}

TEST_F(Untrusted, ANameThatIsNoTextIsRefused) {
    for (const char* name : {"\033[2J", "\xc2\x9b", "a@b", ""}) {
        saved.images.front().snapshot.set_name(name);
        EXPECT_FALSE(Save::decode(as_bytes(saved.encode()))) << name;
    }
}

TEST(Layout, OnlyItsOwnNamesAreFiles) {
    for (const File::Kind kind : {File::Kind::index, File::Kind::map, File::Kind::data}) {
        const File file = File::fresh(kind, Era(3), Identity(UINT64_MAX), kind == File::Kind::index ? 0 : 7);
        EXPECT_EQ(File::from_name(file.name()), file);
        for (const std::string& other : {"../" + file.name(), file.name() + "/..", file.name().substr(1)})
            EXPECT_FALSE(File::from_name(other));
    }
    EXPECT_FALSE(File::from_name(""));
}

}  // namespace
}  // namespace sheepfold::repository

#pragma once

#include <numeric>

#include "rig.h"

namespace sheepfold::store::rig {

/// Random changes and reads, several at a time, beside a list of what each object may hold.
class Model {
public:
    explicit Model(Rig& rig) : rig_(rig), dice_(rig.world.dice()) {}

    void start_work(unsigned rounds) {
        for (std::uint32_t index = 0; index < kObjects; ++index) {
            rig_.host.start(change(index, rounds));
            rig_.host.start(watch(index));
        }
    }
    [[nodiscard]] bool working() const { return workers_.in_use() > 0; }

    /// Each object is whole, in a version that was sent and is no older than the last one acknowledged.
    void verify_after_restart() {
        std::uint64_t data_blocks = 0;
        for (std::uint32_t index = 0; index < kObjects; ++index) {
            auto& [images, acknowledged] = objects_.at(index);
            const Image found{rig_.store->table().find(object(index)).version, rig_.read(index, kRange)};
            ASSERT_NE(std::find(images.begin() + acknowledged, images.end(), found), images.end())
                << "object " << index << " in version " << found.version.sequence;
            images = {found};
            acknowledged = 0;
            data_blocks +=
                std::ranges::count_if(found.blocks, [](Stamp s) { return s != 0 && s != kAbsent; });
        }
        if (dice_.one_in(2)) return;
        ASSERT_TRUE(rig_.checkpoint());
        ASSERT_EQ(rig_.store->used_bytes(), data_blocks * kBlockBytes);
    }

private:
    static constexpr std::uint32_t kObjects = 3;
    static constexpr BlockRange kRange{.first = 0, .count = 2 * kBlocksPerPage};

    struct Image {
        Version version;
        std::vector<Stamp> blocks = std::vector(kRange.count, kAbsent);

        bool operator==(const Image&) const = default;
    };
    struct History {
        std::vector<Image> images{1};
        std::ptrdiff_t acknowledged = 0;
    };

    BlockRange draw_range() {
        const std::uint32_t count = dice_.between(1U, dice_.one_in(4) ? 40U : kMaxInlineBlocks);
        return {.first = dice_.between(0U, kRange.count - count), .count = count};
    }

    Write next_write(std::uint32_t index, bool zero) {
        auto& images = objects_.at(index).images;
        Write write = write_of(object(index), draw_range(), images.back().version, ++last_stamp_);
        if (zero)
            write = {
                .object = write.object, .range = write.range, .follows = write.follows, .makes = write.makes};
        images.push_back({write.makes, images.back().blocks});
        std::fill_n(&images.back().blocks[write.range.first], write.range.count, zero ? 0 : last_stamp_);
        return write;
    }

    Task<Result<>> stage_and_commit(Write write) {
        std::vector<std::uint32_t> blocks(write.range.count);
        std::iota(blocks.begin(), blocks.end(), write.range.first);
        Transaction transaction;
        Update& update = transaction.updates.emplace_back();
        update.object = write.object;
        update.state.version = write.makes;
        auto staged = co_await rig_.store->stage(update, blocks, write.checksums, write.data);
        if (!staged) co_return staged;
        co_return co_await rig_.store->commit(std::move(transaction));
    }

    std::vector<Task<Result<>>> next_changes(std::uint32_t index) {
        std::vector<Task<Result<>>> changes;
        if (dice_.one_in(24)) {
            objects_.at(index).images.emplace_back();
            changes.push_back(rig_.store->commit({.updates = {Update::removal(object(index))}}));
        } else if (dice_.one_in(8)) {
            changes.push_back(stage_and_commit(next_write(index, false)));
        } else {
            for (int count = dice_.between(1, 4); count > 0; --count) {
                changes.push_back(rig_.store->write(next_write(index, dice_.one_in(6))));
            }
        }
        return changes;
    }

    Task<> change(std::uint32_t index, unsigned rounds) {
        const auto permit = co_await workers_.acquire();
        for (; rounds > 0; --rounds) {
            std::vector<Task<Result<>>> changes = next_changes(index);
            for (auto& task : changes) task.start();
            for (auto& task : changes) {
                const Result<> done = co_await task;
                EXPECT_TRUE(done) << done.error().message;
                ++objects_.at(index).acknowledged;
            }
            if (dice_.one_in(30)) (void)co_await rig_.store->checkpoint();
        }
    }

    Task<> watch(std::uint32_t index) {
        const History& history = objects_.at(index);
        while (working()) {
            const std::ptrdiff_t oldest = history.acknowledged;
            const BlockRange range = draw_range();
            const auto blocks = co_await rig_.store->read(object(index), range);
            const std::vector<Stamp> seen = stamps_of(object(index), range, blocks.value());
            const auto matches = [&](const Image& image) {
                return std::equal(seen.begin(), seen.end(), &image.blocks[range.first]);
            };
            EXPECT_TRUE(std::any_of(history.images.begin() + oldest, history.images.end(), matches));
            co_await sleep_for(200us);
        }
    }

    Rig& rig_;
    sim::Dice& dice_;
    std::array<History, kObjects> objects_;
    Stamp last_stamp_ = 0;
    Semaphore workers_{kObjects};
};

}  // namespace sheepfold::store::rig

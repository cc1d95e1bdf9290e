#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "sheepfold/async/sync.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/io/file.h"

namespace sheepfold::store {

/// The checksums of the data file's blocks, in the same order, so that a read fetches both at once. Each
/// sector vouches for itself, and so a torn write harms none.
class ChecksumFile {
public:
    struct Item {
        std::uint64_t block = 0;
        std::uint64_t checksum = 0;
    };

    explicit ChecksumFile(File& file) : file_(file) {}

    static std::uint64_t bytes_for(std::uint64_t data_blocks) {
        return divide_up(data_blocks, kPerSheet) * kBlockBytes;
    }
    void set_cache_bytes(std::uint64_t bytes);

    [[nodiscard]] std::optional<std::uint64_t> cached(std::uint64_t block) const;
    /// Fills in the checksums, none of which may be written meanwhile.
    Task<Result<>> read(std::span<Item> items);
    /// Durable on return. One call at a time.
    Task<Result<>> write(std::vector<Item> items);

private:
    static constexpr std::size_t kSectorBytes = 512;
    static constexpr std::size_t kSectors = kBlockBytes / kSectorBytes;
    static constexpr std::size_t kPerSector = kSectorBytes / sizeof(std::uint64_t) - 1;
    static constexpr std::size_t kPerSheet = kSectors * kPerSector;

    /// One block of this file.
    struct Sheet {
        std::uint64_t number = 0;
        /// False for a sector that was never written.
        std::array<bool, kSectors> in_use{};
        std::array<std::uint64_t, kPerSheet> checksums{};

        [[nodiscard]] std::optional<std::uint64_t> get(std::uint64_t block) const;
        [[nodiscard]] bool decode(Bytes bytes);
        void encode(MutableBytes into) const;
    };

    [[nodiscard]] const Sheet* find(std::uint64_t number) const;
    void remember(const Sheet& sheet);
    Task<Result<>> load(Sheet& sheet);
    Task<Result<>> read_sheet(std::uint64_t number, std::vector<Item*> items);
    /// `items` are ascending.
    Task<Result<>> write_sheets(std::span<const Item> items);

    File& file_;
    /// Each sheet has one place here.
    std::vector<std::unique_ptr<Sheet>> cache_;
    /// Held while sheets are written, which a read may see half done.
    Semaphore writing_{1};
    std::uint64_t writes_ = 0;
};

}  // namespace sheepfold::store

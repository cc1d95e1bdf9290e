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
    /// Checksums are stored XORed with it, so that 0 can stand for none and no guest can aim at that.
    void set_secret(std::uint64_t secret) { secret_ = secret; }
    void set_cache_bytes(std::uint64_t bytes);

    [[nodiscard]] std::optional<std::uint64_t> cached(std::uint64_t block) const;
    /// Fills in the checksums, none of which may be written meanwhile.
    Task<Result<>> read(std::span<Item> items);
    /// Durable on return. One call at a time.
    Task<Result<>> write(std::vector<Item> items);

private:
    static constexpr std::size_t kSectorBytes = 512;
    /// A sheet is one block of this file.
    static constexpr std::size_t kSectorsPerSheet = kBlockBytes / kSectorBytes;
    static constexpr std::size_t kPerSector = kSectorBytes / sizeof(std::uint64_t) - 1;
    static constexpr std::size_t kPerSheet = kSectorsPerSheet * kPerSector;

    /// As it is stored.
    struct Sector {
        std::array<std::uint64_t, kPerSector> checksums;
        std::uint64_t seal;

        [[nodiscard]] std::uint64_t seal_for(std::uint64_t number) const;
        [[nodiscard]] bool is_intact(std::uint64_t number) const;
    };
    struct CachedSector {
        std::uint64_t number = UINT64_MAX;
        std::unique_ptr<Sector> sector;
    };

    [[nodiscard]] std::optional<std::uint64_t> checksum_in(const Sector& sector, std::uint64_t block) const;
    [[nodiscard]] const Sector* find(std::uint64_t number) const;
    void remember(std::uint64_t number, const Sector& sector);
    Task<Result<>> load(std::uint64_t first, std::span<Sector> sectors);
    Task<Result<>> load_sheet(std::uint64_t sheet, std::span<Sector> sectors);
    /// For both, `items` are ascending.
    Task<Result<>> read_stretch(std::vector<Item*> items);
    Task<Result<>> write_sheets(std::span<const Item> items);

    File& file_;
    std::uint64_t secret_ = 0;
    /// Each sector has one place here.
    std::vector<CachedSector> cache_;
    /// Held while sheets are written, which a read may see half done.
    Semaphore writing_{1};
    std::uint64_t writes_ = 0;
};

}  // namespace sheepfold::store

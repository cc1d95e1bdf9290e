#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sheepfold/base/ids.h"
#include "sheepfold/base/limits.h"

/// The names of a repository's files. They are made of numbers alone, so none can lead outside.
namespace sheepfold::repository {

inline constexpr std::uint32_t kBlocksPerRegion = 8192;
inline constexpr std::uint64_t kRegionBytes = kBlocksPerRegion * kBlockBytes;
inline constexpr std::uint32_t kBlocksPerChunk = 256;
inline constexpr std::uint64_t kChunkBytes = kBlocksPerChunk * kBlockBytes;

/// The time between two sweeps. No file is deleted in the era in which it was written.
using Era = Strong<struct EraTag, std::uint64_t>;
/// A snapshot's, which names its contents.
using Identity = Strong<struct IdentityTag, std::uint64_t>;

inline constexpr const char* kLabelName = "sheepfold-repository";
inline constexpr const char* kLogFolder = "log/";
inline constexpr const char* kRunningFolder = "running/";
inline constexpr const char* kSavesFolder = "saves/";
inline constexpr const char* kImagesFolder = "images/";

/// One that is written once, under a name that is never used again. Those of one region sort together.
struct File {
    enum class Kind : std::uint8_t { save, index, map, data };

    Kind kind = Kind::save;
    /// Of a map or data.
    std::uint32_t region = 0;
    Era era;
    /// The snapshot that it was written for. None for a save.
    Identity identity;
    std::uint64_t nonce = 0;

    static File fresh(Kind kind, Era era, Identity identity = {}, std::uint32_t region = 0);
    /// None for any other name.
    static std::optional<File> from_name(const std::string& name);
    [[nodiscard]] std::string name() const;
    auto operator<=>(const File&) const = default;
};

/// Has all that was written for a snapshot in an era.
std::string folder_of_image(Era era, Identity identity);
std::string numbered(std::string_view folder, std::uint64_t number);
/// The inverse of `numbered`.
std::optional<std::uint64_t> number_in(const std::string& name, std::string_view folder);
/// At random.
std::uint64_t draw_number();

}  // namespace sheepfold::repository

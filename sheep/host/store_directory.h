#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "sheepfold/base/error.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold::host {

/// The names in a store's directory.
namespace entry {
/// Holds the layout's version, whether the store was ever finished, and the lock of its sheep.
inline constexpr std::string_view kMarker = "sheepfold-store";
/// In the folder of a disk instead.
inline constexpr std::string_view kLabel = "sheepfold-disk";
inline constexpr std::string_view kEpochs = "epochs";
inline constexpr std::string_view kIndex = "index";
inline constexpr std::string_view kJournal = "journal";
inline constexpr std::string_view kData = "data";
inline constexpr std::string_view kChecksums = "checksums";
inline constexpr std::string_view kSpare = "spare-space";
inline constexpr std::string_view kLog = "sheep.log";
inline constexpr std::string_view kPid = "sheep.pid";
}  // namespace entry

/// Also creates missing parents, and makes each new name durable. Blocks.
Result<> create_durably(const std::filesystem::path& path, mode_t mode);

/// Decides whether a directory may hold this sheep's store, and keeps other sheep out of it. Calls block.
class StoreDirectory {
public:
    /// `path` is absolute. A `pid_file` within it does not make it somebody else's.
    explicit StoreDirectory(std::filesystem::path path, std::optional<std::filesystem::path> pid_file = {});

    /// Changes nothing. Locks the store if there is one, and refuses whatever cannot become one.
    Result<> examine();
    /// Makes the directory this sheep's, creating it if need be. Unless the store is `complete`, it has no
    /// parts afterwards: the caller creates them, then calls `mark_complete`.
    Result<> claim();
    [[nodiscard]] bool complete() const { return stage_ == Stage::complete; }
    /// From now on, a missing part means lost data.
    Result<> mark_complete();

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    /// Whether `file` is named directly in this directory. Neither needs to exist.
    [[nodiscard]] bool holds(const std::filesystem::path& file) const;
    [[nodiscard]] Result<std::uint64_t> file_system_bytes() const;

private:
    enum class Stage : std::uint8_t { blank, creating, complete };

    [[nodiscard]] Result<std::optional<std::string>> find_stranger() const;
    Result<> lock_marker(bool create);
    Result<> read_marker();
    Result<> write_marker(Stage stage);
    [[nodiscard]] Result<> check_parts() const;
    Result<> begin_store();

    std::filesystem::path path_;
    std::string name_;
    std::optional<std::filesystem::path> pid_file_;
    /// The only descriptor of the marker: closing any other would drop the lock.
    Descriptor marker_;
    Stage stage_ = Stage::blank;
};

}  // namespace sheepfold::host

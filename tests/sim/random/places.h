#pragma once

#include <cstdint>

#include "sheepfold/base/limits.h"

/// The parts of a VDI that clients use.
namespace sheepfold::sim {

/// Half a block, so that some writes are read-modify-writes.
inline constexpr std::uint64_t kPieceBytes = kBlockBytes / 2;
inline constexpr std::uint64_t kPiecesPerObject = kObjectBytes / kPieceBytes;

/// Calls fall into windows around the borders between objects.
inline constexpr std::uint32_t kWindows = 2;
inline constexpr std::uint64_t kWindowPieces = 80;
/// The objects that have a part of a window. Ballast goes after them.
inline constexpr std::uint32_t kWatchedObjects = kWindows + 1;
/// Of a new VDI.
inline constexpr std::uint64_t kImageBytes = 5 * kObjectBytes;

constexpr std::uint64_t start_of_window(std::uint64_t window) {
    return (window + 1) * kPiecesPerObject - kWindowPieces / 2;
}

}  // namespace sheepfold::sim

#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace sheepfold {

/// A value that cannot be passed where one of another `Tag` is expected.
template <typename Tag, typename T>
struct Strong {
    T value{};

    constexpr Strong() = default;
    constexpr explicit Strong(T initial) : value(initial) {}

    /// The zero value stands for "none".
    constexpr explicit operator bool() const { return value != T{}; }
    [[nodiscard]] constexpr Strong next() const { return Strong(value + 1); }
    constexpr auto operator<=>(const Strong&) const = default;
};

struct Uuid {
    std::uint64_t high = 0;
    std::uint64_t low = 0;

    constexpr auto operator<=>(const Uuid&) const = default;
};

std::string to_string(const Uuid& uuid);

using ClusterId = Strong<struct ClusterTag, Uuid>;
/// A node is its store: the id survives restarts and changes of address.
using NodeId = Strong<struct NodeTag, Uuid>;
/// Written on the disk, so it is known under any path. None for the store in a node's own directory.
using DiskId = Strong<struct DiskTag, Uuid>;
/// Counts the starts of one store.
using Incarnation = Strong<struct IncarnationTag, std::uint64_t>;
/// Drawn at random by each process, which tells apart two copies of one store.
using StartId = Strong<struct StartTag, std::uint64_t>;
using Zone = Strong<struct ZoneTag, std::uint32_t>;
using Epoch = Strong<struct EpochTag, std::uint64_t>;
using VdiId = Strong<struct VdiTag, std::uint64_t>;
using LayerId = Strong<struct LayerTag, std::uint64_t>;
/// Counts the owners that a VDI has had.
using OwnerGeneration = Strong<struct OwnerGenerationTag, std::uint64_t>;

/// Shards that keep their objects in one way. Up to `kMaxCopies`, it is that many copies on any disks.
using PoolId = Strong<struct PoolTag, std::uint8_t>;

constexpr PoolId pool_numbered(std::uint32_t number) {
    return PoolId(static_cast<std::uint8_t>(number));
}

/// The unit of placement and peering: all objects of one pool and one hash bucket.
struct ShardId {
    PoolId pool;
    std::uint16_t bucket = 0;

    [[nodiscard]] constexpr std::uint32_t packed() const { return std::uint32_t{pool.value} << 16U | bucket; }
    static constexpr ShardId unpack(std::uint32_t packed) {
        return {.pool = pool_numbered(packed >> 16U), .bucket = static_cast<std::uint16_t>(packed)};
    }
    constexpr auto operator<=>(const ShardId&) const = default;
};

struct ObjectId {
    ShardId shard;
    LayerId layer;
    std::uint32_t index = 0;

    constexpr auto operator<=>(const ObjectId&) const = default;
};

/// For logs.
std::string to_string(const ObjectId& object);

/// A point in the history of an object or of the catalog. Equal versions mean equal contents.
struct Version {
    Epoch epoch;
    std::uint64_t sequence = 0;

    constexpr explicit operator bool() const { return static_cast<bool>(epoch); }
    constexpr auto operator<=>(const Version&) const = default;
};

}  // namespace sheepfold

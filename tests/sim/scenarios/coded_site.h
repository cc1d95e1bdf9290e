#pragma once

#include "sim/scenarios/site.h"

namespace sheepfold::sim {

/// A Site with a second VDI, which has a code or a class. The desk is a gateway, and the last node.
class CodedSite : public Site {
protected:
    static constexpr const char* kCoded = "coded";
    static constexpr std::uint64_t kCodedObjects = 4;
    /// A pattern has so many stretches in each object, each of one stamp.
    static constexpr std::uint64_t kStretches = 8;
    static constexpr std::uint64_t kStretchBlocks = 12;
    static constexpr std::uint64_t kPatternBytes = kCodedObjects * kStretches * kStretchBlocks * kBlockBytes;

    static constexpr Blocks stretch(std::uint64_t number) {
        return {.first = number / kStretches * kBlocksPerObject + number % kStretches * kStretchBlocks,
                .count = kStretchBlocks};
    }

    /// With a disk of each class on every node that stores.
    Result<> begin_site(std::size_t stores, const std::vector<std::string>& classes = {});
    Result<> create(const StorageWish& storage, unsigned copies = 0);
    Result<> alter(const StorageWish& storage, unsigned copies = 0);
    /// Makes the VDI, writes pattern 100 and encodes it.
    Result<> begin_coded(std::size_t stores, unsigned data, unsigned parity);

    Result<> write_pattern(Stamp first);
    testing::AssertionResult reads_pattern(Stamp first, const std::string& vdi = kCoded);
    /// Of all nodes, once the cluster is calm.
    std::uint64_t stored_bytes(const std::optional<std::string>& disk_class = {});
    /// Counts the fragments that are sent from now on.
    std::shared_ptr<unsigned> count_fragments();
};

}  // namespace sheepfold::sim

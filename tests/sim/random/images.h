#pragma once

#include <deque>
#include <memory>

#include "sim/cluster/cluster.h"
#include "sim/random/ledger.h"

namespace sheepfold::sim {

/// A VDI or a snapshot that the operator has asked for.
struct Image {
    using Answer = std::shared_ptr<std::optional<wire::Reply>>;

    std::string name;
    Answer creation;
    /// Null until its deletion is asked for.
    Answer deletion;

    [[nodiscard]] bool is_snapshot() const { return name.contains('@'); }
    [[nodiscard]] bool must_exist() const { return !deletion && is_confirmed(creation); }
    [[nodiscard]] bool must_be_gone() const { return deletion && is_confirmed(deletion); }

private:
    static bool is_confirmed(const Answer& answer) { return *answer && (*answer)->has_value(); }
};

/// An operator who creates, snapshots, clones, flattens and deletes, and never waits for an answer.
class Images {
public:
    static constexpr std::uint64_t kBytes = 5 * kObjectBytes;

    /// Only a snapshot of which clients have seen `pieces` is cloned, so the clone's contents are known.
    Images(Cluster& cluster, Ledger& ledger, std::size_t pieces)
        : cluster_(cluster), dice_(cluster.world.dice()), ledger_(ledger), pieces_(pieces) {}

    /// Creates the first VDIs, and waits for them.
    Result<> start();
    /// Deletes a VDI and creates another.
    void replace_a_vdi();
    /// One snapshot, clone, flattening or deletion.
    void change();
    /// From now on, only one more is flattened. Each would copy the ballast, until a store is full for good.
    void note_ballast() { flattenings_left_ = std::min(flattenings_left_, 1U); }
    /// Tells the ledger which snapshots have been confirmed by now.
    void note_answers();
    Result<> delete_all();

    Image& pick_vdi();
    Image& pick_any();
    [[nodiscard]] const std::deque<Image>& all() const { return images_; }

private:
    Image::Answer send(wire::Method method, const google::protobuf::MessageLite& request);
    Image* pick(bool snapshot);
    void create_vdi();
    void take_snapshot();
    void clone(const Image& snapshot);
    void flatten(const Image& vdi);
    void remove(Image& image);

    Cluster& cluster_;
    Dice& dice_;
    Ledger& ledger_;
    std::size_t pieces_;
    unsigned flattenings_left_ = UINT32_MAX;
    std::deque<Image> images_;
};

}  // namespace sheepfold::sim

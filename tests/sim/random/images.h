#pragma once

#include <deque>
#include <map>

#include "sheepfold/cluster/storage.h"
#include "sim/cluster/cluster.h"
#include "sim/random/ledger.h"

namespace sheepfold::sim {

/// A VDI or a snapshot that the operator has asked for. No name is used twice.
struct Image {
    std::string name;
    /// When its creation and its deletion were confirmed; 0 if they were not.
    Position created = 0;
    Position deleted = 0;
    /// Its deletion has been asked for, or a forced recovery may have undone its creation.
    bool may_be_gone = false;
    /// A restore onto it may be under way, which would make it anew if it were deleted.
    bool pinned = false;
    /// A size that it cannot be below.
    std::uint64_t least_bytes = kImageBytes;
    bool may_shrink = false;

    [[nodiscard]] bool is_snapshot() const { return name.contains('@'); }
    [[nodiscard]] bool must_exist() const { return created != 0 && !may_be_gone; }
    [[nodiscard]] std::string vdi() const { return name.substr(0, name.find('@')); }
    [[nodiscard]] std::string tag() const { return name.substr(name.find('@') + 1); }
};

/// What the VDIs of a run may have beside plain copies.
struct StorageChoices {
    /// The zones that every class has. 0 for a run without codes.
    unsigned zones = 0;
    std::vector<std::string> classes;

    [[nodiscard]] StorageWish draw(Dice& dice) const;
};

/// How an order that got this reply has ended.
Access::Outcome outcome_of(const wire::Reply& reply);

/// An operator who gives every order that changes images, and never waits for an answer. Each run uses only
/// some kinds.
class Images {
public:
    Images(Cluster& cluster, Ledger& ledger)
        : cluster_(cluster), dice_(cluster.world.dice()), ledger_(ledger) {}

    /// Creates the first VDIs, and waits for them.
    Result<> start(unsigned default_copies, unsigned zones, StorageChoices choices = {});
    /// Deletes a VDI and creates another.
    void replace_a_vdi();
    void change();
    void create_vdi();

    /// Around `cluster format -f`.
    void begin_erasure();
    void end_erasure(Position begin);
    /// A forced recovery may undo what was confirmed after this.
    void doubt_after(Position since);
    /// Restores over a connection to a host that has lost power never end.
    void await_orders() {
        cluster_.world.run_until([this] { return restores_ == 0; }, 5s);
        cluster_.world.run_until([this] { return !cluster_.admin.is_connecting(); }, 60s);
    }
    Result<> delete_all();

    /// Null if there is none.
    Image* pick_vdi() { return pick(false); }
    Image* pick_any();
    [[nodiscard]] const std::deque<Image>& all() const { return images_; }
    [[nodiscard]] bool have_same_copies() const { return most_copies_ == 0; }
    /// That any VDI has ever been given.
    [[nodiscard]] unsigned fewest_copies() const { return fewest_copies_; }

private:
    using Order = void (Images::*)();

    Task<wire::Reply> ask(wire::Method method, const google::protobuf::MessageLite& request);
    void send(wire::Method method, const google::protobuf::MessageLite& request);
    Image* pick(bool snapshot);
    Image* pick_confirmed_snapshot();
    /// Null unless that VDI is to stay.
    Image* vdi_of(const Image& snapshot);
    Image& add(std::string name);
    unsigned draw_copies();
    StorageWish draw_storage();
    template <typename Request>
    void add_storage(Request& request);
    void encode();
    void confirm(Image& image, std::uint64_t id);

    void take_snapshot();
    void delete_snapshot();
    void clone();
    void flatten();
    void roll_back();
    void resize();
    void alter_copies();
    void cancel(const Image& vdi);
    void restore();
    void use_attribute();

    Task<> await_creation(Image& image, Task<wire::Reply> order);
    Task<> await_deletion(Image& image);
    Task<> await_rollback(Ledger::Reset& reset, Task<wire::Reply> order);
    static Task<> await_resize(Image& vdi, std::uint64_t size, Task<wire::Reply> order);
    Task<> await_restore(Image& snapshot, Image& vdi, const Image* base, unsigned copies);

    Cluster& cluster_;
    Dice& dice_;
    Ledger& ledger_;
    std::vector<Order> kinds_;
    StorageChoices choices_;
    std::deque<Image> images_;
    std::map<std::uint64_t, const Image*> ids_;
    /// 0 in a run whose VDIs all have the cluster's copies.
    unsigned most_copies_ = 0;
    unsigned fewest_copies_ = 0;
    /// One that is not answered stays open for the model, whose work doubles with each.
    unsigned rollbacks_left_ = 6;
    unsigned attribute_calls_left_ = 24;
    unsigned restores_ = 0;
    bool erasing_ = false;
};

}  // namespace sheepfold::sim

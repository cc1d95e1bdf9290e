#include "safekeeping/mirror.h"

#include <ranges>

#include "commands/vdi.h"
#include "output/progress.h"
#include "safekeeping/importer.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using wire::Method;

/// Under a limit, so that the link gets no bursts.
constexpr std::uint64_t kPacedBytes = 256 * kKiB;

struct Site {
    Session& session;
    Inventory inventory;
    /// The other site, as this one knows it.
    Keeper keeper;

    /// The snapshots of a VDI that it has rested on. One that has merely arrived says nothing of its
    /// contents.
    [[nodiscard]] Inventory::Images history_of(const VdiInfo& vdi) const {
        Inventory::Images snapshots = inventory.own_snapshots(vdi);
        std::erase_if(snapshots, [](const VdiInfo* snapshot) {
            return snapshot->identity() == 0 ||
                   std::ranges::count(snapshot->safekeeping().holds(), Hold::ARRIVING, &Hold::state) > 0;
        });
        return snapshots;
    }
};

/// One VDI and its far copy.
class Link {
public:
    Link(Site& near, Site& far, const VdiInfo& vdi, const VdiInfo* copy)
        : near_(near), far_(far), vdi_(vdi), done_{.name = vdi.name()} {
        if (copy != nullptr) copy_ = *copy;
        listed_name_ = far_name();
        for (const VdiInfo* snapshot : near.inventory.own_snapshots(vdi)) {
            if (near.keeper.state_of(*snapshot)) held_.push_back(snapshot->id());
        }
        if (copy != nullptr) find_common_point();
    }

    [[nodiscard]] const VdiInfo& vdi() const { return vdi_; }
    [[nodiscard]] const Mirrored::Vdi& done() const { return done_; }

    /// A copy that is at the far side's own point, or whose far side is in use, has nothing to send back.
    [[nodiscard]] bool goes_the_other_way() const {
        if (!vdi_.safekeeping().is_copy()) return false;
        const VdiInfo* point = near_.inventory.find(vdi_.safekeeping().point());
        return (point != nullptr && near_.keeper.state_of(*point)) ||
               (copy_ && !copy_->safekeeping().is_copy());
    }

    /// Refuses what would lose a write on the far side, and finishes what an earlier run has begun.
    Result<> prepare(Pacer& pacer, std::vector<std::string>& warnings) {
        if (copy_ && !copy_->safekeeping().is_copy()) {
            if (!common_) return fail(Code::exists, "the far cluster has another VDI of that name");
            return fail(Code::failed,
                        "it is writable in the far cluster too, and two sides are never merged; run 'collie "
                        "mirror demote' on the side that is to follow");
        }
        if (const auto safe = copy_ ? arrive(0) : VdiInfo(); !safe) return pass_on(safe);
        if (copy_ && copy_->name() != vdi_.name()) follow_rename(warnings);
        const Inventory::Images snapshots = near_.inventory.own_snapshots(vdi_);
        for (const VdiInfo* snapshot : snapshots | std::views::reverse) {
            if (near_.keeper.state_of(*snapshot) != Hold::PENDING ||
                (common_ && snapshot->id() <= common_->near.id()))
                continue;
            auto sent = send(*snapshot, pacer);
            // It has lost blocks, which the VDI may have written anew since.
            return sent || sent.error().code != Code::corrupt
                       ? sent
                       : set_holds(near_.session, near_.keeper, std::nullopt, {snapshot->id()});
        }
        return {};
    }

    Result<> send(const VdiInfo& snapshot, Pacer& pacer) {
        const VdiInfo* waiting = far_.inventory.find(listed_name_ + '@' + snapshot.tag());
        const auto arrived = waiting != nullptr && waiting->identity() == snapshot.identity()
                                 ? *waiting
                                 : transfer(snapshot, pacer);
        if (!arrived) return pass_on(arrived);
        const auto moved = arrive(arrived->id());
        if (!moved) return pass_on(moved);
        copy_ = *moved;
        common_ = {.near = snapshot, .far = *arrived};
        done_.tag = snapshot.tag();

        // Only now may the point before it go.
        if (auto noted = set_holds(near_.session, near_.keeper, Hold::SENT, {snapshot.id()}); !noted)
            return noted;
        std::erase_if(held_, [&snapshot](std::uint64_t id) { return id >= snapshot.id(); });
        return set_holds(near_.session, near_.keeper, std::nullopt, std::exchange(held_, {snapshot.id()}));
    }

    Result<> send_attributes() {
        const auto wanted = read_attributes(near_.session, vdi_);
        if (!wanted) return pass_on(wanted);
        auto stale = read_attributes(far_.session, *copy_);
        if (!stale) return pass_on(stale);
        for (const auto& [key, value] : *wanted) {
            const auto old = stale->extract(key);
            if (auto set = old && old.mapped() == value ? Result<>()
                                                        : set_attribute(far_.session, *copy_, key, value);
                !set)
                return set;
        }
        for (const std::string& key : *stale | std::views::keys) {
            if (auto deleted = set_attribute(far_.session, *copy_, key, std::nullopt); !deleted)
                return deleted;
        }
        return {};
    }

private:
    struct Point {
        VdiInfo near;
        VdiInfo far;
    };

    [[nodiscard]] const std::string& far_name() const { return copy_ ? copy_->name() : vdi_.name(); }

    /// The newest, unless the copy knows where it is.
    void find_common_point() {
        std::map<std::uint64_t, const VdiInfo*> theirs;
        const std::uint64_t point = copy_->safekeeping().point();
        for (const VdiInfo* snapshot : far_.history_of(*copy_)) {
            if (point == 0 || snapshot->id() == point) theirs[snapshot->identity()] = snapshot;
        }
        for (const VdiInfo* ours : near_.history_of(vdi_)) {
            if (const auto same = theirs.find(ours->identity());
                same != theirs.end() && same->second->size() == ours->size())
                common_ = {.near = *ours, .far = *same->second};
        }
    }

    void follow_rename(std::vector<std::string>& warnings) {
        pb::VdiChange change;
        change.set_source(by_id(*copy_));
        change.set_name(vdi_.name());
        const auto renamed = far_.session.ask<VdiInfo>(Method::vdi_rename, wire::to_message(change));
        if (renamed) {
            copy_ = *renamed;
        } else {
            warnings.push_back(fmt::format("the far copy of {} keeps the name {}: {}",
                                           quoted_text(vdi_.name()), quoted_text(copy_->name()),
                                           renamed.error().message));
        }
    }

    /// Makes the copy, or moves it on. With no snapshot, it only asks whether it could.
    Result<VdiInfo> arrive(std::uint64_t snapshot) {
        pb::Arrival arrival;
        arrival.set_snapshot(snapshot);
        arrival.set_dry_run(snapshot == 0);
        *arrival.mutable_hold() = far_.keeper.hold(Hold::RECEIVED);
        arrival.set_unix_seconds(vdi_.unix_seconds());
        if (copy_) arrival.set_copy(copy_->id());
        if (common_) arrival.set_follows(common_->far.id());
        return far_.session.ask<VdiInfo>(Method::import_arrive, wire::to_message(arrival));
    }

    [[nodiscard]] pb::Import request_for(const VdiInfo& snapshot) const {
        pb::Import import;
        pb::Restore& wanted = *import.mutable_snapshot();
        wanted.set_name(far_name());
        wanted.set_tag(snapshot.tag());
        wanted.set_size(snapshot.size());
        wanted.set_unix_seconds(snapshot.unix_seconds());
        wanted.set_identity(snapshot.identity());
        // A new copy gets its cluster's default, and then keeps what it has.
        if (copy_) StorageOptions().or_else(copy_->copies(), copy_->storage()).put(wanted);
        if (copy_) import.set_kin(copy_->id());
        // A rollback can make a VDI smaller.
        if (common_ && common_->far.size() <= snapshot.size()) import.set_base(common_->far.id());
        import.mutable_marks()->set_purpose(Hold::MIRROR);
        *import.mutable_marks()->add_holds() = far_.keeper.hold(Hold::ARRIVING);
        return import;
    }

    Result<VdiInfo> transfer(const VdiInfo& snapshot, Pacer& pacer) {
        Session reader = near_.session.another();
        if (auto opened = open_vdi(reader, by_id(snapshot)); !opened) return opened;
        const pb::Import import = request_for(snapshot);
        const std::uint64_t since = import.base() != 0 ? common_->near.id() : 0;
        Importer importer(far_.session);
        const auto from = importer.begin(import);
        if (!from) return pass_on(from);

        Progress progress(snapshot.size(), vdi_.name());
        const ChunkSink put = [&](const Chunk& chunk) -> Result<> {
            if (chunk.data.empty()) return since == 0 ? Result<>() : importer.write(chunk);
            const std::uint64_t step = pacer.is_limited() ? kPacedBytes : chunk.length;
            for (std::uint64_t at = 0; at < chunk.length; at += step) {
                const Buffer data = chunk.data.slice(at, std::min(step, chunk.length - at));
                pacer.take(data.size());
                done_.bytes_sent += data.size();
                if (auto sent =
                        importer.write({.offset = chunk.offset + at, .length = data.size(), .data = data});
                    !sent)
                    return sent;
            }
            return {};
        };
        const auto read = read_sparsely(reader, {.offset = *from, .length = snapshot.size() - *from}, since,
                                        [&](const Chunk& chunk) {
                                            progress.advance_to(chunk.end());
                                            const auto sent = split_off_zeros(chunk, put);
                                            return sent ? importer.reach(chunk.end()) : sent;
                                        });
        if (!read) return pass_on(read);
        progress.advance_to(snapshot.size());
        return importer.end();
    }

    Site& near_;
    Site& far_;
    const VdiInfo& vdi_;
    std::optional<VdiInfo> copy_;
    /// What the copy was called when the far side was listed.
    std::string listed_name_;
    /// The point that the copy is at.
    std::optional<Point> common_;
    /// The snapshots that are held here for the far side.
    std::vector<std::uint64_t> held_;
    Mirrored::Vdi done_;
};

/// A name that has gone must not stop the others.
Inventory::Images find_named(const Inventory& inventory, const std::vector<std::string>& names,
                             Troubles& troubles) {
    std::vector<std::string> found;
    for (const std::string& name : names) {
        if (const auto vdi = inventory.select({name})) {
            found.push_back(name);
        } else {
            troubles.add(name, vdi.error());
        }
    }
    return found.empty() && !names.empty() ? Inventory::Images() : inventory.select(found).value();
}

std::vector<Link> find_links(Site& near, Site& far, const std::vector<std::string>& names,
                             Troubles& troubles) {
    // Names may change on either side, and identities do not.
    std::map<std::uint64_t, const VdiInfo*> copies;
    for (const VdiInfo& image : far.inventory.images()) {
        if (far.keeper.state_of(image) && !image.orphaned())
            copies[image.identity()] = far.inventory.find(image.name());
    }
    std::vector<Link> links;
    for (const VdiInfo* vdi : find_named(near.inventory, names, troubles)) {
        const VdiInfo* copy = far.inventory.find(vdi->name());
        for (const VdiInfo* snapshot : near.inventory.own_snapshots(*vdi)) {
            if (const auto found = copies.find(snapshot->identity());
                found != copies.end() && near.keeper.state_of(*snapshot))
                copy = found->second;
        }
        Link link(near, far, *vdi, copy);
        if (!names.empty() || !link.goes_the_other_way()) links.push_back(std::move(link));
    }
    return links;
}

Result<Mirrored> run_links(Site& near, Site& far, const std::vector<std::string>& names, Pacer& pacer) {
    Mirrored mirrored;
    std::vector<Link> links = find_links(near, far, names, mirrored.troubles);
    std::vector<Link*> ready;
    Inventory::Images vdis;
    for (Link& link : links) {
        const auto prepared = link.prepare(pacer, mirrored.troubles.warnings);
        if (!prepared && concerns_all(near.session, prepared.error())) return pass_on(prepared);
        if (!prepared) {
            mirrored.troubles.add(link.vdi().name(), prepared.error());
            continue;
        }
        ready.push_back(&link);
        vdis.push_back(&link.vdi());
    }
    const auto snapshots = take_snapshots(near.session, vdis, near.keeper, dated_tag("mirror"));
    if (!snapshots) return pass_on(snapshots);
    for (std::size_t i = 0; i < ready.size(); ++i) {
        const Result<VdiInfo>& snapshot = (*snapshots)[i];
        auto sent = snapshot ? ready[i]->send(*snapshot, pacer) : pass_on(snapshot);
        if (sent) sent = ready[i]->send_attributes();
        if (sent) {
            mirrored.vdis.push_back(ready[i]->done());
        } else if (snapshot && concerns_all(near.session, sent.error())) {
            return pass_on(sent);
        } else {
            mirrored.troubles.add(vdis[i]->name(), sent.error());
        }
    }
    return mirrored;
}

/// The session knows only of the usual options.
std::unexpected<Error> of_the_far_side(Error error) {
    for (const auto& [usual, own] :
         {std::pair<std::string_view, std::string_view>("--key-file", "--to-key-file"),
          {"-a and -p", "--to"},
          {" and -p", " and --to"}}) {
        if (const std::size_t at = error.message.find(usual); at != std::string::npos)
            error.message.replace(at, usual.size(), own);
    }
    return fail(error.code, "the far cluster: {}", error.message);
}

}  // namespace

Result<Mirrored> mirror_once(Session& near, Session& far, const std::vector<std::string>& names,
                             Pacer& pacer) {
    const auto here = ask_cluster(near);
    if (!here) return pass_on(here);
    const auto there = ask_cluster(far);
    if (!there) return of_the_far_side(there.error());
    if (here->uuid() == there->uuid()) return fail(Code::invalid, "--to names a node of this very cluster");
    auto theirs = Inventory::take(far);
    if (!theirs) return of_the_far_side(theirs.error());
    auto ours = Inventory::take(near);
    if (!ours) return pass_on(ours);

    Site near_site{.session = near,
                   .inventory = std::move(*ours),
                   .keeper = {.purpose = Hold::MIRROR, .peer = there->uuid()}};
    Site far_site{.session = far,
                  .inventory = std::move(*theirs),
                  .keeper = {.purpose = Hold::MIRROR, .peer = here->uuid()}};
    return run_links(near_site, far_site, names, pacer);
}

}  // namespace sheepfold::collie

#include "safekeeping/save.h"

#include <ranges>

#include "commands/vdi.h"
#include "output/progress.h"
#include "repository/image_writer.h"
#include "repository/presence.h"
#include "safekeeping/kinship.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/units.h"
#include "transfer/transfer.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
namespace repo = repository;
using wire::Method;

constexpr int kSaveAttempts = 5;
constexpr int kCommitAttempts = 100;

void describe_controls(const VdiInfo& vdi, repo::pb::Vdi& record) {
    record.set_time(vdi.unix_seconds());
    record.set_is_protected(vdi.is_protected());
    record.set_iops(vdi.iops());
    record.set_bandwidth(vdi.bandwidth());
    for (const pb::Schedule& schedule : vdi.safekeeping().schedules()) {
        repo::pb::Vdi::Schedule& entry = *record.add_schedules();
        entry.set_every(schedule.every());
        entry.set_keep(schedule.keep());
    }
}

/// Of a snapshot or of a cluster.
template <typename Info>
repo::pb::Redundancy redundancy_of(const Info& info) {
    repo::pb::Redundancy redundancy;
    redundancy.set_copies(info.copies());
    redundancy.set_data(info.storage().data());
    redundancy.set_parity(info.storage().parity());
    redundancy.set_disk_class(info.storage().disk_class());
    redundancy.set_write_class(info.storage().write_class());
    return redundancy;
}

/// One try at a save. Code::retry says that another command has got in its way, and the next finds its work.
class SaveAttempt {
public:
    SaveAttempt(repo::Repository& repository, Session& session, bool full, Saved& saved)
        : repository_(repository),
          session_(session),
          full_(full),
          saved_(saved),
          keeper_{.purpose = Hold::BACKUP, .peer = repository.uuid()} {}

    Result<> run(const std::vector<std::string>& names) {
        auto done = begin(names);
        if (done) done = recall();
        if (done) done = store_all();
        if (done) done = describe_all();
        if (done && save_.images.empty() && saved_.troubles.first) {
            saved_.tag.clear();
        } else if (done) {
            done = commit();
        }
        // Whatever is left of these is tidied up by the next save.
        const auto tidied = tidy_holds(done.has_value());
        if (done && !tidied)
            saved_.troubles.warnings.push_back("the snapshots of earlier saves are left to the next: " +
                                               tidied.error().message);
        return done;
    }

private:
    /// A stream can bring in a snapshot that has none.
    [[nodiscard]] repo::Identity identity_of(const VdiInfo& snapshot) const {
        return repo::Identity(snapshot.identity() != 0 ? snapshot.identity()
                                                       : hash_bytes(save_.header.cluster(), snapshot.id()));
    }

    Result<> describe_cluster(bool with_settings) {
        const auto cluster = ask_cluster(session_);
        if (!cluster) return pass_on(cluster);
        repo::pb::Header& header = save_.header;
        header.set_tag(saved_.tag = dated_tag("backup"));
        header.set_time(std::time(nullptr));
        header.set_cluster(cluster->uuid());
        header.set_era(state_.era.value);
        header.set_entry(state_.number);
        *header.mutable_redundancy() = redundancy_of(*cluster);
        if (!with_settings) return {};
        // A client that sees only some VDIs is refused here.
        const auto settings = session_.ask<pb::Settings>(Method::cluster_settings);
        if (!settings) return settings.error().code == Code::denied ? Result<>() : pass_on(settings);
        header.set_whole(true);
        for (const pb::Settings::Setting& setting : settings->settings()) {
            repo::pb::Header::Setting& entry = *header.add_settings();
            entry.set_key(setting.key());
            entry.set_value(setting.value());
        }
        return {};
    }

    Result<> begin(const std::vector<std::string>& names) {
        auto state = repository_.settled_state();
        if (!state) return pass_on(state);
        state_ = std::move(*state);
        if (auto described = describe_cluster(names.empty()); !described) return described;
        const auto before = Inventory::take(session_);
        if (!before) return pass_on(before);
        const auto vdis = before->select(names);
        if (!vdis) return pass_on(vdis);
        const auto taken = take_snapshots(session_, *vdis, keeper_, saved_.tag);
        if (!taken) return pass_on(taken);
        for (std::size_t i = 0; i < vdis->size(); ++i) {
            if (const Result<VdiInfo>& head = (*taken)[i]) {
                heads_[head->id()] = *(*vdis)[i];
            } else if (head.error().code != Code::missing) {
                saved_.troubles.add((*vdis)[i]->name(), head.error());
            }
        }
        auto after = Inventory::take(session_, true);
        if (!after) return pass_on(after);
        inventory_.emplace(std::move(*after));
        // The pages of a listing are not of one instant, so a VDI that is renamed can slip between them.
        for (const VdiInfo& image : inventory_->images()) {
            if (names.empty() && image.tag().empty() && before->find(image.id()) == nullptr &&
                !before->images().empty() && image.id() < before->images().back().id())
                return overtaken();
        }
        return choose(names.empty());
    }

    Result<> choose(bool with_all_orphans) {
        for (const auto& [id, vdi] : heads_) {
            const VdiInfo* head = inventory_->find(id);
            if (auto gone = head == nullptr ? excuse_missing(vdi) : Result<>(); !gone) return gone;
            if (head == nullptr || head->orphaned()) continue;
            chosen_[id] = head;
            for (const VdiInfo* other : inventory_->snapshots_named(head->name())) {
                if (other->id() >= id) continue;
                if (!is_auxiliary(*other)) chosen_[other->id()] = other;
                if (!other->orphaned() && keeper_.state_of(*other)) earlier_[other->id()] = {other, id};
            }
        }
        for (const VdiInfo& image : inventory_->images()) {
            if (with_all_orphans && image.orphaned() && !is_auxiliary(image)) chosen_[image.id()] = &image;
        }
        return {};
    }

    static std::unexpected<Error> overtaken() {
        return fail(Code::retry, "other saves or prunes keep getting in the way");
    }

    /// Learns which snapshots the repository has, and keeps the schedules from thinning the others.
    Result<> recall() {
        std::set<repo::Identity> present;
        for (const VdiInfo& image : inventory_->images()) present.insert(identity_of(image));
        for (const repo::State::Entry& entry : full_ ? std::vector<repo::State::Entry>() : state_.saves) {
            const auto save = repository_.read_save(entry.file);
            if (!save && save.error().code != Code::corrupt) return pass_on(save);
            if (!save) {
                saved_.troubles.warnings.push_back(save.error().message + "; see 'collie backup verify'");
                continue;
            }
            for (const repo::Image& image : save->images) {
                if (present.contains(image.identity()))
                    stored_[{image.identity(), image.snapshot.size()}] = image.index();
            }
        }
        for (const auto& [id, snapshot] : chosen_) {
            if (snapshot->safekeeping().purpose() == Hold::SCHEDULE && index_of(*snapshot) == nullptr)
                borrowed_.push_back(id);
        }
        return set_holds(session_, keeper_, Hold::PENDING, borrowed_);
    }

    [[nodiscard]] const repo::File* index_of(const VdiInfo& snapshot) const {
        const auto found = stored_.find({identity_of(snapshot), snapshot.size()});
        return found == stored_.end() ? nullptr : &found->second;
    }

    Result<> store_all() {
        Kinship bases(*inventory_);
        for (const VdiInfo& image : inventory_->images()) {
            if (!image.tag().empty() && index_of(image) != nullptr) bases.add(image);
        }
        for (const VdiInfo& image : inventory_->images()) {
            const bool is_chosen = chosen_.contains(image.id());
            if (!is_chosen && !earlier_.contains(image.id())) continue;
            if (index_of(image) == nullptr) {
                auto leftovers = full_ || heads_.contains(image.id())
                                     ? repo::Leftovers()
                                     : find_leftovers(repository_, state_.era, identity_of(image));
                if (!leftovers) return pass_on(leftovers);
                // The snapshot of a save that was cut off is finished for the sake of the work that is in it.
                if (!is_chosen && leftovers->empty()) continue;
                if (auto stored = store(image, bases.relative_of(image), *leftovers); !stored) return stored;
            }
            if (index_of(image) != nullptr) bases.add(image);
        }
        return {};
    }

    /// Fails only for what concerns the whole save.
    Result<> store(const VdiInfo& snapshot, const VdiInfo* base, const repo::Leftovers& leftovers) {
        Copying copying;
        auto index = leftovers.index ? *leftovers.index : copy(snapshot, base, leftovers, copying);
        if (!index && index.error().code == Code::corrupt && !copying.cluster_failed && base != nullptr) {
            saved_.troubles.warnings.push_back(
                fmt::format("{}, so all of {} is read; see 'collie backup verify'", index.error().message,
                            quoted_text(full_name(snapshot))));
            index = copy(snapshot, nullptr, leftovers, copying);
        }
        if (index || copying.has_left_something) begun_.insert(snapshot.id());
        if (index) stored_[{identity_of(snapshot), snapshot.size()}] = *index;
        if (index) return {};
        if (!copying.cluster_failed || concerns_all(session_, index.error())) return pass_on(index);
        if (index.error().code == Code::missing)
            return excuse_missing(heads_.contains(snapshot.id()) ? heads_.at(snapshot.id()) : snapshot);
        if (chosen_.contains(snapshot.id()))
            saved_.troubles.add(heads_.contains(snapshot.id()) ? snapshot.name() : full_name(snapshot),
                                index.error());
        return {};
    }

    /// What has been deleted meanwhile is no part of the save. Otherwise another save has let go of the
    /// snapshot, or of its base.
    Result<> excuse_missing(const VdiInfo& image) {
        pb::VdiQuery query;
        query.set_name(by_id(image));
        const auto found = session_.ask<pb::VdiList>(Method::vdi_list, wire::to_message(query));
        if (found) return overtaken();
        return found.error().code == Code::missing ? Result<>() : pass_on(found);
    }

    struct Copying {
        /// And not the repository.
        bool cluster_failed = false;
        bool has_left_something = false;
    };

    Result<repo::File> copy(const VdiInfo& snapshot, const VdiInfo* base, const repo::Leftovers& leftovers,
                            Copying& copying) {
        auto index = base != nullptr ? repository_.read_index(*index_of(*base), base->size()) : repo::Index();
        if (!index) return pass_on(index);
        index->size = snapshot.size();
        repo::ImageWriter writer(repository_, state_.era, identity_of(snapshot), std::move(*index),
                                 leftovers.regions);
        Progress progress(snapshot.size(), full_name(snapshot));
        bool writer_failed = false;
        const ChunkSink put = [&](const Chunk& chunk) {
            saved_.bytes_read += chunk.data.size();
            progress.advance_to(chunk.end());
            auto added = writer.add({.offset = chunk.offset, .length = chunk.length, .data = chunk.data});
            writer_failed = !added;
            return added;
        };
        const auto read = read_around(snapshot, base, leftovers, put);
        copying.cluster_failed = !read && !writer_failed;
        auto file = read ? writer.finish() : pass_on(read);
        if (file) progress.advance_to(snapshot.size());
        if (!file) copying.has_left_something = writer.give_up();
        return file;
    }

    /// Leaves out the regions that are finished.
    Result<> read_around(const VdiInfo& snapshot, const VdiInfo* base, const repo::Leftovers& leftovers,
                         const ChunkSink& sink) {
        Session reader = session_.another();
        if (const auto opened = open_vdi(reader, by_id(snapshot)); !opened) return pass_on(opened);
        const auto read = [&](std::uint64_t from, std::uint64_t to) {
            to = std::min(to, snapshot.size());
            return from >= to ? Result<>()
                              : read_sparsely(reader, {.offset = from, .length = to - from},
                                              base == nullptr ? 0 : base->id(), sink);
        };
        std::uint64_t offset = 0;
        for (const repo::Index::Entry& finished : leftovers.regions) {
            const std::uint64_t start = finished.map.region * repo::kRegionBytes;
            if (auto done = read(std::exchange(offset, start + repo::kRegionBytes), start); !done)
                return done;
        }
        return read(offset, snapshot.size());
    }

    Result<> describe(const VdiInfo& snapshot, const VdiInfo* relative) {
        repo::Image image;
        repo::pb::Snapshot& record = image.snapshot;
        record.set_name(snapshot.name());
        record.set_tag(snapshot.tag());
        record.set_identity(identity_of(snapshot).value);
        record.set_size(snapshot.size());
        record.set_time(snapshot.unix_seconds());
        *record.mutable_redundancy() = redundancy_of(snapshot);
        record.set_id(snapshot.id());
        if (relative != nullptr) record.set_parent(identity_of(*relative).value);
        record.set_orphaned(snapshot.orphaned());
        record.set_is_protected(snapshot.is_protected());
        record.set_every(snapshot.safekeeping().every());
        image.set_index(*index_of(snapshot));
        if (const auto head = heads_.find(snapshot.id()); head != heads_.end()) {
            describe_controls(head->second, *record.mutable_vdi());
            const auto attributes = read_attributes(session_, head->second);
            if (!attributes && attributes.error().code != Code::missing) return pass_on(attributes);
            if (attributes) image.attributes.assign(attributes->begin(), attributes->end());
        }
        ++(record.has_vdi() ? saved_.vdis : saved_.snapshots);
        save_.images.push_back(std::move(image));
        return {};
    }

    Result<> describe_all() {
        // What a restore can build on: all of this save, and the user's snapshots in others.
        Kinship restorable(*inventory_);
        for (const VdiInfo& image : inventory_->images()) {
            if (image.tag().empty() || index_of(image) == nullptr) continue;
            const bool is_chosen = chosen_.contains(image.id());
            if (auto done = is_chosen ? describe(image, restorable.relative_of(image)) : Result<>(); !done)
                return done;
            if (is_chosen || !is_auxiliary(image)) restorable.add(image);
        }
        if (saved_.troubles.first) save_.header.set_whole(false);
        return {};
    }

    Result<> commit() {
        save_.header.set_bytes_sent(repository_.bytes_sent());
        const std::string encoded = save_.encode();
        if (encoded.size() > repo::Save::kMostBytes)
            return fail(Code::failed,
                        "one save describes at most {} of names and attributes; save fewer VDIs at a time",
                        format_size(repo::Save::kMostBytes));
        const repo::File file = repo::File::fresh(repo::File::Kind::save, state_.era);
        if (auto written = repository_.write(file, encoded); !written) return written;
        const repo::State::Entry entry{.file = file,
                                       .id = file.nonce,
                                       .cluster = hash_bytes(save_.header.cluster()),
                                       .newest = heads_.empty() ? UINT64_MAX : heads_.rbegin()->first};
        for (int attempt = 0; attempt < kCommitAttempts; ++attempt) {
            auto state = repository_.settled_state();
            if (!state) return pass_on(state);
            std::vector<repo::State::Entry>& saves = state->saves;
            if (std::ranges::count(saves, entry.id, &repo::State::Entry::id) > 0) return {};
            if (state->era != state_.era || state->sweeper != state_.sweeper) break;
            if (saves.size() == repo::State::kMostSaves)
                return fail(Code::full, "a repository holds at most {} saves; prune it", saves.size());
            // One that began later and has finished first is still the newer.
            auto place = saves.end();
            while (place != saves.begin() && place[-1].cluster == entry.cluster &&
                   place[-1].newest != UINT64_MAX && place[-1].newest > entry.newest)
                --place;
            saves.insert(place, entry);
            if (auto written = repository_.append(*state); !written) return written;
        }
        return overtaken();
    }

    /// Each VDI keeps one snapshot for the repository, and after a failure also those with work in them.
    Result<> tidy_holds(bool succeeded) {
        std::vector<std::uint64_t> sent;
        std::vector<std::uint64_t> spent = borrowed_;
        for (const std::uint64_t id : heads_ | std::views::keys) {
            const VdiInfo* head = inventory_ ? inventory_->find(id) : nullptr;
            if (succeeded && head != nullptr && index_of(*head) != nullptr) {
                sent.push_back(id);
            } else if (succeeded || !begun_.contains(id)) {
                spent.push_back(id);
            }
        }
        for (const auto& [id, earlier] : earlier_) {
            if (succeeded && (std::ranges::binary_search(sent, earlier.head) ||
                              keeper_.state_of(*earlier.snapshot) == Hold::PENDING))
                spent.push_back(id);
        }
        const auto noted = set_holds(session_, keeper_, Hold::SENT, sent);
        return noted ? set_holds(session_, keeper_, std::nullopt, spent) : noted;
    }

    struct Earlier {
        const VdiInfo* snapshot = nullptr;
        std::uint64_t head = 0;
    };

    repo::Repository& repository_;
    Session& session_;
    bool full_;
    Saved& saved_;
    Keeper keeper_;
    repo::State state_;
    repo::Save save_;
    std::optional<Inventory> inventory_;
    // Snapshots go by their ids in the cluster.
    /// Those that this save has taken, with their VDIs.
    std::map<std::uint64_t, VdiInfo> heads_;
    /// All that are to be in the save.
    std::map<std::uint64_t, const VdiInfo*> chosen_;
    /// Those that earlier saves have left held.
    std::map<std::uint64_t, Earlier> earlier_;
    /// Those of schedules, which are held while they are saved.
    std::vector<std::uint64_t> borrowed_;
    std::set<std::uint64_t> begun_;
    /// The indexes that the repository has, by identity and size.
    std::map<std::pair<repo::Identity, std::uint64_t>, repo::File> stored_;
};

}  // namespace

Result<Saved> save_to(repo::Repository& repository, Session& session, const std::vector<std::string>& names,
                      bool full) {
    const repo::Presence presence(repository.store());
    Saved saved;
    for (int attempt = 1;; ++attempt) {
        saved = {.bytes_read = saved.bytes_read};
        const auto done = SaveAttempt(repository, session, full, saved).run(names);
        if (done) return saved;
        if (done.error().code != Code::retry || attempt == kSaveAttempts) return pass_on(done);
    }
}

}  // namespace sheepfold::collie

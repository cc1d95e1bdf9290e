#include "safekeeping/restore.h"

#include "commands/vdi.h"
#include "output/progress.h"
#include "repository/image_reader.h"
#include "safekeeping/importer.h"
#include "safekeeping/restore_plan.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/settings.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
namespace repo = repository;
using wire::Method;

constexpr int kRestoreAttempts = 5;

Result<bool> has_lost_blocks(Session& session, const VdiInfo& snapshot) {
    pb::LostQuery query;
    query.set_name(by_id(snapshot));
    do {
        const auto page = session.ask<pb::LostRanges>(Method::lost_ranges, wire::to_message(query));
        if (!page) return pass_on(page);
        if (!page->ranges().empty()) return true;
        query.set_cursor(page->cursor());
    } while (!query.cursor().empty());
    return false;
}

class RestoreAttempt {
public:
    RestoreAttempt(repo::Repository& repository, Session& session, const RestoreWish& wish,
                   const RestorePlan& plan, const Inventory& inventory, Restored& restored)
        : repository_(repository),
          session_(session),
          wish_(wish),
          plan_(plan),
          inventory_(inventory),
          restored_(restored),
          keeper_{.purpose = Hold::BACKUP, .peer = repository.uuid()} {}

    Result<> run(const std::string& cluster) {
        if (auto set = plan_.cluster ? restore_settings(*plan_.cluster, cluster) : Result<>(); !set)
            return set;
        for (const VdiInfo& image : inventory_.images()) {
            if (image.identity() != 0 && !plan_.groups.contains(image.name()))
                foreign_.emplace(image.identity(), &image);
        }
        // In the order in which they were taken, so that each finds what it rests on.
        std::vector<std::pair<const repo::Image*, Target*>> steps;
        for (const auto& [name, group] : plan_.groups) {
            Target& target = targets_[name] = {.group = &group, .name = wish_.new_name.value_or(name)};
            if (const auto vacant = check_target(target); !vacant) {
                if (auto noted = note_trouble(target.name, vacant.error()); !noted) return noted;
                continue;
            }
            for (const repo::Image& image : group.images) steps.emplace_back(&image, &target);
        }
        std::ranges::stable_sort(steps, {}, [](const auto& step) { return step.first->snapshot.id(); });
        for (const auto& [image, target] : steps) {
            auto done = restore_snapshot(*image, *target);
            const bool is_top = image->snapshot.tag() == target->group->top;
            if (done && is_top) done = restore_vdi(*image, *target);
            if (auto noted =
                    done ? Result<>()
                         : note_trouble(is_top ? target->name : target->name + '@' + image->snapshot.tag(),
                                        done.error());
                !noted)
                return noted;
        }
        return {};
    }

private:
    struct Target {
        const RestorePlan::Group* group = nullptr;
        std::string name;
        /// The VDI, or one of its snapshots, as soon as there is one.
        std::uint64_t kin = 0;
        std::optional<VdiInfo> vdi;
    };
    /// A snapshot in the cluster that has the contents of a saved one.
    struct Present {
        const repo::Image* image = nullptr;
        VdiInfo snapshot;
    };

    /// Fails for what the other VDIs would meet too.
    Result<> note_trouble(const std::string& name, const Error& error) {
        if (is_transient(error.code) || error.code == Code::full)
            return fail(error.code, "{}: {}", quoted_text(name), error.message);
        restored_.troubles.add(name, error);
        return {};
    }

    Result<> restore_settings(const repo::pb::Header& saved, const std::string& cluster) {
        const auto current = session_.ask<pb::Settings>(Method::cluster_settings);
        if (!current) return current.error().code == Code::denied ? Result<>() : pass_on(current);
        // The cluster that was saved has its own reasons, and so has an operator who has set something since.
        const bool is_empty = inventory_.images().empty();
        pb::Settings changes;
        std::vector<std::string> kept;
        for (const pb::Settings::Setting& now : current->settings()) {
            const auto then = std::ranges::find(saved.settings(), now.key(), &repo::pb::Header::Setting::key);
            const Setting* setting = find_setting(now.key());
            if (then == saved.settings().end() || then->value() == now.value()) continue;
            if (is_empty ||
                (saved.cluster() != cluster && setting != nullptr && now.value() == setting->initial)) {
                (*changes.add_settings() = now).set_value(then->value());
            } else {
                kept.push_back(now.key());
            }
        }
        if (!kept.empty())
            restored_.troubles.warnings.push_back(
                "the cluster keeps these settings, which differ from the save: " + joined(kept));
        if (changes.settings().empty()) return {};
        const auto set = session_.ask<pb::Settings>(Method::cluster_settings, wire::to_message(changes));
        return set ? Result<>() : pass_on(set);
    }

    /// Null unless an earlier run has restored it, or it has never been away.
    [[nodiscard]] const VdiInfo* find_present(const repo::Image& image, const Target& target) const {
        const VdiInfo* snapshot = inventory_.find(target.name + '@' + image.snapshot.tag());
        return snapshot != nullptr && snapshot->identity() == image.snapshot.identity() &&
                       snapshot->size() == image.snapshot.size()
                   ? snapshot
                   : nullptr;
    }

    /// A VDI of that name is in the way, unless it is just what the restore would make.
    Result<> check_target(Target& target) {
        const VdiInfo* vdi = target.group->top.empty() ? nullptr : inventory_.find(target.name);
        for (const repo::Image& image : target.group->images) {
            const VdiInfo* present = find_present(image, target);
            const bool is_top = image.snapshot.tag() == target.group->top;
            if (present == nullptr || present->orphaned() != (vdi == nullptr) ||
                (image.snapshot.orphaned() && !is_top))
                continue;
            if (vdi == nullptr) target.kin = present->id();
            if (vdi == nullptr || !is_top) continue;
            pb::Arrival question;
            question.set_copy(vdi->id());
            question.set_follows(present->id());
            question.set_dry_run(true);
            const auto same = session_.ask<VdiInfo>(Method::import_arrive, wire::to_message(question));
            if (!same && same.error().code != Code::exists) return pass_on(same);
            if (same) target.vdi = *vdi;
            target.kin = vdi->id();
        }
        if (vdi == nullptr || target.vdi) return {};
        return fail(Code::exists,
                    "a VDI of that name already exists; rename it, or restore this one with --as");
    }

    /// What it is restored for must not come back through a snapshot that has the same loss.
    Result<bool> adopt(const repo::Image& image, const VdiInfo& snapshot) {
        const auto lost = has_lost_blocks(session_, snapshot);
        if (!lost) return pass_on(lost);
        if (!*lost) present_[image.identity()] = {.image = &image, .snapshot = snapshot};
        return !*lost;
    }

    /// The nearest of its forebears that the cluster has. Null if there is none.
    Result<const Present*> find_base(const repo::Image& image) {
        repo::Identity identity(image.snapshot.parent());
        for (std::size_t steps = 0; identity && steps < kMaxSnapshots; ++steps) {
            const auto relative = plan_.relatives.find(identity);
            if (const auto other = foreign_.find(identity.value); other != foreign_.end() &&
                                                                  relative != plan_.relatives.end() &&
                                                                  !present_.contains(identity)) {
                const VdiInfo& origin = *foreign_.extract(other).mapped();
                if (const auto adopted = origin.size() == relative->second.snapshot.size()
                                             ? adopt(relative->second, origin)
                                             : false;
                    !adopted)
                    return pass_on(adopted);
            }
            if (const auto found = present_.find(identity);
                found != present_.end() && found->second.snapshot.size() <= image.snapshot.size())
                return &found->second;
            identity =
                repo::Identity(relative == plan_.relatives.end() ? 0 : relative->second.snapshot.parent());
        }
        return nullptr;
    }

    [[nodiscard]] pb::Import request_for(const repo::Image& image, const Target& target) const {
        const repo::pb::Snapshot& saved = image.snapshot;
        pb::Import import;
        pb::Restore& snapshot = *import.mutable_snapshot();
        snapshot.set_name(target.name);
        snapshot.set_tag(saved.tag());
        snapshot.set_size(saved.size());
        snapshot.set_unix_seconds(saved.time());
        snapshot.set_identity(saved.identity());
        wish_.storage.or_else(saved.redundancy().copies(), saved.redundancy()).put(snapshot);
        if (!saved.orphaned() || saved.tag() == target.group->top) import.set_kin(target.kin);
        // One that was asked for by its tag is the user's from now on.
        if (std::ranges::count(wish_.points, image.full_name()) > 0) return import;
        pb::Safekeeping& marks = *import.mutable_marks();
        if (saved.has_vdi() && !keeper_.peer.empty()) {
            marks.set_purpose(Hold::BACKUP);
            *marks.add_holds() = keeper_.hold(Hold::SENT);
        } else if (saved.every() != 0) {
            marks.set_purpose(Hold::SCHEDULE);
            marks.set_every(saved.every());
        }
        return import;
    }

    Result<VdiInfo> import_snapshot(const repo::Image& image, const Target& target) {
        const auto index = repository_.read_index(image);
        if (!index) return pass_on(index);
        const auto base = find_base(image);
        if (!base) return pass_on(base);
        auto base_index = *base != nullptr ? repository_.read_index(*(*base)->image) : repo::Index();
        if (!base_index && base_index.error().code != Code::corrupt) return pass_on(base_index);
        pb::Import import = request_for(image, target);
        if (base_index && *base != nullptr) {
            import.set_base((*base)->snapshot.id());
        } else {
            base_index = repo::Index();
            std::uint64_t blocks = 0;
            for (const repo::Index::Entry& region : index->regions) blocks += region.blocks;
            import.mutable_snapshot()->set_stream_bytes(blocks * kBlockBytes);
        }

        Importer importer(session_);
        const auto from = importer.begin(import);
        if (!from) return pass_on(from);
        Progress progress(index->size, target.name + '@' + image.snapshot.tag());
        const repo::DifferenceSink sink{
            .take =
                [&](const repo::Piece& piece) {
                    restored_.bytes_written += piece.data.size();
                    return importer.write(
                        {.offset = piece.offset, .length = piece.length, .data = piece.data});
                },
            .reach =
                [&](std::uint64_t offset) {
                    progress.advance_to(offset);
                    return importer.reach(offset);
                }};
        if (auto read = read_difference(repository_, *index, *base_index, *from, sink); !read)
            return pass_on(read);
        progress.advance_to(index->size);
        return importer.end();
    }

    Result<> restore_snapshot(const repo::Image& image, Target& target) {
        if (const VdiInfo* present = find_present(image, target)) {
            const auto adopted = adopt(image, *present);
            if (!adopted) return pass_on(adopted);
            if (!*adopted)
                return fail(Code::exists,
                            "the snapshot {} exists, and has lost blocks; delete it, or restore with --as",
                            quoted_text(full_name(*present)));
        } else {
            const auto snapshot = import_snapshot(image, target);
            if (!snapshot) return pass_on(snapshot);
            present_[image.identity()] = {.image = &image, .snapshot = *snapshot};
            ++restored_.snapshots;
            if (target.kin == 0 && !image.snapshot.orphaned()) target.kin = snapshot->id();
        }
        const VdiInfo& snapshot = present_.at(image.identity()).snapshot;
        return image.snapshot.is_protected() && !snapshot.is_protected() && !wish_.new_name
                   ? protect(snapshot)
                   : Result<>();
    }

    Result<> change(Method method, const google::protobuf::MessageLite& request) {
        const auto done = session_.ask<VdiInfo>(method, wire::to_message(request));
        return done ? Result<>() : pass_on(done);
    }

    Result<> protect(const VdiInfo& image) {
        pb::Protection protection;
        protection.set_name(by_id(image));
        return change(Method::vdi_protect, protection);
    }

    /// Sets only what the VDI lacks, since it may have been in use since an earlier run.
    Result<> restore_controls(const repo::Image& saved, const VdiInfo& vdi) {
        const auto attributes = read_attributes(session_, vdi);
        if (!attributes) return pass_on(attributes);
        for (const auto& [key, value] : saved.attributes) {
            if (auto set = attributes->contains(key) ? Result<>() : set_attribute(session_, vdi, key, value);
                !set)
                return set;
        }
        // Under another name it is a further VDI, and mostly a trial.
        if (wish_.new_name) return {};
        const repo::pb::Vdi& controls = saved.snapshot.vdi();
        Result<> done;
        if ((controls.iops() != 0 || controls.bandwidth() != 0) && vdi.iops() == 0 && vdi.bandwidth() == 0) {
            pb::LimitOrder limits;
            limits.set_name(by_id(vdi));
            limits.set_iops(controls.iops());
            limits.set_bandwidth(controls.bandwidth());
            done = change(Method::vdi_limit, limits);
        }
        for (const repo::pb::Vdi::Schedule& schedule : controls.schedules()) {
            if (schedule.keep() == 0 ||
                std::ranges::count(vdi.safekeeping().schedules(), schedule.every(), &pb::Schedule::every) > 0)
                continue;
            pb::ScheduleOrder order;
            order.set_name(by_id(vdi));
            order.mutable_schedule()->set_every(schedule.every());
            order.mutable_schedule()->set_keep(schedule.keep());
            if (done) done = change(Method::vdi_schedule, order);
        }
        return done && controls.is_protected() && !vdi.is_protected() ? protect(vdi) : done;
    }

    Result<> restore_vdi(const repo::Image& top, Target& target) {
        const std::optional<repo::Image>& saved = target.group->vdi;
        if (!target.vdi) {
            pb::Arrival arrival;
            arrival.set_snapshot(present_.at(top.identity()).snapshot.id());
            arrival.set_unix_seconds(saved ? saved->snapshot.vdi().time() : top.snapshot.time());
            const auto vdi = session_.ask<VdiInfo>(Method::import_arrive, wire::to_message(arrival));
            if (!vdi) return pass_on(vdi);
            target.vdi = *vdi;
            target.kin = vdi->id();
            std::vector<std::string>& warnings = restored_.troubles.warnings;
            for (const std::string& warning : warn_of_few_zones(vdi->copies(), vdi->zones())) {
                if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
            }
        }
        if (auto done = saved ? restore_controls(*saved, *target.vdi) : Result<>(); !done) return done;
        restored_.vdis.push_back(target.name);
        restored_.points.insert(top.snapshot.tag());
        return {};
    }

    repo::Repository& repository_;
    Session& session_;
    const RestoreWish& wish_;
    const RestorePlan& plan_;
    const Inventory& inventory_;
    Restored& restored_;
    Keeper keeper_;
    std::map<std::string, Target> targets_;
    std::map<repo::Identity, Present> present_;
    /// The snapshots of other VDIs, by identity: a clone may find its origin there.
    std::map<std::uint64_t, const VdiInfo*> foreign_;
};

Result<> try_restore(repo::Repository& repository, const repo::State& state, Session& session,
                     const RestoreWish& wish, Restored& restored) {
    const auto plan = plan_restore(repository, state, wish.points, wish.save);
    if (!plan) return pass_on(plan);
    const auto cluster = ask_cluster(session);
    if (!cluster) return pass_on(cluster);
    if (plan->cluster) {
        const std::string here = describe_copies(cluster->copies(), cluster->storage());
        const std::string there =
            describe_copies(plan->cluster->redundancy().copies(), plan->cluster->redundancy());
        if (here != there)
            restored.troubles.warnings.push_back(fmt::format(
                "the default for -c is {} here, and was {} in the cluster that was saved", here, there));
    }
    const auto inventory = Inventory::take(session);
    if (!inventory) return pass_on(inventory);
    return RestoreAttempt(repository, session, wish, *plan, *inventory, restored).run(cluster->uuid());
}

}  // namespace

Result<Restored> restore_from(repo::Repository& repository, Session& session, const RestoreWish& wish) {
    Restored restored;
    for (int attempt = 1;; ++attempt) {
        restored = {.snapshots = restored.snapshots, .bytes_written = restored.bytes_written};
        const auto state = repository.read_state();
        if (!state) return pass_on(state);
        if (!state->damage.empty())
            restored.troubles.warnings.push_back(state->damage + "; see 'collie backup verify'");
        const auto done = try_restore(repository, *state, session, wish, restored);
        if (done ? !restored.troubles.first : done.error().code != Code::corrupt)
            return done ? Result<Restored>(restored) : pass_on(done);
        // A prune may have moved what was being read.
        const auto later = repository.read_state();
        if (!later || later->era == state->era || attempt == kRestoreAttempts)
            return done ? Result<Restored>(restored) : pass_on(done);
    }
}

}  // namespace sheepfold::collie

#include "safekeeping/restore_plan.h"

#include <ranges>

#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

namespace repo = repository;

class RestorePlanner {
public:
    explicit RestorePlanner(const std::vector<std::string>& points) : wants_all_(points.empty()) {
        for (const std::string& point : points) (point.contains('@') ? snapshots_ : names_).insert(point);
    }

    /// Whether a newer save could change the plan. A snapshot is the same in every save that has it.
    [[nodiscard]] bool wants_newest() const { return wants_all_ || !names_.empty(); }

    [[nodiscard]] std::size_t count() const {
        std::size_t count = 0;
        for (const RestorePlan::Group& group : plan_.groups | std::views::values)
            count += group.images.size();
        return count;
    }

    void note_relatives(const repo::Save& save) {
        for (const repo::Image& image : save.images) {
            if (!image.snapshot.has_vdi() && plan_.relatives.size() < kMaxVdis)
                plan_.relatives.try_emplace(image.identity(), repo::Image{.snapshot = image.snapshot});
        }
    }

    /// It is shown the saves from the newest on.
    void take_from(const repo::Save& save) {
        std::map<std::string, RestorePlan::Group> groups;
        for (const repo::Image& image : save.images) {
            RestorePlan::Group& group = groups[image.snapshot.name()];
            group.images.push_back(image);
            if (!image.snapshot.has_vdi()) continue;
            group.top = image.snapshot.tag();
            group.vdi = image;
        }
        for (auto& [name, group] : groups) {
            for (const repo::Image& image : group.images) {
                if (snapshots_.erase(image.full_name()) > 0)
                    singles_.push_back({.images = {image},
                                        .top = image.snapshot.tag(),
                                        .vdi = image.snapshot.orphaned() ? std::nullopt : group.vdi});
            }
            if (!wants_all_ && !names_.contains(name)) continue;
            // Snapshots alone count only if no older save has their VDI, which may have been unreadable.
            if (group.vdi) names_.erase(name);
            RestorePlan::Group& planned = plan_.groups[name];
            if (planned.images.empty() || (group.vdi && !planned.vdi)) planned = std::move(group);
        }
        if (wants_all_ && save.header.whole() && !save.images.empty()) {
            plan_.cluster = save.header;
            wants_all_ = false;
        }
    }

    Result<RestorePlan> finish() && {
        for (const std::string& name : names_) {
            if (!plan_.groups.contains(name)) snapshots_.insert(name);
        }
        if (!snapshots_.empty())
            return fail(Code::missing, "{} has not been saved; see 'collie backup list -v'",
                        quoted_text(*snapshots_.begin()));
        std::ranges::sort(singles_, std::greater(), [](const RestorePlan::Group& single) {
            return single.images.front().snapshot.id();
        });
        for (const RestorePlan::Group& single : singles_) {
            const repo::Image& image = single.images.front();
            std::vector<repo::Image>& images =
                plan_.groups.try_emplace(image.snapshot.name(), single).first->second.images;
            if (std::ranges::count(images, image.full_name(), &repo::Image::full_name) == 0)
                images.push_back(image);
        }
        for (RestorePlan::Group& group : plan_.groups | std::views::values)
            std::ranges::stable_sort(group.images, {},
                                     [](const repo::Image& image) { return image.snapshot.id(); });
        return std::move(plan_);
    }

private:
    bool wants_all_;
    /// What is yet to be found.
    std::set<std::string> names_;
    std::set<std::string> snapshots_;
    std::vector<RestorePlan::Group> singles_;
    RestorePlan plan_;
};

}  // namespace

Result<RestorePlan> plan_restore(repo::Repository& repository, const repo::State& state,
                                 const std::vector<std::string>& points,
                                 const std::optional<std::string>& save) {
    RestorePlanner planner(points);
    bool has_any = false;
    for (const repo::State::Entry& entry : state.saves | std::views::reverse) {
        const auto found = repository.read_save(entry.file);
        if (!found && found.error().code != Code::corrupt) return pass_on(found);
        if (!found && !save && planner.wants_newest())
            return fail(Code::corrupt,
                        "{}, and may be the newest save of what is wanted; choose another with --save",
                        found.error().message);
        if (!found) continue;
        planner.note_relatives(*found);
        if (save && found->header.tag() != *save) continue;
        planner.take_from(*found);
        has_any = true;
        if (planner.count() > kMaxVdis)
            return fail(Code::full, "a cluster holds at most {} VDIs and snapshots", kMaxVdis);
    }
    if (has_any) return std::move(planner).finish();
    return fail(Code::missing, "the repository has no save{}; see 'collie backup list'",
                save ? " named " + quoted_text(*save) : "");
}

}  // namespace sheepfold::collie

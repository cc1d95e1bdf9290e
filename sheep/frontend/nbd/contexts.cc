#include "frontend/nbd/contexts.h"

#include <algorithm>
#include <set>

#include "frontend/nbd/bounds.h"
#include "sheepfold/wire/nbd.h"

namespace sheepfold::nbd {
namespace {

constexpr std::string_view kBitmapNamespace = "qemu:";
/// The tag of the snapshot follows.
constexpr std::string_view kBitmapPrefix = "qemu:dirty-bitmap:";
constexpr std::uint32_t kDirty = 1;

}  // namespace

Task<Result<std::vector<volume::Extent>>> MetaContext::extents(volume::Volume& volume, std::uint64_t offset,
                                                               std::uint64_t length, std::size_t most) const {
    return since ? volume.changes(since, offset, length, most) : volume.extents(offset, length, most);
}

std::uint32_t MetaContext::flags_of(const volume::Extent& extent) const {
    if (since) return extent.hole ? 0 : kDirty;
    return extent.hole ? allocation::kHole | allocation::kZero : 0;
}

Task<Result<std::vector<MetaContext>>> find_contexts(volume::Volumes& volumes, std::string client,
                                                     std::string_view name,
                                                     const std::vector<std::string_view>& queries,
                                                     bool listing) {
    const std::set<std::string_view> asked(queries.begin(), queries.end());
    const auto lists = [&](std::string_view prefix) {
        return listing && (asked.empty() || asked.contains(prefix));
    };
    std::vector<MetaContext> found;
    if (asked.contains(kAllocationContext) || lists("base:"))
        found.push_back({.name = std::string(kAllocationContext)});

    const bool all_bitmaps = lists(kBitmapNamespace) || lists(kBitmapPrefix);
    const auto is_bitmap = [](std::string_view query) { return query.starts_with(kBitmapPrefix); };
    if (!all_bitmaps && std::ranges::none_of(asked, is_bitmap)) co_return found;
    const auto snapshots = co_await volumes.snapshots(std::string(name), std::move(client));
    // The client learns of a missing export when it asks for that.
    if (!snapshots && snapshots.error().code == Code::missing) co_return found;
    if (!snapshots) co_return pass_on(snapshots);
    for (const volume::Snapshot& snapshot : *snapshots) {
        std::string bitmap = std::string(kBitmapPrefix) + snapshot.tag;
        if (all_bitmaps || asked.contains(bitmap))
            found.push_back({.name = std::move(bitmap), .since = snapshot.id});
    }
    if (!listing && found.size() > kMaxSelectedContexts)
        co_return fail(Code::invalid, "at most {} contexts can be selected at once", kMaxSelectedContexts);
    co_return found;
}

}  // namespace sheepfold::nbd

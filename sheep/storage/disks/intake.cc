#include "storage/disks/intake.h"

#include "sheepfold/async/thread.h"
#include "sheepfold/base/units.h"

namespace sheepfold::disks {

Task<Result<Folder>> examine_in_time(Folders& folders, std::string path) {
    auto folder = co_await finish_by(now() + kFolderPatience, folders.examine(path));
    if (!folder) co_return fail(Code::failed, "{} does not answer", quoted_text(path));
    co_return std::move(*folder);
}

Result<> check_apart(const std::string& path, const std::string& real_path, const std::string& other,
                     const std::string& other_real_path) {
    if (real_path == other_real_path)
        return fail(Code::exists, "{} and {} are the same folder", quoted_text(path), quoted_text(other));
    if (!real_path.starts_with(other_real_path + '/') && !other_real_path.starts_with(real_path + '/'))
        return {};
    return fail(Code::failed, "{} and {} lie one within the other; give each a folder of its own",
                quoted_text(path), quoted_text(other));
}

Task<Result<std::vector<Candidate>>> examine_all(Folders& folders, std::span<const NamedDisk> named,
                                                 NodeId node, const std::string& directory) {
    std::vector<Task<Result<Folder>>> looks;
    for (const NamedDisk& disk : named) looks.push_back(examine_in_time(folders, disk.path));
    auto found = co_await when_all(std::move(looks));

    std::vector<Candidate> candidates;
    for (std::size_t i = 0; i < named.size(); ++i) {
        const std::string& path = named[i].path;
        const Result<Folder>& folder = found[i];
        if (!folder && folder.error().code == Code::invalid)
            co_return fail(Code::failed, "{}", folder.error().message);
        const std::optional<Label> label = folder ? folder->label : std::nullopt;
        if (label && label->node != node) {
            co_return fail(
                Code::failed,
                "{} is a disk of another node, {}. Name the directory of that node, or empty the folder",
                quoted_text(path), to_string(label->node.value));
        }
        if (auto apart = folder ? check_apart(path, folder->real_path, directory, directory) : Result<>();
            !apart)
            co_return pass_on(apart);
        for (const Candidate& other : candidates) {
            if (!folder || !other.folder) continue;
            if (auto apart = check_apart(path, folder->real_path, other.named.path, other.folder->real_path);
                !apart)
                co_return pass_on(apart);
            if (label && other.folder->label && other.folder->label->disk == label->disk) {
                co_return fail(Code::exists, "{} and {} are the same disk, or one is a copy of the other",
                               quoted_text(path), quoted_text(other.named.path));
            }
        }
        candidates.push_back({.named = named[i], .folder = folder});
    }
    co_return candidates;
}

}  // namespace sheepfold::disks

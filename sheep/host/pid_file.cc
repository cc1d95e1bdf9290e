#include "host/pid_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "sheepfold/base/units.h"

namespace sheepfold::host {
namespace {

constexpr std::array kTakenNames{entry::kMarker, entry::kEpochs,    entry::kIndex, entry::kJournal,
                                 entry::kData,   entry::kChecksums, entry::kSpare, entry::kLog};

std::string action_on(const std::filesystem::path& path) {
    return "cannot write the pid file " + quoted_text(path.native());
}

}  // namespace

Result<> check_pid_file(const std::filesystem::path& path, const StoreDirectory& directory) {
    const std::string action = action_on(path);
    const bool in_store = directory.holds(path);
    if (in_store && std::ranges::count(kTakenNames, path.filename().native()) > 0) {
        return fail(Code::invalid, "{}: the store uses that name", action);
    }
    struct stat status{};
    const bool exists = lstat(path.c_str(), &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return fail(Code::invalid, "{}: it is not a regular file", action);
    if (in_store) return {};  // The directory may be yet to come.
    const std::filesystem::path changed = exists ? path : path.parent_path() / ".";
    if (faccessat(AT_FDCWD, changed.c_str(), W_OK, AT_EACCESS) != 0) return fail_errno(errno, action);
    return {};
}

Result<> write_pid_file(const std::filesystem::path& path) {
    const std::string action = action_on(path);
    const std::string text = fmt::format("{}\n", getpid());
    // Unlike the store, it is for all to read, whatever the mask.
    constexpr mode_t kMode = S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH;
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, kMode));
    if (!file || ::write(file.get(), text.data(), text.size()) < 0) return fail_errno(errno, action);
    fchmod(file.get(), kMode);
    return {};
}

}  // namespace sheepfold::host

// A repository in a folder. No symbolic link within it is followed, so nothing there can lead outside.

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "repository/layout.h"
#include "repository/store.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold::repository {
namespace {

constexpr const char* kUnfinishedFolder = "tmp/";
constexpr int kDeepestFolder = 3;
constexpr int kPutAttempts = 5;
constexpr std::size_t kPacedStep = 256 * kKiB;

std::unexpected<Error> folder_error(std::string_view action, const std::string& name, int number = errno) {
    Code code = Code::failed;
    if (number == ENOENT) code = Code::missing;
    if (number == EEXIST) code = Code::exists;
    if (number == ENOSPC || number == EDQUOT) code = Code::full;
    if (action == "read" && (number == EIO || number == ELOOP || number == ENOTDIR)) code = Code::corrupt;
    return fail(code, "cannot {} {} in the repository: {}", action, quoted_text(name),
                std::generic_category().message(number));
}

std::string folder_of(const std::string& name) {
    return name.substr(0, name.rfind('/') + 1);
}

std::string leaf_of(const std::string& name) {
    return name.substr(name.rfind('/') + 1);
}

class FolderStore final : public Store {
public:
    FolderStore(Descriptor root, collie::Pacer& pacer) : root_(std::move(root)), pacer_(pacer) {}

    Result<> put(const std::string& name, std::span<const Buffer> parts, Mode mode) override {
        // A prune may take away the unfinished file, or a folder that is still empty.
        for (int attempt = 1;; ++attempt) {
            auto done = try_put(name, parts, mode);
            if (done || done.error().code != Code::missing) return done;
            if (attempt == kPutAttempts) return fail(Code::failed, "{}", done.error().message);
        }
    }

    Result<std::string> get(const std::string& name, std::size_t most) override {
        std::uint64_t size = 0;
        const auto file = open_file(name, size);
        if (!file) return pass_on(file);
        if (size > most) return fail(Code::corrupt, "{} is larger than such a file can be", name);
        return read(*file, name, 0, size);
    }

    Result<std::string> get_part(const std::string& name, std::uint64_t offset, std::size_t length) override {
        std::uint64_t size = 0;
        const auto file = open_file(name, size);
        return file ? read(*file, name, offset, length) : pass_on(file);
    }

    Result<> list(const std::string& folder, const Visitor& visit) override {
        auto opened = open_within(folder, "list");
        if (!opened) return opened.error().code == Code::missing ? Result<>() : pass_on(opened);
        const std::unique_ptr<DIR, int (*)(DIR*)> entries(::fdopendir(::dup(opened->get())), ::closedir);
        if (!entries) return folder_error("list", folder);
        while (true) {
            errno = 0;
            const dirent* entry =
                ::readdir(entries.get());  // NOLINT(concurrency-mt-unsafe): the stream is ours.
            if (entry == nullptr)
                return errno == 0 || errno == ENOENT ? Result<>() : folder_error("list", folder);
            const std::string name = folder + entry->d_name;
            if (entry->d_name[0] == '.' || name == "lost+found" || name + '/' == kUnfinishedFolder) continue;
            struct stat status{};
            if (::fstatat(opened->get(), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
                if (errno == ENOENT) continue;
                return folder_error("list", name);
            }
            const bool descends = S_ISDIR(status.st_mode) && std::ranges::count(folder, '/') < kDeepestFolder;
            if (auto seen = descends ? list(name + '/', visit) : visit(name, status.st_size); !seen)
                return seen;
        }
    }

    Result<> remove(const std::string& name) override {
        if (auto removed = unlink(name, 0); !removed) return removed;
        // The folders of snapshots and of eras go with their last file.
        for (std::string folder = folder_of(name); std::ranges::count(folder, '/') > 1;
             folder = folder_of(folder)) {
            folder.pop_back();
            if (!unlink(folder, AT_REMOVEDIR)) break;
        }
        return {};
    }

    Result<> remove_unfinished() override {
        return list(kUnfinishedFolder, [this](const std::string& name, std::uint64_t /*bytes*/) {
            return number_in(name, kUnfinishedFolder) ? unlink(name, 0) : Result<>();
        });
    }

private:
    Result<Descriptor> open_within(const std::string& folder, std::string_view action,
                                   bool create = false) const {
        constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
        Descriptor at(::openat(root_.get(), ".", kFlags));
        for (std::size_t start = 0; at && start < folder.size(); start = folder.find('/', start) + 1) {
            const std::string step = folder.substr(start, folder.find('/', start) - start);
            Descriptor next(::openat(at.get(), step.c_str(), kFlags));
            if (!next && errno == ENOENT && create) {
                if ((::mkdirat(at.get(), step.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
                    ::fsync(at.get()) != 0)
                    return folder_error(action, folder);
                next = Descriptor(::openat(at.get(), step.c_str(), kFlags));
            }
            if (!next) return folder_error(action, folder);
            at = std::move(next);
        }
        if (!at) return folder_error(action, folder);
        return at;
    }

    Result<Descriptor> open_file(const std::string& name, std::uint64_t& size) const {
        auto folder = open_within(folder_of(name), "read");
        if (!folder) return folder;
        // A pipe in a file's place must not keep us waiting.
        Descriptor file(
            ::openat(folder->get(), leaf_of(name).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
        struct stat status{};
        if (!file || ::fstat(file.get(), &status) != 0) return folder_error("read", name);
        if (!S_ISREG(status.st_mode)) return fail(Code::corrupt, "{} is no regular file", name);
        size = status.st_size;
        return file;
    }

    Result<std::string> read(const Descriptor& file, const std::string& name, std::uint64_t offset,
                             std::size_t length) {
        pacer_.take(length);
        std::string bytes(length, '\0');
        for (std::size_t done = 0; done < length;) {
            const ssize_t count =
                ::pread(file.get(), &bytes[done], length - done, static_cast<off_t>(offset + done));
            if (count < 0) return folder_error("read", name);
            if (count == 0) return fail(Code::corrupt, "{} is cut short", name);
            done += count;
        }
        return bytes;
    }

    Result<> unlink(const std::string& name, int flags) const {
        const auto folder = open_within(folder_of(name), "remove");
        if (!folder) return folder.error().code == Code::missing ? Result<>() : pass_on(folder);
        if (::unlinkat(folder->get(), leaf_of(name).c_str(), flags) == 0 || errno == ENOENT) return {};
        return folder_error("remove", name);
    }

    Result<> fill(const Descriptor& file, const std::string& name, std::span<const Buffer> parts, Mode mode) {
        const std::size_t step = pacer_.is_limited() ? kPacedStep : SIZE_MAX;
        for (const Buffer& part : parts) {
            for (Bytes rest = part.bytes(); !rest.empty();) {
                const ssize_t count = ::write(file.get(), rest.data(), std::min(step, rest.size()));
                if (count < 0) return folder_error("write", name);
                if (mode != Mode::fleeting) pacer_.take(count);
                rest = rest.subspan(count);
            }
        }
        if (mode == Mode::fleeting) return {};
        if (::fdatasync(file.get()) != 0) return folder_error("write", name);
        // Nobody reads it soon.
        ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
        return {};
    }

    Result<> give_name(const Descriptor& from, const std::string& unfinished, const std::string& name,
                       Mode mode) {
        const auto to = open_within(folder_of(name), "write", true);
        if (!to) return pass_on(to);
        const std::string leaf = leaf_of(name);
        // A commit may name files whose writer was killed before it had synced their folder.
        if (mode == Mode::exclusive && ::syncfs(root_.get()) != 0) return folder_error("write", name);
        int failed = ::renameat2(from.get(), unfinished.c_str(), to->get(), leaf.c_str(),
                                 mode == Mode::exclusive ? RENAME_NOREPLACE : 0);
        // NFS knows no such flag, and has links instead.
        if (failed != 0 && errno == EINVAL)
            failed = ::linkat(from.get(), unfinished.c_str(), to->get(), leaf.c_str(), 0);
        if (failed != 0 || (mode != Mode::fleeting && ::fsync(to->get()) != 0))
            return folder_error("write", name);
        return {};
    }

    Result<> try_put(const std::string& name, std::span<const Buffer> parts, Mode mode) {
        const auto folder = open_within(kUnfinishedFolder, "write", true);
        if (!folder) return pass_on(folder);
        const std::string unfinished = numbered("", draw_number());
        const Descriptor file(::openat(folder->get(), unfinished.c_str(),
                                       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
        if (!file) return folder_error("write", name);
        auto done = fill(file, name, parts, mode);
        if (done) done = give_name(*folder, unfinished, name, mode);
        ::unlinkat(folder->get(), unfinished.c_str(), 0);
        return done;
    }

    Descriptor root_;
    collie::Pacer& pacer_;
};

}  // namespace

Result<std::unique_ptr<Store>> open_folder(const std::string& path, bool create, collie::Pacer& pacer) {
    std::error_code error;
    if (create) std::filesystem::create_directories(path, error);
    Descriptor root(error ? -1 : ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (root) return std::make_unique<FolderStore>(std::move(root), pacer);
    if (!error) error.assign(errno, std::generic_category());
    Code code = Code::failed;
    if (error == std::errc::no_such_file_or_directory) code = Code::missing;
    if (error == std::errc::no_space_on_device) code = Code::full;
    return fail(code, "cannot open the repository {}: {}", quoted_text(path), error.message());
}

}  // namespace sheepfold::repository

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sheepfold/base/error.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold::group {

/// Where the sheep of a local group meet. Each has a file there, which it locks before the file appears.
///
/// The locks are POSIX record locks, which the kernel releases as soon as their process ends, whatever its
/// children or its io_uring still hold. It also releases one when the process closes *any* descriptor of the
/// file, so a sheep must never open its own file again.
class LocalDirectory {
public:
    enum class Access : std::uint8_t {
        as_found,    ///< The user chose the path, and with it who may join.
        owner_only,  ///< Anybody could have made the path first.
    };

    /// Creates the directory if need be.
    static Result<LocalDirectory> open(const std::string& path, Access access);
    static std::string file_name(StartId start);

    /// Makes the file appear whole and locked. It stays locked while the result is open.
    [[nodiscard]] Result<Descriptor> publish(const std::string& name, std::string_view contents) const;
    /// The names of sheep's files. Clears away what a sheep that died while publishing has left.
    [[nodiscard]] Result<std::vector<std::string>> list() const;
    [[nodiscard]] bool leads_to(const std::string& name, const Descriptor& file) const;
    /// Fails with `missing` if there is no such regular file.
    [[nodiscard]] Result<Descriptor> open_file(const std::string& name) const;
    void remove(const std::string& name) const;

private:
    LocalDirectory(std::string path, Descriptor directory)
        : path_(std::move(path)), directory_(std::move(directory)) {}

    void remove_if_abandoned(const std::string& draft) const;

    std::string path_;
    Descriptor directory_;
};

enum class FileState : std::uint8_t {
    held,
    released,  ///< Its sheep has left or died.
    retired,   ///< Its sheep has moved on to another file.
};

FileState state_of(const Descriptor& file);
/// Closes our own file in a way that peers who have it open cannot take for our death.
void retire(Descriptor file);
std::string contents_of(const Descriptor& file);

}  // namespace sheepfold::group

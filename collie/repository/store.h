#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "sheepfold/base/buffer.h"
#include "sheepfold/base/error.h"
#include "sheepfold/base/time.h"
#include "transfer/pacer.h"

namespace sheepfold::repository {

/// Where a repository's files lie. Any thread may call it. A file appears whole or not at all, and a read or
/// a listing sees every change that has returned.
class Store {
public:
    enum class Mode : std::uint8_t {
        replace,
        /// Code::exists if there is such a file.
        exclusive,
        /// Small, and of no use after a crash: it waits neither for the disk nor for the limit on bandwidth.
        fleeting,
    };
    using Visitor = std::function<Result<>(const std::string& name, std::uint64_t bytes)>;

    virtual ~Store() = default;

    /// Code::full if there is no room.
    virtual Result<> put(const std::string& name, std::span<const Buffer> parts, Mode mode) = 0;
    /// Code::missing if there is none, and Code::corrupt if it has more than `most` bytes.
    virtual Result<std::string> get(const std::string& name, std::size_t most) = 0;
    /// Code::corrupt if the file ends before.
    virtual Result<std::string> get_part(const std::string& name, std::uint64_t offset,
                                         std::size_t length) = 0;
    /// All files beneath `folder`, which is empty or ends with a slash, in no order.
    virtual Result<> list(const std::string& folder, const Visitor& visit) = 0;
    /// One that is not there counts as removed.
    virtual Result<> remove(const std::string& name) = 0;
    /// What is left of files that were being put. A put that is under way begins again.
    virtual Result<> remove_unfinished() = 0;
};

/// Code::missing if there is no such folder, unless it is to be made.
Result<std::unique_ptr<Store>> open_folder(const std::string& path, bool create, collie::Pacer& pacer);
/// For BUCKET or BUCKET/PREFIX, with the AWS_* variables of the environment.
Result<std::unique_ptr<Store>> open_bucket(std::string_view path, Duration timeout, collie::Pacer& pacer);

}  // namespace sheepfold::repository

#include "control/group/drivers.h"

#include <filesystem>

#include "control/group/corosync.h"
#include "control/group/local.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"

namespace sheepfold::group {
namespace {

/// A driver's task shares the driver, since the kernel may still be polling for it when its owner lets go.
class DriverHandle final : public Group {
public:
    explicit DriverHandle(std::shared_ptr<Group> driver) : driver_(std::move(driver)) {}
    ~DriverHandle() override { driver_->leave(); }

    Task<Result<>> join(Announcement self, Observer observer) override {
        return driver_->join(self, std::move(observer));
    }
    void leave() override { driver_->leave(); }
    void use_keys(const Key& own, const std::optional<Key>& other) override { driver_->use_keys(own, other); }

private:
    std::shared_ptr<Group> driver_;
};

Result<Choice> local_choice(std::string_view directory) {
    if (directory.empty()) return Choice{};
    if (directory.starts_with('~')) {
        return fail(Code::invalid, "the shell has not expanded the '~' in {}; write $HOME instead",
                    quoted_text(directory));
    }
    std::error_code error;
    std::string path = std::filesystem::absolute(directory, error);
    if (error) return fail_errno(error.value(), "cannot find the current directory");
    while (path.size() > 1 && path.ends_with('/')) path.pop_back();
    return Choice{.driver = Choice::Driver::local, .name = std::move(path)};
}

Result<Choice> corosync_choice(std::string_view group) {
    if (group.size() > kMaxGroupNameBytes) {
        return fail(Code::invalid,
                    "the name of a Corosync group can have at most {} bytes, and this one has {}",
                    kMaxGroupNameBytes, group.size());
    }
    return Choice{.driver = Choice::Driver::corosync, .name = std::string(group)};
}

}  // namespace

Result<Choice> parse_choice(std::string_view text) {
    const std::size_t colon = text.find(':');
    const std::string driver = keyword(text.substr(0, colon));
    const bool is_local = driver == "local";
    if (!is_local && driver != "corosync") {
        return fail(Code::invalid, "{} is not a cluster driver; use local[:PATH] or corosync[:GROUP]",
                    quoted_text(text));
    }
    const std::string_view name = colon == std::string_view::npos ? "" : trimmed(text.substr(colon + 1));
    // Most likely an unset shell variable, which must not lead into the default group.
    if (colon != std::string_view::npos && name.empty()) {
        return fail(Code::invalid, "{} lacks a {} after the colon; leave the colon out for the default",
                    quoted_text(text), is_local ? "directory" : "group name");
    }
    return is_local ? local_choice(name) : corosync_choice(name);
}

std::unique_ptr<Group> make_group(EventLoop& loop, const Choice& choice, const std::optional<Key>& key) {
    return std::make_unique<DriverHandle>(choice.driver == Choice::Driver::local
                                              ? make_local_group(loop, choice.name, key)
                                              : make_corosync_group(loop, choice.name, key));
}

}  // namespace sheepfold::group

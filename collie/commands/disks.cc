#include "commands/disks.h"

#include <unistd.h>

#include "admin.pb.h"
#include "commands/waiting.h"
#include "output/console.h"
#include "output/table.h"
#include "session.h"
#include "sheepfold/base/path.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/storage.h"
#include "sheepfold/health/findings.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kAllNodes{Kind::flag, "--all", "Show the disks of every member"};
constexpr Parameter kDiskPath{Kind::required, "PATH", "The disk's folder, on the host of the sheep"};
constexpr Parameter kDiskName{Kind::required, "PATH",
                              "The disk's folder or its UUID, as in 'collie node md info'"};
constexpr Parameter kDiskSize{Kind::option, "-s,--size", "Most that it may take (default: its file system)",
                              "SIZE", true};
constexpr Parameter kDiskClass{Kind::option, "--class",
                               "Its class, such as ssd (default: the one that it has had)", "CLASS"};
constexpr Parameter kSure{Kind::flag, "-f,--force", "Do not ask"};

Result<pb::Usage> ask_for_disks(Session& session, bool all) {
    if (all) return session.ask<pb::Usage>(Method::node_usage);
    const auto own = session.ask<pb::NodeUsage>(Method::node_stat);
    if (!own) return pass_on(own);
    pb::Usage usage;
    *usage.add_nodes() = *own;
    return usage;
}

Result<Report> disk_info(Session& session, const Arguments& arguments) {
    const auto usage = ask_for_disks(session, arguments.has(kAllNodes));
    if (!usage) return pass_on(usage);
    Report report;
    Table table(arguments.has(kRaw), {{"Address"},
                                      {"Size", kRight},
                                      {"Used", kRight},
                                      {"Room", kRight},
                                      {"State"},
                                      {"Class"},
                                      {"UUID"},
                                      {"Path"}});
    Json disks = Json::array();
    for (const pb::NodeUsage& node : usage->nodes()) {
        if (!node.error().empty()) {
            report.warnings.push_back(fmt::format("{} is left out: {}", node.address(), node.error()));
        } else if (node.disks().empty() && node.size() > 0) {
            report.warnings.push_back(
                fmt::format("{} has an older version, whose only disk is its directory", node.address()));
        }
        for (const pb::Disk& disk : node.disks()) {
            const std::string state(health::word_for(disk.state()));
            table.add({node.address(), table.size_cell(disk.size()), table.size_cell(disk.used()),
                       table.size_cell(disk.room()), state, disk.disk_class(), disk.uuid(), disk.path()});
            disks.append(Json()
                             .set("node", node.address())
                             .set("path", disk.path())
                             .set("uuid", disk.uuid())
                             .set("size", disk.size())
                             .set("used", disk.used())
                             .set("room", disk.room())
                             .set("state", state)
                             .set("class", disk.disk_class())
                             .set("trouble", disk.trouble())
                             .set("scrub_age", disk.scrub_age())
                             .set("scrubbed", disk.scrubbed()));
            if (!disk.trouble().empty())
                report.warnings.push_back(fmt::format("{} of {} is {}: {}", quoted_text(disk.path()),
                                                      node.address(), state, disk.trouble()));
        }
    }
    report.text = table.text();
    report.json = Json().set("disks", disks);
    return report;
}

Result<pb::DiskRef> named_disk(const std::string& typed, bool may_be_uuid) {
    if (typed.empty()) return fail(Code::invalid, "PATH is empty");
    pb::DiskRef disk;
    std::error_code error;
    disk.set_name(may_be_uuid && is_uuid(keyword(typed))
                      ? keyword(typed)
                      : normal_path(std::filesystem::absolute(typed, error)));
    if (error) return fail_errno(error.value(), "cannot locate " + quoted_text(typed));
    return disk;
}

Result<Report> plug(Session& session, const Arguments& arguments) {
    auto disk = named_disk(arguments.text(kDiskPath), false);
    if (!disk) return pass_on(disk);
    const auto size = arguments.size(kDiskSize, kMinStoreBytes, kMaxStoreBytes);
    if (!size) return pass_on(size);
    disk->set_size(*size);
    if (arguments.has(kDiskClass)) {
        const auto disk_class = parse_disk_class(arguments.text(kDiskClass));
        if (!disk_class) return fail(Code::invalid, "--class: {}", disk_class.error().message);
        disk->set_disk_class(*disk_class);
    }
    if (const auto done = session.ask<pb::Nothing>(Method::disk_plug, wire::to_message(*disk)); !done)
        return pass_on(done);
    return Report{.json = Json().set("plugged", disk->name())};
}

/// Fails with a transient error while the disk still matters.
Result<Report> check_unplugged(Session& session, const pb::Disk& wanted) {
    const auto node = session.ask<pb::NodeUsage>(Method::node_stat);
    if (!node) return pass_on(node);
    const std::string name = quoted_text(wanted.path());
    const auto disk = std::ranges::find(node->disks(), wanted.uuid(), &pb::Disk::uuid);
    if (disk == node->disks().end())
        return Report{.text = fmt::format("{} holds no data now, and may be removed\n", name),
                      .json = Json().set("unplugged", wanted.path())};
    if (disk->state() == pb::Disk::OK) return fail(Code::failed, "{} has been plugged in again", name);
    if (disk->state() == pb::Disk::FAILED || disk->state() == pb::Disk::MISSING)
        return fail(Code::failed, "{} was not empty yet, and is {}: {}", name,
                    health::word_for(disk->state()), disk->trouble());
    if (node->out_of_space())
        return fail(Code::full,
                    "the other disks are too full. The unplug goes on once there is room; 'collie node md "
                    "plug' ends it");
    return fail(Code::retry, "{} still holds {}; see 'collie cluster health'", name,
                format_size(disk->used()));
}

Result<Report> unplug(Session& session, const Arguments& arguments) {
    const auto named = named_disk(arguments.text(kDiskName), true);
    if (!named) return pass_on(named);
    const auto disk = session.ask<pb::Disk>(Method::disk_unplug, wire::to_message(*named));
    if (!disk) return pass_on(disk);
    // Moving a real disk takes hours.
    auto report = poll_until(arguments.has(kTimeout) ? session.deadline() : wire::Deadline::max(),
                             [&] { return check_unplugged(session, *disk); });
    if (report && arguments.has(kRaw)) report->text.clear();
    return report;
}

Result<Report> give_up_disk(Session& session, const Arguments& arguments) {
    const auto disk = named_disk(arguments.text(kDiskName), true);
    if (!disk) return pass_on(disk);
    if (!arguments.has(kSure) && isatty(STDIN_FILENO) != 0) {
        const auto agreed = confirm(fmt::format(
            "Whatever only {} holds will be lost, even if it comes back. Go on?", quoted_text(disk->name())));
        if (!agreed) return pass_on(agreed);
    }
    if (const auto done = session.ask<pb::Nothing>(Method::disk_lost, wire::to_message(*disk)); !done)
        return pass_on(done);
    return Report{.json = Json().set("lost", disk->name())};
}

}  // namespace

Command disks_command() {
    return {
        .name = "md",
        .help = "Inspect, add and remove the disks of the node asked",
        .commands = {
            {"info", "Show the disks, with their use and state", {&kAllNodes}, disk_info},
            {"plug", "Add a disk, or take one back", {&kDiskPath, &kDiskSize, &kDiskClass}, plug},
            {"unplug", "Move all data off a disk, and wait until it is safe elsewhere", {&kDiskName}, unplug},
            {"lost",
             "Declare that a missing or failed disk will not return",
             {&kDiskName, &kSure},
             give_up_disk},
        }};
}

}  // namespace sheepfold::collie

#include "commands/mapping.h"

#include <unistd.h>

#include <filesystem>

#include "commands/vdi.h"
#include "commands/waiting.h"
#include "mapping/process.h"
#include "output/console.h"
#include "output/table.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/units.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

using mapping::Mapping;

constexpr Parameter kNbdEndpoint{Parameter::Kind::option, "--nbd",
                                 "The sheep's unix:PATH or [ADDRESS:]PORT (default: look for it)", "WHERE"};
constexpr Parameter kForeground{Parameter::Kind::flag, "--foreground",
                                "Wait for the cluster, stay as the mapper, and unmap at SIGTERM"};
constexpr Parameter kMappedName{Parameter::Kind::required, "NAME",
                                "The name that it was mapped under, @ID, or its device"};
constexpr Parameter kEvenInUse{Parameter::Kind::flag, "-f,--force",
                               "Even if it is in use; its users get errors"};

Result<> check_is_root() {
    if (::geteuid() == 0) return {};
    return fail(Code::denied, "only root can work with this host's block devices; try sudo");
}

Json mapping_json(const Mapping& mapped) {
    return Json()
        .set("name", mapped.name)
        .set("tag", mapped.tag)
        .set("id", mapped.target.vdi)
        .set("device", mapped.device.path())
        .set("link", mapped.link())
        .set("size", mapped.device.size())
        .set("read_only", mapped.device.is_read_only())
        .set("nbd", mapping::endpoint_text(mapped.target.endpoint))
        .set("cluster", mapped.target.cluster)
        .set("mapper", std::int64_t{mapping::mapper_of(mapped)});
}

/// Completes the wish, and yields the VDI's size. The session is its own, so that no mapper inherits it.
Result<std::uint64_t> look_up_vdi(const Arguments& arguments, mapping::Wish& wish) {
    auto session = Session::create(arguments);
    if (!session) return pass_on(session);
    const auto vdi = open_vdi(*session, named_vdi(arguments));
    if (!vdi) return pass_on(vdi);
    const auto cluster = session->ask<admin::pb::ClusterInfo>(wire::Method::cluster_info);
    if (!cluster) return pass_on(cluster);
    wish.cluster = cluster->uuid();
    wish.vdi = vdi->id();
    wish.name = vdi->name();
    wish.tag = vdi->tag();
    return vdi->size();
}

struct MappedVdi {
    mapping::Attachment attachment;
    /// What the device is to have.
    std::uint64_t size = 0;

    [[nodiscard]] Report report() const {
        return {.text = attachment.mapping.device.path() + '\n',
                .json = mapping_json(attachment.mapping),
                .warnings = attachment.warnings};
    }
};

Result<MappedVdi> attach_vdi(Session& session, const Arguments& arguments, mapping::Driver& driver,
                             mapping::Wish wish) {
    const auto size = look_up_vdi(arguments, wish);
    if (!size) return pass_on(size);
    auto attachment = mapping::attach(driver, wish, session.deadline());
    if (!attachment) return pass_on(attachment);
    const std::uint64_t rest = *size % mapping::kDeviceSectorBytes;
    if (rest != 0) {
        attachment->warnings.push_back(fmt::format(
            "the device has whole sectors, and lacks the VDI's last {}", counted(rest, "byte", "bytes")));
    }
    return MappedVdi{.attachment = std::move(*attachment), .size = *size - rest};
}

Result<Report> map_in_background(Session& session, const Arguments& arguments, mapping::Driver& driver,
                                 const mapping::Wish& wish) {
    auto vdi = attach_vdi(session, arguments, driver, wish);
    if (!vdi) return pass_on(vdi);
    if (vdi->attachment.seat) {
        if (const auto started = start_background_mapper(driver, vdi->attachment); !started)
            return pass_on(started);
    }
    // A script that has resized the VDI goes on to grow the file system.
    const mapping::Device device = vdi->attachment.mapping.device;
    return poll_until(session.deadline(), [&]() -> Result<Report> {
        if (device.size() >= vdi->size) return vdi->report();
        return fail(Code::retry, "{} has yet to grow to {}", device.path(), format_size(vdi->size));
    });
}

Result<Report> map_in_foreground(Session& session, const Arguments& arguments, mapping::Driver& driver,
                                 const mapping::Wish& wish) {
    std::optional<MappedVdi> vdi;
    std::string awaited;
    const auto attached = poll_until(wire::Deadline::max(), [&]() -> Result<Report> {
        auto attempt = attach_vdi(session, arguments, driver, wish);
        if (attempt) {
            vdi = std::move(*attempt);
            return Report();
        }
        const Error& error = attempt.error();
        if (is_transient(error.code) && std::exchange(awaited, error.message) != error.message)
            complain("waiting: " + awaited);
        return pass_on(attempt);
    });
    if (!attached) return pass_on(attached);

    const auto ended = run_foreground_mapper(driver, vdi->attachment, [&] {
        Report report = vdi->report();
        if (arguments.has(kJson))
            report.text = report.json->set("warnings", Json::array_of(report.warnings)).text();
        (void)write_output(as_bytes(report.text));
        for (const std::string& warning : report.warnings) complain("warning: " + warning);
    });
    Report last{.json = std::nullopt};
    if (!ended) last.failure = Error{ended.error().code, ended.error().message + "; it stays mapped"};
    return last;
}

Result<Report> map_vdi(Session& session, const Arguments& arguments) {
    mapping::Wish wish{.sheep = session.address()};
    if (arguments.has(kNbdEndpoint)) {
        const auto endpoint = mapping::parse_endpoint(arguments.text(kNbdEndpoint), wish.sheep);
        if (!endpoint) return fail(Code::invalid, "--nbd: {}", endpoint.error().message);
        wish.endpoint = *endpoint;
    }
    if (const auto allowed = check_is_root(); !allowed) return pass_on(allowed);
    auto driver = mapping::Driver::open();
    if (!driver) return pass_on(driver);
    return (arguments.has(kForeground) ? map_in_foreground : map_in_background)(session, arguments, *driver,
                                                                                wish);
}

/// Asks no sheep, since a device must be removable when its cluster is gone.
Result<Mapping> find_mapping(const std::string& typed) {
    std::error_code error;
    const std::string device = typed.starts_with('/') ? std::filesystem::canonical(typed, error) : "";
    std::vector<Mapping> found = mapping::list_mappings();
    // A VDI may be called /dev/nbd0, and then the device wins.
    if (const auto at =
            std::ranges::find(found, device, [](const Mapping& one) { return one.device.path(); });
        at != found.end())
        return *at;
    std::erase_if(found, [&](const Mapping& one) {
        return one.full_name() != typed && fmt::format("@{}", one.target.vdi) != typed;
    });
    if (found.empty())
        return fail(Code::missing, "{} is not mapped on this host; see 'collie vdi showmapped'",
                    quoted_text(typed));
    if (found.size() == 1) return found.front();
    return fail(Code::failed, "both {} and {} were mapped as {}; name the device", found[0].device.path(),
                found[1].device.path(), quoted_text(typed));
}

Result<Report> unmap_vdi(Session& /*session*/, const Arguments& arguments) {
    if (const auto allowed = check_is_root(); !allowed) return pass_on(allowed);
    const std::string name = arguments.text(kMappedName);
    const auto mapped =
        find_mapping(arguments.has(kTag) && !name.empty() ? name + '@' + arguments.text(kTag) : name);
    if (!mapped) return pass_on(mapped);
    auto driver = mapping::Driver::open();
    if (!driver) return pass_on(driver);
    Report report{.json = mapping_json(*mapped)};
    const auto detached = detach(*driver, *mapped, arguments.has(kEvenInUse));
    if (detached) return report;
    if (detached.error().code != Code::denied) return pass_on(detached);
    return fail(Code::denied, "{}; end that first, or cut it off with -f", detached.error().message);
}

Result<Report> show_mapped(Session& /*session*/, const Arguments& arguments) {
    if (const auto allowed = check_is_root(); !allowed) return pass_on(allowed);
    Table table(
        arguments.has(kRaw),
        {{"Name"}, {"Tag"}, {"Id", kRight}, {"Device"}, {"Size", kRight}, {"Mapper", kRight}, {"NBD"}});
    Json mappings = Json::array();
    Report report;
    for (const Mapping& mapped : mapping::list_mappings()) {
        const pid_t mapper = mapping::mapper_of(mapped);
        table.add({mapped.name, mapped.tag, std::to_string(mapped.target.vdi), mapped.device.path(),
                   table.size_cell(mapped.device.size()), mapper == 0 ? "" : std::to_string(mapper),
                   mapping::endpoint_text(mapped.target.endpoint)});
        mappings.append(mapping_json(mapped));
        if (mapper != 0) continue;
        report.warnings.push_back(
            fmt::format("{} has no mapper, so it would neither reconnect nor grow; run 'collie vdi map @{}'",
                        mapped.device.path(), mapped.target.vdi));
    }
    report.text = table.text();
    report.json = Json().set("mappings", mappings);
    return report;
}

}  // namespace

Command map_command() {
    return {"map",
            "Make a VDI a block device of this host, and print its path",
            {&kVdiName, &kTag, &kNbdEndpoint, &kForeground},
            map_vdi};
}

Command unmap_command() {
    return {"unmap", "Remove a VDI's block device", {&kMappedName, &kTag, &kEvenInUse}, unmap_vdi};
}

Command showmapped_command() {
    return {"showmapped", "Show the VDIs that are block devices of this host", {}, show_mapped};
}

}  // namespace sheepfold::collie

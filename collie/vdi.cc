#include "admin.pb.h"
#include "check.h"
#include "command.h"
#include "console.h"
#include "salvage.h"
#include "session.h"
#include "sheepfold/base/units.h"
#include "table.h"
#include "transfer.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr auto kRight = Table::Align::right;

constexpr Parameter kName{Kind::required, "NAME", "The VDI's name"};
constexpr Parameter kAnyName{Kind::optional, "NAME", "The VDI to show (default: all)"};
constexpr Parameter kSize{Kind::required, "SIZE", "Bytes, or with a unit: 512M, 10G, 1.5T"};
constexpr Parameter kCopies{Kind::option, "-c,--copies", "Copies of each object (default: the cluster's)",
                            "COPIES"};
constexpr Parameter kOffset{Kind::optional, "OFFSET", "Where to begin, written like a size (default 0)"};
constexpr Parameter kSalvage{Kind::flag, "--salvage", "Go on past blocks without a good copy, giving zeros"};
constexpr Parameter kLength{Kind::optional, "LEN", "How many bytes (default: all)"};

Json vdi_json(const pb::VdiInfo& vdi) {
    return Json()
        .set("name", vdi.name())
        .set("id", vdi.id())
        .set("size", vdi.size())
        .set("copies", vdi.copies())
        .set("time", vdi.unix_seconds())
        .set("owner", vdi.owner());
}

Result<Report> create(Session& session, const Arguments& arguments) {
    const auto size = arguments.size(kSize, 1, kMaxVdiBytes);
    if (!size) return pass_on(size);
    const auto copies = arguments.number(kCopies, 1, kMaxCopies);
    if (!copies) return pass_on(copies);

    pb::CreateVdi request;
    request.set_name(arguments.text(kName));
    request.set_size(*size);
    request.set_copies(static_cast<std::uint32_t>(*copies));
    const auto vdi = session.ask<pb::VdiInfo>(Method::vdi_create, wire::to_message(request));
    if (!vdi) return pass_on(vdi);
    return Report{.json = vdi_json(*vdi)};
}

Result<Report> list(Session& session, const Arguments& arguments) {
    pb::VdiName request;
    if (arguments.has(kAnyName)) request.set_name(arguments.text(kAnyName));
    const auto found = session.ask<pb::VdiList>(Method::vdi_list, wire::to_message(request));
    if (!found) return pass_on(found);

    Table table(
        arguments.has(kRaw),
        {{"Name"}, {"Id", kRight}, {"Size", kRight}, {"Copies", kRight}, {"Creation time"}, {"Owner"}});
    Json vdis = Json::array();
    for (const pb::VdiInfo& vdi : found->vdis()) {
        table.add({vdi.name(), std::to_string(vdi.id()), table.size_cell(vdi.size()),
                   std::to_string(vdi.copies()), table.time_cell(vdi.unix_seconds()), vdi.owner()});
        vdis.append(vdi_json(vdi));
    }
    return Report{.text = table.text(), .json = Json().set("vdis", vdis)};
}

Result<Report> remove(Session& session, const Arguments& arguments) {
    pb::VdiName request;
    request.set_name(arguments.text(kName));
    const auto done = session.call(Method::vdi_delete, wire::to_message(request), session.deadline());
    if (!done) return pass_on(done);
    return Report{.json = Json().set("deleted", request.name())};
}

/// A part of the session's open VDI.
struct Extent {
    std::string name;
    std::uint64_t vdi_size;
    std::uint64_t offset;
    std::uint64_t length;

    [[nodiscard]] std::unexpected<Error> overrun(std::string_view what) const {
        return fail(Code::failed, "{} is past the end of {}, which has {} bytes", what, quoted_text(name),
                    vdi_size);
    }
};

/// Without LEN, the extent reaches to the end of the VDI.
Result<Extent> open_extent(Session& session, const Arguments& arguments) {
    const auto offset = arguments.size(kOffset, 0, kMaxVdiBytes);
    if (!offset) return pass_on(offset);
    const auto length = arguments.size(kLength, 0, kMaxVdiBytes);
    if (!length) return pass_on(length);

    pb::OpenVdi request;
    request.set_name(arguments.text(kName));
    const auto vdi = session.ask<pb::VdiInfo>(Method::vdi_open, wire::to_message(request));
    if (!vdi) return pass_on(vdi);

    Extent extent{.name = vdi->name(), .vdi_size = vdi->size(), .offset = *offset, .length = *length};
    if (*offset > vdi->size()) return extent.overrun(fmt::format("offset {}", *offset));
    if (*length > vdi->size() - *offset)
        return extent.overrun(fmt::format("offset {} + length {}", *offset, *length));
    if (!arguments.has(kLength)) extent.length = vdi->size() - *offset;
    return extent;
}

Result<Report> read(Session& session, const Arguments& arguments) {
    const auto extent = open_extent(session, arguments);
    if (!extent) return pass_on(extent);
    if (arguments.has(kSalvage)) return salvage_to_output(session, extent->offset, extent->length);
    if (const auto copied = copy_to_output(session, extent->offset, extent->length); !copied)
        return pass_on(copied);
    return Report{.json = std::nullopt};
}

/// A regular file can be judged before anything is written.
Result<> check_input_size(const Extent& extent, bool exact) {
    const auto available = input_bytes_left();
    if (!available) return {};
    if (!exact && *available > extent.length) {
        return extent.overrun(
            fmt::format("nothing was written: offset {} + {} bytes of input", extent.offset, *available));
    }
    if (exact && *available < extent.length) {
        return fail(Code::failed, "nothing was written: the input has {} bytes, and LEN is {}", *available,
                    extent.length);
    }
    return {};
}

/// A pipe can only be judged afterwards.
Result<> check_input_end(const Extent& extent, bool exact, std::uint64_t written) {
    if (written < extent.length) {
        if (!exact) return {};
        return fail(Code::failed, "the input ended after {} of {} bytes; that much was written", written,
                    extent.length);
    }
    if (exact) return {};
    std::byte next{};
    const auto more = read_input(std::span(&next, 1));
    if (!more) return pass_on(more);
    if (*more == 0) return {};
    return extent.overrun(fmt::format("{} bytes were written, and the rest of the input", written));
}

Result<Report> write(Session& session, const Arguments& arguments) {
    const auto extent = open_extent(session, arguments);
    if (!extent) return pass_on(extent);
    const bool exact = arguments.has(kLength);
    if (const auto fits = check_input_size(*extent, exact); !fits) return pass_on(fits);
    const auto written = copy_from_input(session, extent->offset, extent->length);
    if (!written) return pass_on(written);
    if (const auto whole = check_input_end(*extent, exact, *written); !whole) return pass_on(whole);
    return Report{
        .json = Json().set("name", extent->name).set("offset", extent->offset).set("written", *written)};
}

}  // namespace

Family vdi_family() {
    return {"vdi",
            "Create, list, delete, read and write virtual disk images",
            {
                {"create",
                 "Make a VDI that reads as zeros and takes no space yet",
                 {&kName, &kSize, &kCopies},
                 create},
                {"list", "Show VDIs", {&kAnyName}, list},
                {"delete", "Delete a VDI and free its space", {&kName}, remove},
                {"read", "Copy from a VDI to stdout", {&kName, &kOffset, &kLength, &kSalvage}, read},
                {"write", "Copy from stdin into a VDI", {&kName, &kOffset, &kLength}, write},
                vdi_check_command(),
                object_command(),
            }};
}

}  // namespace sheepfold::collie

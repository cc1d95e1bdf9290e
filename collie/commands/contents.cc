#include "commands/vdi.h"
#include "output/console.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/units.h"
#include "transfer/salvage.h"
#include "transfer/transfer.h"

namespace sheepfold::collie {
namespace {

using Kind = Parameter::Kind;

constexpr Parameter kOffset{Kind::optional, "OFFSET", "Where to begin, written like a size (default 0)", "",
                            true};
constexpr Parameter kSalvage{Kind::flag, "--salvage", "Go on past blocks without a good copy, giving zeros"};
constexpr Parameter kOlder{Kind::flag, "--older",
                           "With --salvage: give the older bytes that remain, not zeros"};
constexpr Parameter kLength{Kind::optional, "LEN", "How many bytes (default: all)", "", true};

/// A part of the session's open VDI.
struct Extent {
    std::string name;
    bool is_snapshot;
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

    const auto vdi = open_vdi(session, named_vdi(arguments));
    if (!vdi) return pass_on(vdi);

    Extent extent{.name = full_name(*vdi),
                  .is_snapshot = !vdi->tag().empty(),
                  .vdi_size = vdi->size(),
                  .offset = *offset,
                  .length = *length};
    if (*offset > vdi->size()) return extent.overrun(fmt::format("offset {}", *offset));
    if (*length > vdi->size() - *offset)
        return extent.overrun(fmt::format("offset {} + length {}", *offset, *length));
    if (!arguments.has(kLength)) extent.length = vdi->size() - *offset;
    return extent;
}

Result<Report> read(Session& session, const Arguments& arguments) {
    if (arguments.has(kOlder) && !arguments.has(kSalvage))
        return fail(Code::invalid, "--older needs --salvage");
    const auto extent = open_extent(session, arguments);
    if (!extent) return pass_on(extent);
    if (arguments.has(kSalvage))
        return salvage_to_output(session, extent->offset, extent->length,
                                 arguments.has(kOlder) ? Substitute::older_bytes : Substitute::zeros);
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

/// By what now begins the VDI, since a pipe cannot be looked into beforehand.
std::vector<std::string> warn_of_container(Session& session, std::uint64_t written) {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kMagics{
        {{"QFI\xfb", "qcow2"}, {"KDMV", "VMDK"}, {"vhdxfile", "VHDX"}}};
    admin::pb::Range start;
    start.set_length(std::min<std::uint64_t>(written, 8));
    const wire::Reply first =
        session.call(wire::Method::vdi_read, wire::to_message(start), session.deadline());
    for (const auto& [magic, format] : kMagics) {
        if (first && as_text(first->data.bytes()).starts_with(magic)) {
            return {
                fmt::format("the input is a {} file, and was stored as it is; a guest needs it raw: qemu-img "
                            "convert -n -O raw FILE nbd://HOST:PORT/NAME",
                            format)};
        }
    }
    return {};
}

Result<Report> write(Session& session, const Arguments& arguments) {
    const auto extent = open_extent(session, arguments);
    if (!extent) return pass_on(extent);
    if (extent->is_snapshot)
        return fail(Code::invalid, "{} is a snapshot, which never changes", quoted_text(extent->name));
    const bool exact = arguments.has(kLength);
    if (const auto fits = check_input_size(*extent, exact); !fits) return pass_on(fits);
    const auto written = copy_from_input(session, extent->offset, extent->length);
    if (!written) return pass_on(written);
    if (const auto whole = check_input_end(*extent, exact, *written); !whole) return pass_on(whole);
    return Report{
        .json = Json().set("name", extent->name).set("offset", extent->offset).set("written", *written),
        .warnings = extent->offset == 0 ? warn_of_container(session, *written) : std::vector<std::string>()};
}

}  // namespace

Command read_command() {
    return {"read",
            "Copy from a VDI or a snapshot to stdout",
            {&kVdiName, &kOffset, &kLength, &kTag, &kSalvage, &kOlder},
            read,
            {},
            true};
}

Command write_command() {
    return {"write", "Copy from stdin into a VDI", {&kVdiName, &kOffset, &kLength}, write};
}

}  // namespace sheepfold::collie

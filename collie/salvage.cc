#include "salvage.h"

#include "admin.pb.h"
#include "console.h"

namespace sheepfold::collie {
namespace {

struct Range {
    std::uint64_t offset;
    std::uint64_t end;
};

/// Halves a range that cannot be read, down to single blocks.
Result<> salvage(Session& session, Range range, std::vector<Range>& lost) {
    admin::pb::Range request;
    request.set_offset(range.offset);
    request.set_length(range.end - range.offset);
    const auto reply = session.call(wire::Method::vdi_read, wire::to_message(request), session.deadline());
    if (reply) return write_output(reply->data.bytes());
    if (reply.error().code != Code::corrupt) {
        return fail(reply.error().code, "stopped at offset {}: {}", range.offset, reply.error().message);
    }

    const std::uint64_t middle =
        (range.offset / kBlockBytes + divide_up(range.end, kBlockBytes)) / 2 * kBlockBytes;
    if (middle > range.offset) {
        if (auto done = salvage(session, {range.offset, middle}, lost); !done) return done;
        return salvage(session, {middle, range.end}, lost);
    }
    if (lost.empty() || lost.back().end != range.offset) lost.push_back(range);
    lost.back().end = range.end;
    return write_output(Buffer::zeroed(request.length()).bytes());
}

}  // namespace

Result<Report> salvage_to_output(Session& session, std::uint64_t offset, std::uint64_t length) {
    std::vector<Range> lost;
    for (const std::uint64_t end = offset + length; offset < end;) {
        const Range piece{offset, std::min(end, (offset / kObjectBytes + 1) * kObjectBytes)};
        if (auto done = salvage(session, piece, lost); !done) return pass_on(done);
        offset = piece.end;
    }
    Report report{.json = std::nullopt};
    for (const Range& range : lost) {
        report.warnings.push_back(
            fmt::format("{} bytes at offset {} have no good copy", range.end - range.offset, range.offset));
    }
    if (!lost.empty())
        report.failure = {Code::failed, "the output is complete, but has zeros in place of those bytes"};
    return report;
}

}  // namespace sheepfold::collie

#include "transfer/salvage.h"

#include "admin.pb.h"
#include "output/console.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

struct Range {
    std::uint64_t offset;
    std::uint64_t end;
};

void note_lost(Range range, std::vector<Range>& lost) {
    if (lost.empty() || lost.back().end != range.offset) lost.push_back(range);
    lost.back().end = range.end;
}

/// A sheep of the first version only says that a range cannot be read, which is then halved down to single
/// blocks.
Result<> salvage(Session& session, Range range, Substitute substitute, std::vector<Range>& lost) {
    admin::pb::Range request;
    request.set_offset(range.offset);
    request.set_length(range.end - range.offset);
    request.set_salvage(true);
    request.set_older(substitute == Substitute::older_bytes);
    const auto reply = session.call(wire::Method::vdi_read, wire::to_message(request), session.deadline());
    if (reply) {
        const auto map = wire::parse<admin::pb::Map>(reply->head);
        if (!map) return pass_on(map);
        for (const auto& part : map->parts()) note_lost({part.offset(), part.offset() + part.length()}, lost);
        return write_output(reply->data.bytes());
    }
    if (reply.error().code != Code::corrupt) {
        return fail(reply.error().code, "stopped at offset {}: {}", range.offset, reply.error().message);
    }

    const std::uint64_t middle =
        (range.offset / kBlockBytes + divide_up(range.end, kBlockBytes)) / 2 * kBlockBytes;
    if (middle > range.offset) {
        if (auto done = salvage(session, {range.offset, middle}, substitute, lost); !done) return done;
        return salvage(session, {middle, range.end}, substitute, lost);
    }
    note_lost(range, lost);
    return write_output(Buffer::zeroed(request.length()).bytes());
}

}  // namespace

Result<Report> salvage_to_output(Session& session, std::uint64_t offset, std::uint64_t length,
                                 Substitute substitute) {
    std::vector<Range> lost;
    for (const std::uint64_t end = offset + length; offset < end;) {
        const Range piece{offset, std::min(end, (offset / kObjectBytes + 1) * kObjectBytes)};
        if (auto done = salvage(session, piece, substitute, lost); !done) return pass_on(done);
        offset = piece.end;
    }
    Report report{.json = std::nullopt};
    for (const Range& range : lost) {
        report.warnings.push_back(
            fmt::format("{} bytes at offset {} have no good copy", range.end - range.offset, range.offset));
    }
    if (!lost.empty())
        report.failure = {Code::failed,
                          fmt::format("the output is complete, but has {} in place of those bytes",
                                      substitute == Substitute::zeros ? "zeros" : "older data or zeros")};
    return report;
}

std::vector<std::string> describe_lost_ranges(Session& session, const std::string& name) {
    admin::pb::LostQuery query;
    query.set_name(name);
    std::vector<std::string> lines;
    const auto page = session.ask<admin::pb::LostRanges>(wire::Method::lost_ranges, wire::to_message(query));
    if (!page) return lines;
    for (const admin::pb::Damage& range : page->ranges())
        lines.push_back(fmt::format("{} has lost {} bytes at offset {}", quoted_text(name), range.length(),
                                    range.offset()));
    if (!page->cursor().empty()) lines.emplace_back("there may be more, which 'collie vdi check' lists");
    return lines;
}

}  // namespace sheepfold::collie

#include <unistd.h>

#include "commands/vdi.h"
#include "output/console.h"
#include "output/progress.h"
#include "sheepfold/base/units.h"
#include "transfer/backup_stream.h"
#include "transfer/salvage.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kFrom{Kind::option, "-F,--from", "Only what has changed since the snapshot with this tag",
                          "FROM"};
constexpr Parameter kOnto{Kind::option, "-s,--snapshot",
                          "The snapshot that an incremental backup goes onto (default: the one it names)",
                          "FROM"};
constexpr Parameter kTrust{Kind::flag, "-f",
                           "Take that snapshot although it is not known to be the right one"};

Result<pb::VdiInfo> find_base(Session& session, const pb::VdiInfo& snapshot, const std::string& tag) {
    pb::VdiQuery query;
    query.set_name(snapshot.name() + '@' + tag);
    const auto found = session.ask<pb::VdiList>(Method::vdi_list, wire::to_message(query));
    if (!found) return pass_on(found);
    if (found->vdis_size() != 1) return fail(Code::corrupt, "the sheep's list is malformed");
    if (found->vdis(0).size() <= snapshot.size()) return found->vdis(0);
    return fail(Code::failed, "{} is larger than {}, so make a full backup instead",
                quoted_text(query.name()), quoted_text(full_name(snapshot)));
}

Result<Report> backup(Session& session, const Arguments& arguments) {
    const auto named = named_snapshot(arguments, kVdiName);
    if (!named) return pass_on(named);
    if (isatty(STDOUT_FILENO) != 0)
        return fail(Code::invalid, "a backup is binary; redirect stdout to a file or a pipe");
    const auto snapshot = open_vdi(session, named->first + '@' + named->second);
    if (!snapshot) return pass_on(snapshot);
    const bool incremental = arguments.has(kFrom);
    const auto base = incremental ? find_base(session, *snapshot, arguments.text(kFrom)) : pb::VdiInfo();
    if (!base) return pass_on(base);

    BackupWriter stream;
    auto done = stream.begin({.size = snapshot->size(),
                              .unix_seconds = static_cast<std::uint64_t>(snapshot->unix_seconds()),
                              .identity = snapshot->identity(),
                              .base_identity = base->identity(),
                              .name = snapshot->name(),
                              .tag = snapshot->tag(),
                              .base = base->tag()});
    if (!done) return pass_on(done);
    Progress progress(snapshot->size());
    const ChunkSink put = [&](const Chunk& chunk) {
        progress.advance_to(chunk.end());
        return chunk.data.empty() && !incremental ? Result<>() : stream.add(chunk);
    };
    done = read_sparsely(session, {.length = snapshot->size()}, base->id(),
                         [&](const Chunk& chunk) { return split_off_zeros(chunk, put); });
    if (done) done = stream.end();
    if (!done && done.error().code == Code::corrupt) {
        return Report{
            .json = std::nullopt,
            .warnings = describe_lost_ranges(session, full_name(*snapshot)),
            .failure = Error{
                Code::failed,
                fmt::format(
                    "the backup of {} is incomplete: {}. Export the rest with 'collie vdi read --salvage'",
                    quoted_text(full_name(*snapshot)), done.error().message)}};
    }
    if (!done) return pass_on(done);
    progress.advance_to(snapshot->size());
    return Report{.json = std::nullopt};
}

Result<pb::Restore> request_for(const BackupHeader& header, const Arguments& arguments,
                                const StorageOptions& storage) {
    if (header.base.empty() && arguments.has(kOnto))
        return fail(Code::failed, "this is a full backup, which makes a new VDI; leave out -s");
    pb::Restore request;
    request.set_name(arguments.text(kVdiName));
    request.set_tag(header.tag);
    request.set_size(header.size);
    storage.put(request);
    request.set_unix_seconds(static_cast<std::int64_t>(header.unix_seconds));
    request.set_identity(header.identity);
    // An incremental backup may be all holes, which take no room.
    if (header.base.empty()) request.set_stream_bytes(input_bytes_left().value_or(0));
    if (header.base.empty()) return request;
    request.set_base(arguments.text(kOnto, header.base));
    if (!arguments.has(kTrust)) request.set_base_identity(header.base_identity);
    return request;
}

Result<> fill(Session& session, BackupReader& stream, std::uint64_t size) {
    Progress progress(size);
    Pipeline pipeline(session, [&](const Chunk& chunk) {
        progress.advance_to(chunk.end());
        return Result<>();
    });
    while (true) {
        const auto next = stream.next();
        if (!next) return pass_on(next);
        const std::optional<Chunk>& chunk = *next;
        if (!chunk) break;
        if (auto sent = pipeline.write(*chunk); !sent) return sent;
    }
    auto drained = pipeline.drain();
    if (drained) progress.advance_to(size);
    return drained;
}

Result<Report> restore(Session& session, const Arguments& arguments) {
    const auto storage = StorageOptions::parse_for(session, arguments);
    if (!storage) return pass_on(storage);
    if (isatty(STDIN_FILENO) != 0)
        return fail(Code::invalid, "the backup comes from stdin; redirect it from a file or a pipe");
    BackupReader stream;
    const auto header = stream.begin();
    if (!header) return pass_on(header);
    const auto request = request_for(*header, arguments, *storage);
    if (!request) return pass_on(request);
    if (const auto staged = session.call(Method::vdi_stage, wire::to_message(*request), session.deadline());
        !staged)
        return pass_on(staged);
    if (const auto filled = fill(session, stream, header->size); !filled)
        return fail(filled.error().code, "nothing was restored: {}", filled.error().message);

    const auto restored = session.ask<pb::Restored>(Method::vdi_publish);
    if (!restored) return pass_on(restored);
    Report report{.json = vdi_json(restored->snapshot()).set("current", restored->current()),
                  .warnings = warn_of_few_zones(arguments.has(kVdiCopies) ? restored->snapshot().copies() : 0,
                                                restored->snapshot().zones())};
    if (!restored->current()) {
        report.warnings.push_back(
            fmt::format("{} is restored, but {} has changed since {} and is left as it is; 'collie vdi "
                        "rollback' moves it there",
                        quoted_text(full_name(restored->snapshot())), quoted_text(request->name()),
                        quoted_text(request->base())));
    }
    return report;
}

}  // namespace

Command backup_command() {
    return {"backup",
            "Write a snapshot, or its changes since another, to stdout",
            {&kVdiName, &kTag, &kFrom},
            backup,
            {},
            true};
}

Command restore_command() {
    return {"restore",
            "Make a snapshot, and a VDI on it, from a backup on stdin",
            {&kVdiName, &kOnto, &kVdiCopies, &kClass, &kWriteClass, &kTrust},
            restore};
}

}  // namespace sheepfold::collie

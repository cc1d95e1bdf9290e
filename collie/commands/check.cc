#include "commands/check.h"

#include "commands/waiting.h"
#include "output/table.h"
#include "sheepfold/base/units.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;

constexpr Parameter kName{Kind::required, "NAME", "The VDI's name, or NAME@TAG for a snapshot"};
constexpr Parameter kDryRun{Kind::flag, "--dry-run", "Only report; mend nothing"};
constexpr Parameter kIndex{Kind::option, "-i,--index", "Which 4 MiB of the VDI (default 0)", "INDEX"};

const char* damage_word(pb::Damage::State state) {
    if (state == pb::Damage::MENDED) return "mended";
    return state == pb::Damage::MENDABLE ? "mendable" : "lost";
}

/// The ranges that give EIO name no node. Leaves out what a node has reported of them already.
void drop_repeats(pb::Checked& checked) {
    const auto end_of = [](const pb::Damage& range) { return range.offset() + range.length(); };
    std::map<std::string, std::vector<const pb::Damage*>> reported;
    for (const pb::Damage& range : checked.damage()) {
        if (range.state() == pb::Damage::LOST && !range.address().empty())
            reported[range.name()].push_back(&range);
    }
    std::map<std::string, std::size_t> passed;
    pb::Checked kept;
    for (const pb::Damage& range : checked.damage()) {
        std::uint64_t start = range.offset();
        const auto keep_up_to = [&](std::uint64_t end) {
            if (end <= start) return;
            pb::Damage& part = *kept.add_damage() = range;
            part.set_offset(start);
            part.set_length(end - start);
        };
        if (range.address().empty()) {
            const std::vector<const pb::Damage*>& others = reported[range.name()];
            for (std::size_t& i = passed[range.name()];
                 i < others.size() && others[i]->offset() < end_of(range); ++i) {
                keep_up_to(others[i]->offset());
                start = std::max(start, end_of(*others[i]));
                if (start > end_of(range)) break;
            }
        }
        keep_up_to(end_of(range));
    }
    checked.mutable_damage()->Swap(kept.mutable_damage());
}

void sort_damage(pb::Checked& checked) {
    const auto order = [](const pb::Damage* d) { return std::tuple(d->name(), d->offset(), d->address()); };
    std::sort(checked.mutable_damage()->pointer_begin(), checked.mutable_damage()->pointer_end(),
              [&](const pb::Damage* a, const pb::Damage* b) { return order(a) < order(b); });
}

/// A view change only delays a step.
Result<pb::Checked> run_steps(Session& session, pb::Check request) {
    pb::Checked all;
    do {
        const auto step = poll_until(session.deadline(), [&]() -> Result<Report> {
            const auto part =
                session.ask<pb::Checked>(wire::Method::cluster_check, wire::to_message(request));
            if (!part) return pass_on(part);
            *request.mutable_cursors() = part->cursors();
            all.mutable_damage()->MergeFrom(part->damage());
            all.set_objects(all.objects() + part->objects());
            all.set_bytes(all.bytes() + part->bytes());
            all.set_missing_copies(all.missing_copies() + part->missing_copies());
            return Report();
        });
        if (!step) return pass_on(step);
    } while (!request.cursors().empty());
    sort_damage(all);
    drop_repeats(all);
    sort_damage(all);
    return all;
}

Result<Report> check(Session& session, const Arguments& arguments) {
    pb::Check request;
    if (arguments.has(kName)) request.set_name(arguments.text(kName));
    request.set_dry_run(arguments.has(kDryRun));
    const auto checked = run_steps(session, request);
    if (!checked) return pass_on(checked);

    Table table(arguments.has(kRaw), {{"VDI"}, {"Offset", kRight}, {"Length", kRight}, {"Node"}, {"State"}});
    Json damage = Json::array();
    std::array<std::uint64_t, pb::Damage::State_ARRAYSIZE> blocks{};
    for (const pb::Damage& range : checked->damage()) {
        table.add({range.name(), std::to_string(range.offset()), std::to_string(range.length()),
                   range.address(), damage_word(range.state())});
        damage.append(Json()
                          .set("name", range.name())
                          .set("offset", range.offset())
                          .set("length", range.length())
                          .set("address", range.address())
                          .set("state", damage_word(range.state())));
        blocks[pb::Damage::State_IsValid(range.state()) ? range.state() : pb::Damage::LOST] +=
            range.length() / kBlockBytes;
    }
    Report report{.text = checked->damage().empty() ? "" : table.text(),
                  .json = Json()
                              .set("objects", checked->objects())
                              .set("bytes", checked->bytes())
                              .set("missing_copies", checked->missing_copies())
                              .set("damage", damage)};
    if (!arguments.has(kRaw)) {
        report.text += fmt::format("Read {} in {}; mended {}\n", format_size(checked->bytes()),
                                   counted(checked->objects(), "copy", "copies"),
                                   counted(blocks[pb::Damage::MENDED], "block", "blocks"));
    }
    if (checked->missing_copies() > 0) {
        report.warnings.push_back(fmt::format("recovery has yet to make {}; see 'collie node recovery'",
                                              counted(checked->missing_copies(), "copy", "copies")));
    }
    if (blocks[pb::Damage::LOST] > 0) {
        report.failure = {Code::failed,
                          "damage remains: no member has a good copy of the lost ranges. Start any absent "
                          "node, overwrite them, or export the rest with 'collie vdi read --salvage'"};
    } else if (blocks[pb::Damage::MENDABLE] > 0) {
        report.failure = {Code::failed,
                          request.dry_run()
                              ? "damage remains; run the check without --dry-run to mend it"
                              : "damage remains, since a store is too full to mend it; free some space"};
    }
    return report;
}

Result<Report> object(Session& session, const Arguments& arguments) {
    const auto index = arguments.number(kIndex, 0, kMaxVdiBytes / kObjectBytes - 1);
    if (!index) return pass_on(index);
    pb::ObjectQuery request;
    request.set_name(arguments.text(kName));
    request.set_index(*index);
    const auto found = session.ask<pb::ObjectCopies>(wire::Method::cluster_object, wire::to_message(request));
    if (!found) return pass_on(found);

    Report report;
    Table table(arguments.has(kRaw),
                {{"Layer", kRight}, {"Address"}, {"Role"}, {"Version", kRight}, {"Wanted", kRight}});
    Json copies = Json::array();
    for (const pb::ObjectCopy& copy : found->copies()) {
        if (!copy.error().empty()) {
            report.warnings.push_back(fmt::format("{} did not answer: {}", copy.address(), copy.error()));
            continue;
        }
        std::string role = copy.holder() ? "holder" : "old";
        Json entry;
        if (copy.has_fragment()) {
            role = fmt::format("{}fragment-{}", copy.holder() ? "" : "old-", copy.fragment());
            entry.set("fragment", copy.fragment());
        }
        table.add({std::to_string(copy.layer()), copy.address(), role, copy.version(), copy.wanted()});
        copies.append(entry.set("layer", copy.layer())
                          .set("address", copy.address())
                          .set("holder", copy.holder())
                          .set("version", copy.version())
                          .set("wanted", copy.wanted()));
    }
    report.text = table.text();
    report.json = Json().set("name", request.name()).set("index", *index).set("copies", copies);
    return report;
}

}  // namespace

Command cluster_check_command() {
    return {"check", "Read every copy of everything, and mend bad blocks", {&kDryRun}, check};
}

Command vdi_check_command() {
    return {"check", "Read every copy of a VDI, and mend bad blocks", {&kName, &kDryRun}, check};
}

Command object_command() {
    return {"object", "Show where an object lives, with its versions", {&kName, &kIndex}, object};
}

}  // namespace sheepfold::collie

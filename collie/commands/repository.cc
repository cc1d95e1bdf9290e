// The backup family. `vdi backup`, the stream of one snapshot, is in backup.cc.

#include "commands/vdi.h"
#include "output/console.h"
#include "output/progress.h"
#include "output/table.h"
#include "repository/prune.h"
#include "repository/verify.h"
#include "safekeeping/restore.h"
#include "safekeeping/save.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace repo = repository;
using Kind = Parameter::Kind;
using Intent = repo::Repository::Intent;

constexpr Parameter kRepository{Kind::required, "REPO", "A folder, or s3://BUCKET/PREFIX"};
constexpr Parameter kRepositoryKey{Kind::option, "--repo-key-file",
                                   "The key that encrypts it (default $SHEEPFOLD_REPO_KEY_FILE)", "FILE"};
constexpr Parameter kRepositoryBandwidth{
    Kind::option, "--bandwidth", "At most so many bytes a second to and from it, such as 50M", "SIZE", true};
constexpr Parameter kSavedNames{Kind::any, "NAME", "The VDIs (default: all)"};
constexpr Parameter kPoints{
    Kind::any, "NAME", "VDIs with their snapshots, or NAME@TAG for one alone (default: the whole cluster)"};
constexpr Parameter kFull{Kind::flag, "--full",
                          "Read and send everything, and rely on nothing that the repository has"};
constexpr Parameter kWithSnapshots{Kind::flag, "-v,--verbose", "Also show the other snapshots in each save"};
constexpr Parameter kKeptSaves{Kind::option, "--keep", "Keep the newest so many saves of each VDI", "N"};
constexpr Parameter kOnlyForesee{Kind::flag, "--dry-run", "Only say which saves would go"};
constexpr Parameter kFromSave{Kind::option, "--save", "From this save (default: the newest that has it)",
                              "TAG"};
constexpr Parameter kRestoredName{Kind::option, "--as", "Restore one VDI under this name", "NEW"};

constexpr std::size_t kDamagedRangesShown = 4;
constexpr std::size_t kMostListedImages = 2 * kMaxVdis;

Result<std::unique_ptr<repo::Repository>> open_repository(const Session& session, const Arguments& arguments,
                                                          Intent intent) {
    const auto bandwidth = arguments.bandwidth(kRepositoryBandwidth);
    if (!bandwidth) return pass_on(bandwidth);
    repo::Repository::Options options{
        .location = arguments.text(kRepository), .bandwidth = *bandwidth, .timeout = session.timeout()};
    const std::string key_file =
        arguments.text(kRepositoryKey, std::string(environment("SHEEPFOLD_REPO_KEY_FILE")));
    if (arguments.has(kRepositoryKey) || !key_file.empty()) {
        const auto key = read_cluster_key(key_file);
        if (!key) return fail(Code::invalid, "{}: {}", kRepositoryKey.names, key.error().message);
        options.key = *key;
    }
    return repo::Repository::open(options, intent);
}

Result<Report> save_command(Session& session, const Arguments& arguments) {
    if (const auto bandwidth = arguments.bandwidth(kRepositoryBandwidth); !bandwidth)
        return pass_on(bandwidth);
    // No repository is made for a cluster or a VDI that is not there.
    if (const auto serves = ask_cluster(session); !serves) return pass_on(serves);
    if (const std::vector<std::string> names = arguments.texts(kSavedNames); !names.empty()) {
        const auto inventory = Inventory::take(session);
        if (const auto vdis = inventory ? inventory->select(names) : pass_on(inventory); !vdis)
            return pass_on(vdis);
    }
    const auto opened = open_repository(session, arguments, Intent::create);
    if (!opened) return pass_on(opened);
    const auto saved = save_to(**opened, session, arguments.texts(kSavedNames), arguments.has(kFull));
    if (!saved) return pass_on(saved);
    const std::uint64_t sent = (*opened)->bytes_sent();
    Report report{.json = Json()
                              .set("save", saved->tag)
                              .set("vdis", saved->vdis)
                              .set("snapshots", saved->snapshots)
                              .set("bytes_read", saved->bytes_read)
                              .set("bytes_sent", sent)};
    if (!saved->tag.empty()) {
        report.text = arguments.has(kRaw) ? fmt::format("{} {} {} {} {}\n", saved->tag, saved->vdis,
                                                        saved->snapshots, saved->bytes_read, sent)
                                          : fmt::format("{} has {} and {}; read {}, sent {}\n", saved->tag,
                                                        counted(saved->vdis, "VDI", "VDIs"),
                                                        counted(saved->snapshots, "snapshot", "snapshots"),
                                                        format_size(saved->bytes_read), format_size(sent));
    }
    saved->troubles.conclude(report, "saved");
    return report;
}

/// Nothing if it has none of those names.
std::optional<Json> list_save(const repo::Save& save, const Arguments& arguments, Table& table,
                              std::size_t& listed) {
    const std::vector<std::string> names = arguments.texts(kSavedNames);
    Json vdis = Json::array();
    Json snapshots = Json::array();
    bool has_any = names.empty();
    for (const repo::Image& image : save.images) {
        const repo::pb::Snapshot& snapshot = image.snapshot;
        if (!names.empty() && std::ranges::count(names, snapshot.name()) == 0) continue;
        has_any = true;
        if (!snapshot.has_vdi() && !arguments.has(kWithSnapshots) && !arguments.has(kJson)) continue;
        ++listed;
        if (arguments.has(kJson)) {
            (snapshot.has_vdi() ? vdis : snapshots)
                .append(Json()
                            .set("name", snapshot.name())
                            .set("tag", snapshot.tag())
                            .set("size", snapshot.size())
                            .set("time", snapshot.time())
                            .set("copies", snapshot.redundancy().copies())
                            .set("code", code_text(snapshot.redundancy())));
        } else {
            table.add({save.header.tag(), snapshot.name(), snapshot.has_vdi() ? "" : snapshot.tag(),
                       table.size_cell(snapshot.size()), table.time_cell(snapshot.time())});
        }
    }
    if (!has_any) return std::nullopt;
    const repo::pb::Header& header = save.header;
    if (save.images.empty()) table.add({header.tag(), "", "", "", table.time_cell(header.time())});
    return Json()
        .set("tag", header.tag())
        .set("time", header.time())
        .set("cluster", header.cluster())
        .set("whole", header.whole())
        .set("bytes_sent", header.bytes_sent())
        .set("vdis", vdis)
        .set("snapshots", snapshots);
}

Result<Report> list_command(Session& session, const Arguments& arguments) {
    const auto opened = open_repository(session, arguments, Intent::read);
    if (!opened) return pass_on(opened);
    const auto state = (*opened)->read_state();
    if (!state) return pass_on(state);
    Table table(arguments.has(kRaw), {{"Save"}, {"Name"}, {"Tag"}, {"Size", kRight}, {"Time"}});
    Json saves = Json::array();
    Report report;
    if (!state->damage.empty()) report.warnings.push_back(state->damage);
    std::size_t listed = 0;
    bool has_any = false;
    for (const repo::State::Entry& entry : state->saves) {
        if (listed > kMostListedImages)
            return fail(Code::failed, "a list has at most {} entries; name the VDIs to show",
                        kMostListedImages);
        const auto save = (*opened)->read_save(entry.file);
        if (!save && save.error().code != Code::corrupt) return pass_on(save);
        if (!save) {
            report.warnings.push_back(save.error().message);
        } else if (const std::optional<Json> json = list_save(*save, arguments, table, listed)) {
            saves.append(*json);
            has_any = true;
        }
    }
    if (!has_any && report.warnings.empty() && !arguments.texts(kSavedNames).empty())
        return fail(Code::missing, "no save has {}", quoted_text(arguments.texts(kSavedNames).front()));
    if (!report.warnings.empty())
        report.failure = {.message = "the list may be incomplete; see 'collie backup verify'"};
    report.text = table.text();
    report.json->set("uuid", (*opened)->uuid()).set("saves", saves);
    return report;
}

std::string ranges_cell(const std::vector<repo::Verdict::Range>& ranges, bool raw) {
    std::vector<std::string> cells;
    for (const auto& [offset, length] : ranges) {
        if (!raw && cells.size() == kDamagedRangesShown)
            return fmt::format("{} and {} more", joined(cells), ranges.size() - kDamagedRangesShown);
        cells.push_back(raw ? fmt::format("{}+{}", offset, length)
                            : fmt::format("{} at {}", format_size(length), offset));
    }
    return joined(cells, raw ? "," : ", ");
}

Report verdict_report(const repo::Verdict& verdict, std::uint64_t bytes, bool raw) {
    Table table(raw, {{"File"}, {"Save"}, {"Name"}, {"Tag"}, {"Lost"}});
    Json losses = Json::array();
    for (const repo::Verdict::Loss& loss : verdict.losses) {
        table.add({loss.file, loss.save, loss.name, loss.tag,
                   loss.name.empty() ? "all" : ranges_cell(loss.ranges, raw)});
        Json ranges = Json::array();
        for (const auto& [offset, length] : loss.ranges)
            ranges.append(Json().set("offset", offset).set("length", length));
        losses.append(Json()
                          .set("file", loss.file)
                          .set("save", loss.save)
                          .set("name", loss.name)
                          .set("tag", loss.tag)
                          .set("ranges", ranges));
    }
    Report report;
    Json damage = Json::array();
    for (const auto& [file, problem] : verdict.damage) {
        damage.append(Json().set("file", file).set("problem", problem));
        report.warnings.push_back(problem);
    }
    report.json->set("saves", verdict.saves)
        .set("chunks", verdict.chunks)
        .set("bytes", bytes)
        .set("damage", damage)
        .set("losses", losses);
    if (verdict.is_cut_short) report.warnings.emplace_back("more is lost than is listed");
    if (verdict.unlisted_saves > 0)
        report.warnings.push_back(
            fmt::format("the log does not name {}; a save or a prune may be running, or was cut off",
                        counted(verdict.unlisted_saves, "file of a save", "files of saves")));
    if (!verdict.losses.empty()) report.text = table.text();
    if (!verdict.damage.empty()) {
        report.failure = {.message = fmt::format(
                              "{} damaged or missing, {}",
                              counted(verdict.damage.size(), "file is", "files are"),
                              verdict.losses.empty()
                                  ? "which costs no data"
                                  : "and later saves may rest on that; run 'collie backup save --full'")};
    } else if (!raw) {
        report.text = fmt::format("All is whole: {}, in {}\n", counted(verdict.saves, "save", "saves"),
                                  format_size(bytes));
    }
    return report;
}

Result<Report> verify_command(Session& session, const Arguments& arguments) {
    const auto opened = open_repository(session, arguments, Intent::read);
    if (!opened) return pass_on(opened);
    std::optional<Progress> progress;
    const auto verdict = repo::verify(**opened, [&progress](std::uint64_t done, std::uint64_t total) {
        if (!progress) progress.emplace(total);
        progress->advance_to(done);
    });
    if (!verdict) return pass_on(verdict);
    if (progress) progress->finish();
    return verdict_report(*verdict, (*opened)->bytes_received(), arguments.has(kRaw));
}

Result<Report> prune_command(Session& session, const Arguments& arguments) {
    if (!arguments.has(kKeptSaves)) return fail(Code::invalid, "say how many saves to keep, with --keep N");
    const auto keep = arguments.number(kKeptSaves, 1, repo::State::kMostSaves);
    if (!keep) return pass_on(keep);
    const bool dry_run = arguments.has(kOnlyForesee);
    const auto opened = open_repository(session, arguments, dry_run ? Intent::read : Intent::change);
    if (!opened) return pass_on(opened);
    const auto pruned = repo::prune(**opened, *keep, dry_run);
    if (!pruned) return pass_on(pruned);
    Report report{.json = Json()
                              .set("removed", Json::array_of(pruned->removed))
                              .set("kept", pruned->kept)
                              .set("bytes_freed", pruned->bytes_freed),
                  .warnings = pruned->warnings};
    const bool raw = arguments.has(kRaw);
    for (const std::string& tag : pruned->removed)
        report.text += fmt::format("{}{}\n", raw ? "" : dry_run ? "Would remove " : "Removed ", tag);
    if (!raw && !dry_run)
        report.text += fmt::format("Kept {}, and freed {}\n", counted(pruned->kept, "save", "saves"),
                                   format_size(pruned->bytes_freed));
    return report;
}

Result<Report> restore_points_command(Session& session, const Arguments& arguments) {
    const auto storage = StorageOptions::parse(arguments);
    if (!storage) return pass_on(storage);
    RestoreWish wish{.points = arguments.texts(kPoints), .storage = *storage};
    if (arguments.has(kFromSave)) wish.save = trimmed(arguments.text(kFromSave));
    if (arguments.has(kRestoredName)) wish.new_name = arguments.text(kRestoredName);
    if (wish.new_name && (wish.points.size() != 1 || wish.new_name->empty() || wish.new_name->contains('@')))
        return fail(Code::invalid, "--as takes a name without '@', for one NAME or NAME@TAG");
    const auto opened = open_repository(session, arguments, Intent::read);
    if (!opened) return pass_on(opened);
    const auto restored = restore_from(**opened, session, wish);
    if (!restored) return pass_on(restored);
    Report report{.json = Json()
                              .set("vdis", Json::array_of(restored->vdis))
                              .set("tags", Json::array_of(restored->points))
                              .set("snapshots", restored->snapshots)
                              .set("bytes_written", restored->bytes_written)
                              .set("bytes_received", (*opened)->bytes_received())};
    if (arguments.has(kRaw)) {
        Table table(true, {{"Name"}});
        for (const std::string& name : restored->vdis) table.add({name});
        report.text = table.text();
    } else if (!restored->vdis.empty() || !restored->troubles.first) {
        report.text = fmt::format(
            "{} as in {}; wrote {}, in {}\n", counted(restored->vdis.size(), "VDI is", "VDIs are"),
            restored->points.empty() ? "the save" : joined(restored->points),
            format_size(restored->bytes_written), counted(restored->snapshots, "snapshot", "snapshots"));
    }
    restored->troubles.conclude(report, "restored");
    return report;
}

}  // namespace

Family backup_family() {
    return {"backup",
            "Keep saves of a cluster in a folder or on S3",
            {
                {"save",
                 "Take a snapshot of VDIs, and save it with their others",
                 {&kRepository, &kSavedNames, &kFull, &kRepositoryKey, &kRepositoryBandwidth},
                 save_command},
                {"list",
                 "Show the saves, the oldest first",
                 {&kRepository, &kSavedNames, &kWithSnapshots, &kRepositoryKey},
                 list_command},
                {"verify",
                 "Read all saves, and name what any damage affects",
                 {&kRepository, &kRepositoryKey, &kRepositoryBandwidth},
                 verify_command},
                {"prune",
                 "Remove older saves, and free what only they need",
                 {&kRepository, &kKeptSaves, &kOnlyForesee, &kRepositoryKey, &kRepositoryBandwidth},
                 prune_command},
                {"restore",
                 "Bring back VDIs, or the whole cluster",
                 {&kRepository, &kPoints, &kFromSave, &kRestoredName, &kVdiCopies, &kClass, &kWriteClass,
                  &kRepositoryKey, &kRepositoryBandwidth},
                 restore_points_command},
            }};
}

}  // namespace sheepfold::collie

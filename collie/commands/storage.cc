#include "commands/storage.h"

#include "commands/vdi.h"
#include "commands/waiting.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/cluster/level.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using wire::Method;

Result<Report> alter_copy(Session& session, const Arguments& arguments) {
    const auto options = StorageOptions::parse_for(session, arguments);
    if (!options) return pass_on(options);
    if (options->empty())
        return fail(Code::invalid,
                    "give the new number of copies or the code with -c, or a class with --class");
    pb::VdiChange change;
    change.set_name(arguments.text(kVdiName));
    options->put(change);
    const auto vdi = session.ask<pb::VdiInfo>(Method::vdi_alter_copy, wire::to_message(change));
    if (!vdi) return pass_on(vdi);
    return Report{.json = vdi_json(*vdi), .warnings = warn_of_few_zones(vdi->copies(), vdi->zones())};
}

Result<Report> encode_now(Session& session, const Arguments& arguments) {
    const auto began = wire::Deadline::clock::now();
    pb::EncodeQuery query;
    query.set_name(arguments.text(kVdiName));
    // A large disk takes hours.
    return poll_until(
        arguments.has(kTimeout) ? session.deadline() : wire::Deadline::max(), [&]() -> Result<Report> {
            query.set_milliseconds_ago((wire::Deadline::clock::now() - began) / 1ms);
            const auto state = session.ask<pb::Encoding>(Method::vdi_encode, wire::to_message(query));
            if (!state) return pass_on(state);
            if (state->waiting() == 0) return Report{.json = Json().set("encoded", query.name())};
            if (state->blocked() > 0)
                return fail(
                    Code::failed,
                    "{} cannot be encoded until every fragment has a zone; see 'collie cluster health'",
                    counted(state->blocked(), "object", "objects"));
            if (!state->stuck().empty())
                return fail(state->stuck(0).full() ? Code::full : Code::failed, "{}",
                            state->stuck(0).reason());
            return fail(Code::retry, "{} still to be encoded",
                        counted(state->waiting(), "object is", "objects are"));
        });
}

}  // namespace

Result<StorageOptions> StorageOptions::parse(const Arguments& arguments, const Parameter& copies_option) {
    StorageOptions options;
    if (const std::string typed = arguments.text(copies_option);
        typed.find_first_of(":+", 1) != std::string::npos) {
        const auto code = parse_code(typed);
        if (!code) return fail(Code::invalid, "--copies: {}", code.error().message);
        options.wish = {.data = code->data, .parity = code->parity};
    } else {
        const auto copies = arguments.number(copies_option, 1, kMaxCopies);
        if (!copies) return pass_on(copies);
        options.copies = static_cast<unsigned>(*copies);
    }
    for (const auto& [option, name] :
         {std::pair(&kClass, &options.wish.disk_class), std::pair(&kWriteClass, &options.wish.write_class)}) {
        if (!arguments.has(*option)) continue;
        const auto parsed = parse_disk_class(arguments.text(*option));
        if (!parsed) return fail(Code::invalid, "{}: {}", option->names, parsed.error().message);
        *name = *parsed;
    }
    return options;
}

Result<StorageOptions> StorageOptions::parse_for(Session& session, const Arguments& arguments,
                                                 bool copies_are_new) {
    auto options = parse(arguments);
    if (!options || (copies_are_new ? options->empty() : options->wish.empty())) return options;
    const auto info = session.ask<pb::ClusterInfo>(Method::cluster_info);
    if (!info) return pass_on(info);
    if (info->epochs().empty() || info->level() >= kLevel2.value) return options;
    return fail(Code::failed,
                "this needs level 2; once every node runs the new version, run 'collie cluster upgrade'");
}

Json with_storage(Json json, const pb::Storage& storage) {
    json.set("code", code_text(storage))
        .set("class", storage.disk_class())
        .set("write_class", storage.write_class());
    return json;
}

std::string storage_note(const pb::Storage& storage) {
    std::vector<std::string> parts;
    if (const std::string code = code_text(storage); !code.empty()) parts.push_back("coded " + code);
    if (!storage.disk_class().empty()) parts.push_back("on " + storage.disk_class());
    if (storage.write_class() != storage.disk_class())
        parts.push_back("written to " + (storage.write_class().empty() ? "any disk" : storage.write_class()));
    return joined(parts);
}

Command alter_copy_command() {
    return {"alter-copy",
            "Change the copies, the code or the class of a VDI and its snapshots",
            {&kVdiName, &kVdiCopies, &kClass, &kWriteClass},
            alter_copy};
}

Command encode_command() {
    return {"encode",
            "Encode at once what waits in a coded VDI, and wait until that is done",
            {&kVdiName},
            encode_now};
}

}  // namespace sheepfold::collie

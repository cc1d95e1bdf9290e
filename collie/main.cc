#include <sysexits.h>

#include <algorithm>
#include <cstdio>

#include "command_line.h"
#include "output/console.h"
#include "session.h"
#include "sheepfold/base/codec.h"

namespace sheepfold::collie {
namespace {

int exit_code(Code code) {
    if (is_transient(code)) return 2;
    switch (code) {
        case Code::exists: return 3;
        case Code::full: return 4;
        case Code::missing: return 5;
        case Code::invalid: return EX_USAGE;
        default: return 1;
    }
}

Json& with_error(Json& json, const Error& error) {
    return json.set("error", error.message)
        .set("exit_code", static_cast<std::int64_t>(exit_code(error.code)));
}

int print(Report& report, bool as_json) {
    if (as_json && report.json) {
        if (report.failure) with_error(*report.json, *report.failure);
        report.text = report.json->set("warnings", Json::array_of(report.warnings)).text();
    }
    const auto written = write_output(as_bytes(report.text));
    for (const std::string& warning : report.warnings) complain("warning: " + warning);
    if (!report.failure && written) return 0;
    const Error& error = report.failure ? *report.failure : written.error();
    complain(error.message);
    return exit_code(error.code);
}

Result<Report> carry_out(const Invocation& invocation) {
    if (invocation.command == nullptr) return Report{.text = invocation.help, .json = std::nullopt};
    auto session = Session::create(invocation.arguments);
    if (!session) return pass_on(session);
    return invocation.command->run(*session, invocation.arguments);
}

int run(std::span<char*> words) {
    const std::vector families{cluster_family(), node_family(),   vdi_family(),
                               client_family(),  backup_family(), mirror_family()};
    const auto invocation = parse_command_line(families, words);
    const bool as_json = invocation ? invocation->arguments.has(kJson)
                                    : std::ranges::count(words, std::string_view(kJson.names)) > 0;
    auto report = invocation ? carry_out(*invocation) : pass_on(invocation);
    if (!report && as_json && invocation && invocation->command->streams) {
        Json json;
        std::fputs(with_error(json, report.error()).text().c_str(), stderr);
        return exit_code(report.error().code);
    }
    if (!report) report = Report{.failure = report.error()};
    return print(*report, as_json);
}

}  // namespace
}  // namespace sheepfold::collie

int main(int argc, char** argv) {
    namespace collie = sheepfold::collie;
    collie::reserve_standard_streams();
    return collie::run(std::span(argv, argc));
}

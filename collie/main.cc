#include <sysexits.h>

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

Result<> print(Report& report, bool as_json) {
    if (as_json && report.json)
        report.text = report.json->set("warnings", Json::array_of(report.warnings)).text();
    auto written = write_output(as_bytes(report.text));
    for (const std::string& warning : report.warnings) complain("warning: " + warning);
    if (report.failure) return std::unexpected(*report.failure);
    return written;
}

Result<> run(std::span<char*> words) {
    const std::vector families{cluster_family(), node_family(), vdi_family()};
    const auto invocation = parse_command_line(families, words);
    if (!invocation) return pass_on(invocation);
    if (invocation->command == nullptr) return write_output(as_bytes(invocation->help));

    auto session = Session::create(invocation->arguments);
    if (!session) return pass_on(session);
    auto report = invocation->command->run(*session, invocation->arguments);
    if (!report) return pass_on(report);
    return print(*report, invocation->arguments.has(kJson));
}

}  // namespace
}  // namespace sheepfold::collie

int main(int argc, char** argv) {
    namespace collie = sheepfold::collie;
    collie::reserve_standard_streams();
    const auto outcome = collie::run(std::span(argv, argc));
    if (outcome) return 0;
    collie::complain(outcome.error().message);
    return collie::exit_code(outcome.error().code);
}

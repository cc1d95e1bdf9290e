#include "command.h"

#include "sheepfold/base/limits.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

Result<std::uint64_t> named(const Parameter& parameter, Result<std::uint64_t> value) {
    if (value) return value;
    const std::string_view names = parameter.names;
    return fail(Code::invalid, "{}: {}", names.substr(names.rfind(',') + 1), value.error().message);
}

}  // namespace

std::string Arguments::text(const Parameter& parameter, const std::string& otherwise) const {
    return has(parameter) ? values_.at(&parameter).back() : otherwise;
}

std::vector<std::string> Arguments::texts(const Parameter& parameter) const {
    return has(parameter) ? values_.at(&parameter) : std::vector<std::string>();
}

Result<std::uint64_t> Arguments::time(const Parameter& parameter, std::uint64_t min, std::uint64_t max,
                                      std::uint64_t otherwise) const {
    if (!has(parameter)) return otherwise;
    return named(parameter, parse_time(text(parameter), min, max));
}

Result<std::uint64_t> Arguments::number(const Parameter& parameter, std::uint64_t min, std::uint64_t max,
                                        std::uint64_t otherwise) const {
    if (!has(parameter)) return otherwise;
    return named(parameter, parse_number(text(parameter), min, max));
}

Result<std::uint64_t> Arguments::size(const Parameter& parameter, std::uint64_t min,
                                      std::uint64_t max) const {
    if (!has(parameter)) return 0;
    return named(parameter, parse_size(text(parameter), min, max));
}

Result<std::uint64_t> Arguments::bandwidth(const Parameter& parameter) const {
    std::string rate = keyword(text(parameter, "0"));
    if (rate.ends_with("/s")) rate.resize(rate.size() - 2);
    auto bytes = parse_size(rate, 0, kMaxBandwidthLimit);
    if (bytes && *bytes != 0 && *bytes < kMinBandwidthLimit)
        bytes = fail(Code::invalid, "a limit is 0, or at least {} a second; write it like 50M",
                     format_size(kMinBandwidthLimit));
    return named(parameter, bytes);
}

}  // namespace sheepfold::collie

#include "sim/cluster/narrator.h"

#include <map>

namespace sheepfold::sim {
namespace {

using pb::Control;
using wire::Method;

std::string narrate_control(const Control& control) {
    static const std::map<Control::KindCase, std::string_view> names{
        {Control::kFetch, "FETCH"},     {Control::kHistory, "HISTORY"},    {Control::kView, "VIEW"},
        {Control::kRefusal, "REFUSAL"}, {Control::kShutDown, "SHUT_DOWN"}, {Control::kEvict, "EVICT"},
        {Control::kFormat, "FORMAT"},   {Control::kConsent, "CONSENT"},    {Control::kFlush, "FLUSH"},
        {Control::kFlushed, "FLUSHED"}, {Control::kViewAck, "VIEW_ACK"},   {Control::kResume, "RESUME"},
        {Control::kCatalog, "CATALOG"}, {Control::kHurry, "HURRY"}};
    if (control.has_vote()) {
        return fmt::format("{} in round {} after epoch {}", pb::Vote::Kind_Name(control.vote().kind()),
                           control.vote().round(), control.epoch());
    }
    const auto name = names.find(control.kind_case());
    return name == names.end() ? "" : fmt::format("{} in epoch {}", name->second, control.epoch());
}

std::string name_of(Method method) {
    static const std::map<Method, std::string> names{
        {Method::prepare, "prepare"},
        {Method::write, "write"},
        {Method::read, "read"},
        {Method::block_map, "block_map"},
        {Method::mend, "mend"},
        {Method::survey, "survey"},
        {Method::activate, "activate"},
        {Method::list_objects, "list_objects"},
        {Method::purge, "purge"},
        {Method::open_shards, "open_shards"},
        {Method::manifest, "manifest"},
        {Method::pull, "pull"},
        {Method::hand_over, "hand_over"},
        {Method::put_fragment, "put_fragment"},
        {Method::read_fragment, "read_fragment"},
        {Method::find_fragments, "find_fragments"},
    };
    const auto name = names.find(method);
    return name != names.end() ? name->second : fmt::format("{:#06x}", static_cast<unsigned>(method));
}

}  // namespace

Control control_in(const Frame& frame) {
    Control control;
    if (frame.header.method == Method::control) control.ParseFromString(std::string(frame.head));
    return control;
}

bool is_heartbeat(const Frame& frame) {
    const Control control = control_in(frame);
    return control.has_beat() || control.has_echo();
}

std::string narrate(const Frame& frame) {
    const wire::Header& header = frame.header;
    if (header.method == Method::control) return narrate_control(control_in(frame));
    if (header.method == Method::cluster_info || header.method == Method::node_usage) return "";
    std::string words =
        fmt::format("{} #{}{}", name_of(header.method), header.call, frame.reply ? " answered" : "");
    if (header.data_bytes > 0) words += fmt::format(" with {} bytes", header.data_bytes);
    if (header.status != 0) words += fmt::format(": {}", frame.head);
    return words;
}

}  // namespace sheepfold::sim

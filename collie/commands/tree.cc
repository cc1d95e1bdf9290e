#include <map>
#include <ranges>

#include "commands/vdi.h"
#include "output/table.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;

Json lineage_json(const pb::VdiList& list) {
    Json vdis = Json::array();
    for (const pb::VdiInfo& vdi : list.vdis()) vdis.append(vdi_json(vdi).set("parent", vdi.parent()));
    return Json().set("vdis", vdis);
}

/// A VDI's own history runs down one column, so that thousands of snapshots stay readable. Only clones, and
/// the snapshots that a rollback left behind, branch off.
std::string drawn(const pb::VdiList& list) {
    struct Line {
        const pb::VdiInfo* vdi;
        /// What comes before this line's name, and before those that follow on from it.
        std::string lead;
        std::string indent;
    };
    std::map<std::string, std::vector<const pb::VdiInfo*>> children;
    for (const pb::VdiInfo& vdi : list.vdis()) children[vdi.parent()].push_back(&vdi);

    std::string text;
    for (const pb::VdiInfo* root : children[""]) {
        if (!text.empty()) text += '\n';
        for (std::vector<Line> stack{{.vdi = root}}; !stack.empty();) {
            const Line line = std::move(stack.back());
            stack.pop_back();
            text += fmt::format("{}{}  ({}, {})\n", line.lead, full_name(*line.vdi),
                                format_size(line.vdi->size()), local_time(line.vdi->unix_seconds()));
            const std::vector<const pb::VdiInfo*>& below = children[full_name(*line.vdi)];
            const pb::VdiInfo* next = nullptr;
            for (const pb::VdiInfo* child : below) {
                if (child->name() == line.vdi->name() && (next == nullptr || !next->tag().empty()))
                    next = child;
            }
            if (next != nullptr) stack.push_back({next, line.indent, line.indent});
            bool last = next == nullptr;
            for (const pb::VdiInfo* child : std::views::reverse(below)) {
                if (child == next) continue;
                stack.push_back(
                    {child, line.indent + (last ? "`-- " : "|-- "), line.indent + (last ? "    " : "|   ")});
                last = false;
            }
        }
    }
    return text;
}

Result<Report> tree(Session& session, const Arguments& arguments) {
    const auto list = list_vdis(session);
    if (!list) return pass_on(list);
    if (arguments.has(kJson)) return Report{.json = lineage_json(*list)};
    if (!arguments.has(kRaw)) return Report{.text = drawn(*list)};
    Table table(true, {{"Name"}, {"Parent"}});
    for (const pb::VdiInfo& vdi : list->vdis()) table.add({full_name(vdi), vdi.parent()});
    return Report{.text = table.text()};
}

/// In a label, Graphviz also gives a meaning to backslashes and to HTML's entities.
std::string escaped_for_label(std::string_view text) {
    std::string out;
    for (const char letter : text) {
        if (letter == '"' || letter == '\\') out += '\\';
        out += letter;
        if (letter == '&') out += "amp;";
    }
    return out;
}

Result<Report> graph(Session& session, const Arguments& arguments) {
    const auto list = list_vdis(session);
    if (!list) return pass_on(list);
    if (arguments.has(kJson)) return Report{.json = lineage_json(*list)};
    std::map<std::string, std::uint64_t> ids;
    for (const pb::VdiInfo& vdi : list->vdis()) ids[full_name(vdi)] = vdi.id();

    std::string text = "digraph vdis {\n  node [shape=box];\n";
    for (const pb::VdiInfo& vdi : list->vdis()) {
        text += fmt::format("  {} [label=\"{}\\n{}\\n{}\", style={}];\n", vdi.id(),
                            escaped_for_label(full_name(vdi)), format_size(vdi.size()),
                            local_time(vdi.unix_seconds()), vdi.tag().empty() ? "bold" : "rounded");
        if (!vdi.parent().empty()) text += fmt::format("  {} -> {};\n", ids[vdi.parent()], vdi.id());
    }
    return Report{.text = text + "}\n"};
}

}  // namespace

Command tree_command() {
    return {"tree", "Show which VDIs and snapshots rest on which", {}, tree};
}

Command graph_command() {
    return {"graph", "Print the same for Graphviz", {}, graph};
}

}  // namespace sheepfold::collie

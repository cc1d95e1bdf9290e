#include <fmt/format.h>

#include <algorithm>

#include "admin.pb.h"
#include "command.h"
#include "commands/activity.h"
#include "commands/disks.h"
#include "commands/waiting.h"
#include "output/console.h"
#include "output/table.h"
#include "session.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/level.h"
#include "sheepfold/cluster/settings.h"
#include "sheepfold/health/findings.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using wire::Method;

constexpr Parameter kWithOthers{Kind::flag, "-v,--verbose", "With -r, also show nodes that are not members"};
constexpr Parameter kCancel{Kind::flag, "--cancel", "Let a drained node hold data again"};
constexpr Parameter kId{
    Kind::required, "ID",
    "The node's number in 'collie node list', its host's name, its HOST:PORT or its UUID"};
constexpr Parameter kIds{Kind::several, kId.names, kId.help};
constexpr Parameter kFor{Kind::option, "--for", "How long, such as 2h", "TIME", true};
constexpr Parameter kEnd{Kind::flag, "--end", "End it now"};

const char* state_word(pb::Node::State state) {
    switch (state) {
        case pb::Node::TRUSTED: return "trusted";
        case pb::Node::SUSPECTED: return "suspected";
        case pb::Node::UNSTABLE: return "unstable";
        case pb::Node::LEFT: return "left";
        case pb::Node::JOINING: return "joining";
        default: return "unknown";
    }
}

const char* role_word(const pb::Node& node) {
    if (!node.member()) return "non-member";
    return node.master() ? "master" : "member";
}

/// A sheep of the first version names no node's, which gives away its own.
std::string version_of(const pb::Node& node, const std::string& asked) {
    return node.level() != 0 || node.address() != asked ? node.version() : std::string(kFirstVersion);
}

Result<Report> list_nodes(Session& session, const Arguments& arguments) {
    const auto info = session.ask<pb::ClusterInfo>(Method::cluster_info);
    if (!info) return pass_on(info);

    const bool members_only = arguments.has(kRaw) && !arguments.has(kWithOthers);
    const bool raw = arguments.has(kRaw);
    std::vector<Table::Column> columns{{"Id", kRight},     {"Address"}, {"Zone", kRight},
                                       {"Weight", kRight}, {"Role"},    {"Incarnation", kRight},
                                       {"State"},          {"UUID"}};
    // Scripts count on eight fields, and on a number for the zone.
    if (!raw) columns.push_back({"Host"});
    Table table(raw, columns);
    Json members = Json::array();
    Json others = Json::array();
    for (std::uint64_t id = 0; const pb::Node& node : info->nodes()) {
        if (node.member() || !members_only) {
            std::vector<std::string> cells{
                std::to_string(id),
                node.address(),
                raw || node.zone_name().empty() ? std::to_string(node.zone()) : node.zone_name(),
                table.size_cell(node.weight()),
                role_word(node),
                std::to_string(node.incarnation()),
                !raw && node.maintenance_until() != 0
                    ? fmt::format("{},maintenance", state_word(node.state()))
                    : state_word(node.state()),
                node.uuid(),
                node.host_name()};
            cells.resize(columns.size());
            table.add(std::move(cells));
        }
        Json& group = node.member() ? members : others;
        group.append(Json()
                         .set("id", id)
                         .set("address", node.address())
                         .set("uuid", node.uuid())
                         .set("zone", node.zone())
                         .set("weight", node.weight())
                         .set("master", node.master())
                         .set("incarnation", node.incarnation())
                         .set("state", state_word(node.state()))
                         .set("version", version_of(node, to_string(session.address())))
                         .set("host", node.host_name())
                         .set("zone_name", node.zone_name())
                         .set("maintenance_until", node.maintenance_until()));
        ++id;
    }
    return Report{.text = table.text(), .json = Json().set("nodes", members).set("others", others)};
}

std::string percent(std::uint64_t used, std::uint64_t size) {
    if (size == 0) return {};
    return fmt::format("{:.0f}%", 100 * static_cast<double>(used) / static_cast<double>(size));
}

Result<Report> node_info(Session& session, const Arguments& arguments) {
    pb::UsageQuery query;
    query.set_settle(true);
    query.set_with_writable(true);
    const auto usage = session.ask<pb::Usage>(Method::node_usage, wire::to_message(query));
    if (!usage) return pass_on(usage);

    Report report;
    const bool raw = arguments.has(kRaw);
    std::vector<Table::Column> columns{
        {"Id", kRight}, {"Address"}, {"Size", kRight}, {"Used", kRight}, {"Use%", kRight}};
    // Scripts count on five fields.
    if (!raw) columns.push_back({"Room", kRight});
    Table table(raw, columns);
    const auto add_row = [&](const std::string& id, const std::string& address, const health::Space& space) {
        std::vector<std::string> cells{id,
                                       address,
                                       table.size_cell(space.size),
                                       table.size_cell(space.used),
                                       percent(space.used, space.size),
                                       table.size_cell(space.room)};
        cells.resize(columns.size());
        table.add(std::move(cells));
    };
    Json nodes = Json::array();
    health::Space total;
    pb::Health fullness;
    for (std::uint64_t id = 0; const pb::NodeUsage& node : usage->nodes()) {
        const health::Space space = health::space_of(node);
        Json entry = Json()
                         .set("id", id)
                         .set("address", node.address())
                         .set("size", node.size())
                         .set("used", node.used())
                         .set("usable", space.usable)
                         .set("room", space.room)
                         .set("pending", node.pending());
        if (node.error().empty()) {
            add_row(std::to_string(id), node.address(), space);
            health::add_fullness(fullness, node.address(), health::fullest_of(node));
            if (node.out_of_space()) report.warnings.push_back(out_of_space_warning(node));
            total.size += space.size;
            total.used += space.used;
            total.room += space.room;
        } else {
            std::vector<std::string> cells{std::to_string(id), node.address()};
            cells.resize(columns.size());
            table.add(std::move(cells));
            entry.set("error", node.error());
            report.warnings.push_back(
                fmt::format("{} is left out of the total: {}", node.address(), node.error()));
        }
        nodes.append(entry);
        ++id;
    }
    add_row("Total", "", total);
    for (const pb::Finding& finding : fullness.findings()) report.warnings.push_back(finding.message());
    report.text = table.text();
    report.json =
        Json()
            .set("nodes", nodes)
            .set("total", Json().set("size", total.size).set("used", total.used).set("room", total.room));
    if (usage->has_writable()) report.json->set("writable", usage->writable());
    if (usage->has_writable() && !raw && is_watched())
        report.text += fmt::format("\nWith the default copies, about {} more can be written\n",
                                   format_size(usage->writable()));
    return report;
}

Result<std::string> uuid_at_address(const pb::ClusterInfo& info, const std::string& address) {
    std::vector<std::string> uuids;
    for (const pb::Node& node : info.nodes()) {
        if (node.address() == address) uuids.push_back(node.uuid());
    }
    if (uuids.size() == 1) return uuids.front();
    if (uuids.empty()) return fail(Code::missing, "there is no node at {}; see 'collie node list'", address);
    return fail(Code::invalid, "several nodes have had the address {}; choose by UUID: {}", address,
                fmt::join(uuids, ", "));
}

Result<std::vector<std::string>> uuids_in_place(Session& session, std::string_view typed) {
    const auto info = session.ask<pb::ClusterInfo>(Method::cluster_info).value_or(pb::ClusterInfo());
    std::vector<std::string> uuids;
    for (const pb::Node& node : info.nodes()) {
        if (!keyword(typed).empty() &&
            (keyword(node.host_name()) == keyword(typed) || keyword(node.zone_name()) == keyword(typed)))
            uuids.push_back(node.uuid());
    }
    if (!uuids.empty()) return uuids;
    return fail(Code::invalid,
                "ID: {} is not a number, host or zone from 'collie node list', a HOST:PORT or a UUID",
                quoted_text(typed));
}

/// The name of a host or zone stands for all its nodes.
Result<std::vector<std::string>> uuids_of(Session& session, std::string_view typed) {
    const std::string id = keyword(typed);
    if (is_uuid(id)) return std::vector{id};
    const auto row = parse_number(id, 0, UINT32_MAX);
    const auto address = parse_address(id);
    if (!row && !address) return uuids_in_place(session, typed);
    const auto info = session.ask<pb::ClusterInfo>(Method::cluster_info);
    if (!info) return pass_on(info);
    if (address) {
        const auto uuid = uuid_at_address(*info, to_string(address->with_scope(0)));
        if (!uuid) return pass_on(uuid);
        return std::vector{*uuid};
    }
    if (std::cmp_less(*row, info->nodes_size()))
        return std::vector{info->nodes(static_cast<int>(*row)).uuid()};
    return fail(Code::missing, "there is no node {}; see 'collie node list'", *row);
}

Result<pb::NodeRef> chosen_node(Session& session, const Arguments& arguments) {
    const auto uuids = uuids_of(session, arguments.text(kId));
    if (!uuids) return pass_on(uuids);
    if (uuids->size() > 1)
        return fail(Code::invalid, "{} has {} nodes; choose one by HOST:PORT",
                    quoted_text(arguments.text(kId)), uuids->size());
    pb::NodeRef node;
    node.set_uuid(uuids->front());
    return node;
}

Result<Report> kill(Session& session, const Arguments& arguments) {
    const auto node = chosen_node(session, arguments);
    if (!node) return pass_on(node);
    const auto stopping = session.ask<pb::Stopping>(Method::node_kill, wire::to_message(*node));
    if (!stopping) return pass_on(stopping);
    return session.await_stop({stopping->addresses().begin(), stopping->addresses().end()});
}

/// Fails with a transient error while the node still matters.
Result<Report> check_drained(Session& session, const std::string& uuid, wire::Deadline deadline) {
    const auto calm = check_calm(session, deadline);
    if (!calm && calm.error().code == Code::full) {
        return fail(Code::full,
                    "{}. The drain goes on once there is room; 'collie node drain --cancel' ends it",
                    calm.error().message);
    }
    if (!calm) return pass_on(calm);
    const auto node = std::ranges::find(calm->info.nodes(), uuid, &pb::Node::uuid);
    if (node == calm->info.nodes().end() || !node->member()) {
        return fail(Code::failed, "the node has left before it was drained; start it again");
    }
    const auto usage = std::ranges::find(calm->usage.nodes(), node->address(), &pb::NodeUsage::address);
    if (node->weight() != 0 || usage == calm->usage.nodes().end() || usage->used() != 0) {
        return fail(Code::retry, "{} still holds data; the cluster is {}", node->address(),
                    calm->info.description());
    }
    return Report{.text = fmt::format("{} holds no data now, and may be stopped\n", node->address()),
                  .json = Json().set("drained", uuid)};
}

Result<Report> drain(Session& session, const Arguments& arguments) {
    const auto node = chosen_node(session, arguments);
    if (!node) return pass_on(node);
    pb::Drain request;
    *request.mutable_node() = *node;
    request.set_cancel(arguments.has(kCancel));
    const auto done = session.call(Method::node_drain, wire::to_message(request), session.deadline());
    if (!done) return pass_on(done);
    if (request.cancel()) return Report{.json = Json().set("cancelled", node->uuid())};
    // Moving a real disk takes hours.
    auto report = poll_until(arguments.has(kTimeout) ? session.deadline() : wire::Deadline::max(),
                             [&] { return check_drained(session, node->uuid(), session.deadline()); });
    if (report && arguments.has(kRaw)) report->text.clear();
    return report;
}

Result<Report> lost(Session& session, const Arguments& arguments) {
    const auto node = chosen_node(session, arguments);
    if (!node) return pass_on(node);
    const auto done = session.ask<pb::Warnings>(Method::node_lost, wire::to_message(*node));
    if (!done) return pass_on(done);
    return Report{.json = Json().set("lost", node->uuid()),
                  .warnings = {done->warnings().begin(), done->warnings().end()}};
}

Result<Report> ok_to_stop(Session& session, const Arguments& arguments) {
    pb::NodeRefs request;
    for (const std::string& typed : arguments.texts(kIds)) {
        const auto uuids = uuids_of(session, typed);
        if (!uuids) return pass_on(uuids);
        for (const std::string& uuid : *uuids) request.add_nodes()->set_uuid(uuid);
    }
    const auto able = session.ask<pb::Warnings>(Method::node_ok_to_stop, wire::to_message(request));
    if (!able) return Report{.json = Json().set("ok", false), .failure = able.error()};
    return Report{.text = arguments.has(kRaw) ? "" : "The others can serve all I/O\n",
                  .json = Json().set("ok", true),
                  .warnings = {able->warnings().begin(), able->warnings().end()}};
}

Result<Report> maintenance(Session& session, const Arguments& arguments) {
    if (arguments.has(kFor) == arguments.has(kEnd))
        return fail(Code::invalid, "give either --for TIME or --end");
    const auto seconds = arguments.time(kFor, 1, kSecondsPerYear);
    if (!seconds) return pass_on(seconds);
    const auto node = chosen_node(session, arguments);
    if (!node) return pass_on(node);
    pb::Maintenance request;
    *request.mutable_node() = *node;
    request.set_seconds(*seconds);
    const auto done = session.ask<pb::Warnings>(Method::node_maintenance, wire::to_message(request));
    if (!done) return pass_on(done);
    return Report{.json = Json().set("uuid", node->uuid()).set("seconds", *seconds),
                  .warnings = {done->warnings().begin(), done->warnings().end()}};
}

}  // namespace

Family node_family() {
    return {
        "node",
        "Inspect and stop nodes",
        {
            {"list", "Show the members, and after them the other nodes known", {&kWithOthers}, list_nodes},
            {"info", "Show how much space each member has and uses", {}, node_info},
            stat_command(),
            recovery_command(),
            disks_command(),
            {"drain",
             "Move all data off a node, and wait until it is safe elsewhere",
             {&kId, &kCancel},
             drain},
            {"ok-to-stop",
             "Exit with 0 only if the others could serve all I/O without these",
             {&kIds},
             ok_to_stop},
            {"maintenance",
             "Let a node be absent for a while with no data moving",
             {&kId, &kFor, &kEnd},
             maintenance},
            {"kill", "Stop one node cleanly", {&kId}, kill},
            {"lost", "Declare that an absent node will not return", {&kId}, lost},
        }};
}

}  // namespace sheepfold::collie

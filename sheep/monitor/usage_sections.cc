#include "monitor/usage_sections.h"

#include "monitor/html.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/base/units.h"
#include "sheepfold/cluster/storage.h"

namespace sheepfold::monitor {
namespace {

using Slot = pb::Activity::Slot;

constexpr int kSlotsAMinute = 6;
constexpr int kFewestSlotsShown = 5 * kSlotsAMinute;
constexpr double kChartWidth = 480;
constexpr double kChartHeight = 100;

struct Chart {
    std::string_view id;
    std::string_view title;
    std::string_view unit;
    int decimals;
    double (*reads)(const Slot&);
    double (*writes)(const Slot&);
};

constexpr Chart kIopsChart{"iops",
                           "Requests",
                           "a second",
                           0,
                           [](const Slot& slot) { return slot.reads(); },
                           [](const Slot& slot) { return slot.writes(); }};
constexpr Chart kLatencyChart{
    "latency",
    "Mean latency",
    "ms",
    2,
    [](const Slot& slot) { return slot.reads() > 0 ? 1000 * slot.read_seconds() / slot.reads() : 0; },
    [](const Slot& slot) { return slot.writes() > 0 ? 1000 * slot.write_seconds() / slot.writes() : 0; }};

/// The newest slot is at the right.
std::string draw(const Chart& chart, const pb::Activity& activity, int slots) {
    double peak = 0;
    for (int age = 0; age < slots; ++age)
        peak = std::max({peak, chart.reads(activity.history(age)), chart.writes(activity.history(age))});
    const auto line = [&](std::string_view kind, double (*value)(const Slot&)) {
        std::string points;
        for (int age = 0; age < slots; ++age) {
            points += fmt::format(
                "{:.1f},{:.1f} ", kChartWidth * (1 - static_cast<double>(age) / slots),
                peak > 0 ? kChartHeight * (1 - value(activity.history(age)) / peak) : kChartHeight);
        }
        return fmt::format(R"(<polyline class={} points="{}"/>)", kind, points);
    };
    return fmt::format(
        R"(<figure id={0}><figcaption>{1}: <b class=reads>reads</b> and <b class=writes>writes</b></figcaption>)"
        R"(<svg role=img aria-label="{1}" viewBox="0 -16 {2} 132"><text y=-4>{4:.{5}f} {6}</text>)"
        R"(<line x2="{2}"/><line x2="{2}" y1="{3}" y2="{3}"/>{7}{8}<text y=113>{9} min ago</text>)"
        R"(<text x={2} y=113 text-anchor=end>now</text></svg></figure>)",
        chart.id, chart.title, kChartWidth, kChartHeight, peak, chart.decimals, chart.unit,
        line("reads", chart.reads), line("writes", chart.writes), slots / kSlotsAMinute);
}

std::string busiest_vdis(const pb::Activity& activity) {
    std::string rows;
    for (const pb::VdiActivity* vdi : busiest(activity, kTopVdis)) {
        if (vdi->recent_iops() == 0) break;
        rows += fmt::format("<tr><td class=name><bdi>{}</bdi><td class=number>{:.1f}\n", escaped(vdi->name()),
                            vdi->recent_iops());
    }
    if (rows.empty()) return note("None has been used in the last 10 s.");
    return "<table id=busiest><thead><tr><th>Busiest<th class=number>Requests a second<tbody>\n" + rows +
           "</table>";
}

std::string largest_vdis(const pb::VdiList& list) {
    std::string rows;
    for (const pb::VdiInfo& vdi : list.vdis()) {
        rows += fmt::format("<tr><td class=name><bdi>{}</bdi>{}<td class=number>{}\n", escaped(vdi.name()),
                            vdi.orphaned() ? " (deleted)" : "", format_size(vdi.used_with_snapshots()));
    }
    if (rows.empty()) return note("None holds any data.");
    return "<table id=largest><thead><tr><th>Largest<th class=number>A copy, with snapshots<tbody>\n" + rows +
           "</table>";
}

std::string disk_rows(const pb::NodeUsage& node) {
    std::string rows;
    for (const pb::Disk& disk : node.disks()) {
        const bool is_read = disk.state() != pb::Disk::FAILED && disk.state() != pb::Disk::MISSING;
        rows += fmt::format(
            "<tr><td>{0}<td class=name><bdi>{1}</bdi><td class={2}>{2}<td>{3} of {4}<td class=name>{5}\n",
            escaped(node.address()), escaped(disk.path()), health::word_for(disk.state()),
            is_read ? format_size(disk.used()) : "?", format_size(disk.size()), escaped(disk.trouble()));
    }
    return rows;
}

}  // namespace

std::string capacity(const Snapshot& snapshot, const Inventory& inventory) {
    if (!inventory.usage) return unknown(inventory.usage.error());
    health::Space total;
    for (const pb::NodeUsage& node : inventory.usage->nodes()) {
        total.size += node.size();
        total.used += node.used();
    }
    return fmt::format(
        "<p><meter low=0.7 high=0.8 optimum=0 value={:.3f}></meter> {} of {} are in use. Guests can write "
        "about <b>{}</b> more, at -c {}.</p>\n",
        static_cast<double>(total.used) / static_cast<double>(std::max<std::uint64_t>(total.size, 1)),
        format_size(total.used), format_size(total.size), format_size(inventory.usage->writable()),
        describe_copies(snapshot.cluster.copies(), snapshot.cluster.storage()));
}

std::string load_charts(const Inventory& inventory) {
    if (!inventory.activity) return unknown(inventory.activity.error());
    const pb::Activity& activity = *inventory.activity;
    int slots = activity.history_size();
    while (slots > kFewestSlotsShown &&
           activity.history(slots - 1).reads() + activity.history(slots - 1).writes() == 0)
        --slots;
    slots =
        std::min(activity.history_size(), static_cast<int>(divide_up(slots, kSlotsAMinute)) * kSlotsAMinute);
    std::string html = "<div class=pair>" + draw(kIopsChart, activity, slots) +
                       draw(kLatencyChart, activity, slots) + "</div>\n";
    for (const std::string& warning : activity.warnings()) html += note(warning);
    return html;
}

std::string top_vdis(const Inventory& inventory) {
    if (!inventory.activity) return unknown(inventory.activity.error());
    return "<div class=pair>" + busiest_vdis(*inventory.activity) +
           (inventory.largest ? largest_vdis(*inventory.largest) : unknown(inventory.largest.error())) +
           "</div>\n";
}

std::string disk_table(const Snapshot& snapshot, const Inventory& inventory) {
    std::string rows;
    if (inventory.usage) {
        for (const pb::NodeUsage& node : inventory.usage->nodes()) rows += disk_rows(node);
    } else {
        rows = disk_rows(snapshot.self);
    }
    if (rows.empty()) return note("None is known now.");
    return "<table><thead><tr><th>Node<th>Path<th>State<th>Use<th>Trouble<tbody>\n" + rows + "</table>";
}

}  // namespace sheepfold::monitor

#include "monitor/monitor.h"

#include "monitor/metrics.h"
#include "monitor/status_page.h"

namespace sheepfold::monitor {
namespace {

Task<std::string> status_page(api::Context& node) {
    const Snapshot snapshot = co_await take_snapshot(node, Freshness::fresh);
    const Inventory inventory = co_await take_inventory(node, snapshot);
    co_return render_status_page(snapshot, inventory, wall_time());
}

Task<std::string> metrics(api::Context& node, const TrafficSource& nbd) {
    const Snapshot snapshot = co_await take_snapshot(node, Freshness::may_be_stale);
    const frontend::Traffic traffic = co_await nbd();
    pb::ActivityQuery own;
    own.set_local_only(true);
    const api::Caller scraper;
    const auto activity = co_await api::vdi_activity(node, own, scraper);
    co_return render_metrics(snapshot, traffic, activity.value_or(pb::Activity()));
}

}  // namespace

void publish(HttpServer& http, api::Context& node, const TrafficSource& nbd) {
    http.add_page("/", "text/html; charset=utf-8", [&node] { return status_page(node); });
    http.add_page("/metrics", "text/plain; version=0.0.4; charset=utf-8",
                  [&node, nbd] { return metrics(node, nbd); });
    http.start();
}

}  // namespace sheepfold::monitor

#include "monitor/monitor.h"

#include "monitor/metrics.h"
#include "monitor/status_page.h"

namespace sheepfold::monitor {
namespace {

Task<std::string> status_page(net::Handler& admin) {
    const Snapshot snapshot = co_await take_snapshot(admin, Freshness::fresh);
    const Inventory inventory = co_await take_inventory(admin, snapshot);
    co_return render_status_page(snapshot, inventory, wall_time());
}

Task<std::string> metrics(net::Handler& admin, const nbd::Server& nbd) {
    const Snapshot snapshot = co_await take_snapshot(admin, Freshness::may_be_stale);
    co_return render_metrics(snapshot, nbd.traffic(), nbd.connections());
}

}  // namespace

void publish(HttpServer& http, net::Handler& admin, const nbd::Server& nbd) {
    http.add_page("/", "text/html; charset=utf-8", [&admin] { return status_page(admin); });
    http.add_page("/metrics", "text/plain; version=0.0.4; charset=utf-8",
                  [&admin, &nbd] { return metrics(admin, nbd); });
    http.start();
}

}  // namespace sheepfold::monitor

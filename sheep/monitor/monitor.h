#pragma once

#include <functional>

#include "api/management.h"
#include "frontend/traffic.h"
#include "monitor/http_server.h"

/// The HTTP port: it takes a `Snapshot` from the management service, and renders it as metrics or as the
/// status page.
namespace sheepfold::monitor {

using TrafficSource = std::function<Task<frontend::Traffic>()>;

/// Serves the status page and the metrics of a node, until the process ends.
void publish(HttpServer& http, api::Context& node, const TrafficSource& nbd);

}  // namespace sheepfold::monitor

#pragma once

#include "api/management.h"
#include "frontend/nbd/server.h"
#include "monitor/http_server.h"

namespace sheepfold::monitor {

/// Serves the status page and the metrics of a node, until the process ends.
void publish(HttpServer& http, api::Context& node, nbd::Server& nbd);

}  // namespace sheepfold::monitor

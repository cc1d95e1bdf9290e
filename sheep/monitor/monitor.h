#pragma once

#include "frontend/nbd/server.h"
#include "monitor/http_server.h"
#include "net/handler.h"

namespace sheepfold::monitor {

/// Serves the status page and the metrics of a node, until the process ends.
void publish(HttpServer& http, net::Handler& admin, const nbd::Server& nbd);

}  // namespace sheepfold::monitor

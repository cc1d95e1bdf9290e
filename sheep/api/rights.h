#pragma once

#include "api/context.h"
#include "api/management.h"

namespace sheepfold::api {

/// Code::denied unless the rights of a named client cover the request. A new kind of request is covered only
/// once rights.cc lists it.
Result<> check_rights(const catalog::Catalog& catalog, const std::string& client, wire::Method method,
                      const wire::Message& request);

}  // namespace sheepfold::api

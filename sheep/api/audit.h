#pragma once

#include "api/management.h"
#include "control/catalog/catalog.h"

/// The words of `cluster log`. They are chosen where an order is given, so that all members store the same.
namespace sheepfold::api {

catalog::LogEntry entry_by(const Caller& caller, std::string what);
/// `catalog` is from before the action.
catalog::Order order_by(const Caller& caller, catalog::Action action, const catalog::Catalog& catalog);
/// As collie takes them, each after a space.
std::string options_for(unsigned copies, const StorageWish& storage);

}  // namespace sheepfold::api

#pragma once

#include <set>
#include <string>
#include <string_view>

#include "mapping/device.h"

/// The stable paths of devices, in /dev/sheepfold.
namespace sheepfold::collie::mapping {

/// One harmless part of a path, spelt as in /dev/disk/by-label: a slash, a blank or a leading dot is \xNN.
std::string escaped(std::string_view text);
std::string unescaped(std::string_view text);

std::string link_path(const std::string& link_name);
Result<> make_link(const std::string& link_name, Device device);
void remove_links_but(const std::set<std::string>& link_names);

}  // namespace sheepfold::collie::mapping

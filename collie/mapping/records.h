#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "mapping/connection.h"
#include "mapping/device.h"

/// What this host has mapped. The kernel keeps a label on each device, and a file of that name under /run has
/// the rest, in the form that udev imports. Both outlive the mapper, and neither outlives the boot.
namespace sheepfold::collie::mapping {

struct Mapping {
    Target target;
    /// As of the last `vdi map`.
    std::string name;
    std::string tag;
    /// In /dev/sheepfold. Empty if it has none.
    std::string link_name;
    Device device;

    [[nodiscard]] std::string backend() const;
    [[nodiscard]] std::string full_name() const { return tag.empty() ? name : name + '@' + tag; }
    [[nodiscard]] std::string link() const;
    /// False once it has been unmapped.
    [[nodiscard]] bool is_current() const;
};

/// Keeps other commands from mapping and unmapping while it is held.
Result<Descriptor> lock_mappings();
/// By device.
std::vector<Mapping> list_mappings();
Result<> save_mapping(const Mapping& mapping);
/// With its link.
void forget_mapping(const Mapping& mapping);
/// They would lead to whatever is mapped next.
void remove_stale_links();

/// Held by the device's one mapper, and by its children. Code::exists if another process has it.
Result<Descriptor> take_mapper_seat(const Mapping& mapping);
void note_mapper(const Descriptor& seat, pid_t mapper);
/// 0 if it has none.
pid_t mapper_of(const Mapping& mapping);

}  // namespace sheepfold::collie::mapping

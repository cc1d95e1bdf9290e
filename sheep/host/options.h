#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/log.h"
#include "control/group/drivers.h"
#include "sheepfold/base/address.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/io/key.h"
#include "storage/disks/folders.h"

namespace sheepfold::host {

/// A TCP address or the path of a Unix socket.
using Endpoint = std::variant<Address, std::filesystem::path>;

/// The command line, checked and with its defaults filled in. Paths are absolute.
struct Options {
    std::filesystem::path directory;
    Address bind;
    /// Without a scope.
    Address advertised;
    /// The interface through which link-local peers are reached: that of this sheep's own address.
    std::uint32_t scope = 0;
    Zone zone;
    /// Empty if it was given as a number.
    std::string zone_name;
    group::Choice cluster;
    std::vector<Endpoint> nbd;
    /// These stay closed until the cluster has a client.
    std::vector<Address> nbd_for_clients;
    std::optional<Address> nvme;
    std::optional<Address> http;
    std::optional<Key> key;
    /// Null unless NBD over TCP needs TLS.
    std::shared_ptr<const KeyRing> nbd_keys;
    /// None stands for the size of the file system.
    std::optional<std::uint64_t> disk_space;
    std::vector<disks::NamedDisk> disks;
    /// 0 for one a disk.
    unsigned threads = 0;
    std::optional<std::uint64_t> cache;
    bool gateway = false;
    bool foreground = false;
    std::optional<std::filesystem::path> pid_file;
    log::Level log_level = log::Level::info;
    /// What was asked for and is not done.
    std::vector<std::string> warnings;
};

/// What --help, --version or --check-config asks for in place of a start.
struct Printout {
    std::string text;
};

using Invocation = std::variant<Options, Printout>;

/// `arguments` are those after the program's name. Every failure is a usage error.
Result<Invocation> parse_command_line(const std::vector<std::string>& arguments);

}  // namespace sheepfold::host

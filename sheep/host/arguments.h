#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/config_file.h"
#include "sheepfold/base/error.h"

namespace sheepfold::host {

/// The command line, sorted by option but not yet interpreted.
struct Arguments {
    std::optional<std::string> directory;
    std::optional<std::string> port;
    std::optional<std::string> zone;
    std::optional<std::string> cluster;
    std::optional<std::string> bind;
    std::optional<std::string> advertised;
    std::vector<std::string> nbd;
    std::optional<std::string> disk_space;
    std::vector<std::string> disks;
    std::optional<std::string> threads;
    std::optional<std::string> cache;
    std::optional<std::string> nvme;
    std::optional<std::string> http;
    std::optional<std::string> key_file;
    std::optional<std::string> nbd_psk;
    std::optional<std::string> pid_file;
    std::optional<std::string> log_level;
    bool gateway = false;
    bool insecure = false;
    bool foreground = false;
    bool check_config = false;
    /// The answer to --help or --version.
    std::optional<std::string> printout;
    Origins origins;
};

Result<Arguments> sort_arguments(std::vector<std::string> words);

}  // namespace sheepfold::host

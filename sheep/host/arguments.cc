#include "host/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "node/node.h"
#include "sheepfold/base/units.h"

namespace sheepfold::host {
namespace {

/// Hands CLI11 one item for each option, since it would quietly drop a name that comes again later.
class ConfigReader final : public CLI::ConfigBase {
public:
    ConfigReader(const CLI::App& app, Origins& origins) : app_(app), origins_(origins) {}

    std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
        const auto path = app_.get_config_ptr()->as<std::string>();
        const auto entries = parse_config(std::string(std::istreambuf_iterator<char>(input), {}), path);
        if (!entries) throw CLI::ConfigError(entries.error().message);
        std::vector<CLI::ConfigItem> items;
        for (const ConfigEntry& entry : *entries) {
            const CLI::Option* option = option_named(entry.name);
            if (option == nullptr || !option->get_configurable()) {
                throw CLI::ConfigError(
                    fmt::format("{}:{}: the file cannot set {}; use the long name of an option", path,
                                entry.line, quoted_text(entry.name)));
            }
            if (!option->empty()) continue;  // The command line wins.
            origins_.add(option->get_name(), path, entry.line);
            const std::string name = option->get_single_name();
            auto item = std::ranges::find(items, name, &CLI::ConfigItem::name);
            if (item == items.end()) item = items.insert(item, {.name = name});
            item->inputs.insert(item->inputs.end(), entry.values.begin(), entry.values.end());
            if (option->get_expected_min() == 0 && item->inputs.size() > 1) {
                throw CLI::ArgumentMismatch(option->get_name());
            }
        }
        return items;
    }

private:
    [[nodiscard]] const CLI::Option* option_named(const std::string& name) const {
        if (name == "dir") return app_.get_option_no_throw("DIR");
        if (name.starts_with('-')) return app_.get_option_no_throw(name);
        return app_.get_option_no_throw((name.size() == 1 ? "-" : "--") + name);
    }

    const CLI::App& app_;
    Origins& origins_;
};

void declare_options(CLI::App& app, Arguments& into) {
    const auto text = [&app](const char* names, const char* kind, std::optional<std::string>& value,
                             const std::string& help) {
        const auto keep = [&value](const std::string& given) { value = given; };
        app.add_option_function<std::string>(names, keep, help)->type_name(kind);
    };
    text("DIR", "", into.directory, "The node's own directory, created if need be");
    text("-p,--port", "PORT", into.port,
         fmt::format("Port for peers and collie, from 1 to 65535 (default {})", kDefaultPort));
    text("-z,--zone", "ZONE", into.zone,
         "Failure domain: a name, or a number from 0 to 4294967295 (default: one a host)");
    text("-c,--cluster", "DRIVER", into.cluster, "local[:PATH] or corosync[:GROUP] (default local)");
    text("-b,--bindaddr", "ADDRESS", into.bind, "Address to listen on (default: --myaddr, or 127.0.0.1)");
    text("-y,--myaddr", "ADDRESS", into.advertised, "Address to advertise (default: --bindaddr)");
    app.add_option("--nbd", into.nbd, "[ADDRESS:]PORT, unix:PATH or off; may repeat (default: --port + 3809)")
        ->type_name("WHERE")
        ->allow_extra_args(false);
    text("--nvme", "WHERE", into.nvme, "[ADDRESS:]PORT for NVMe over TCP, usually 4420, or off (default)");
    text("-s,--disk-space", "SIZE", into.disk_space,
         fmt::format("Most that DIR may take as a disk, from {} to {} (default: its file system)",
                     format_size(kMinStoreBytes), format_size(kMaxStoreBytes)));
    app.add_option("--disk", into.disks,
                   "PATH[,size=SIZE][,class=NAME]: a folder on a disk; may repeat (default: DIR)")
        ->type_name("DISK")
        ->allow_extra_args(false);
    text("--threads", "NUMBER", into.threads,
         fmt::format("Data threads, from 1 to {} (default: one a disk, up to the cores)", kMaxThreads));
    text("--cache", "SIZE", into.cache,
         "Memory for the index, over all disks (default: 64M a disk, or 64M a TiB if more)");
    app.add_flag("-g,--gateway", into.gateway, "Vote and serve clients, but store no objects");
    text("--http", "WHERE", into.http, "[ADDRESS:]PORT for metrics and the status page (default: off)");
    text("--key-file", "FILE", into.key_file, "The cluster's secret, from 'collie cluster keygen'");
    text("--nbd-psk", "FILE", into.nbd_psk, "Keys of NBD clients, which must then use TLS over TCP");
    app.add_flag("--insecure", into.insecure, "Allow addresses other than loopback without a key");
    app.add_flag("-f,--foreground", into.foreground, "Stay in the foreground, and log to stderr too");
    text("-P,--pidfile", "FILE", into.pid_file, "Write the pid here as well as to DIR/sheep.pid");
    text("-l,--loglevel", "LEVEL", into.log_level, "debug, info, warning or error (default info)");
    app.set_config("--config", "", "Read options from NAME = VALUE lines; the command line wins")
        ->type_name("FILE");
    app.add_flag("--check-config", into.check_config, "Check the options, the file and the keys, and exit")
        ->configurable(false);
    app.config_formatter(std::make_shared<ConfigReader>(app, into.origins));
    app.set_version_flag("-v,--version", "sheep " SHEEPFOLD_VERSION, "Print the version and exit");
}

/// CLI11 begins the message with the option's name, and does not say which values it takes.
std::string explain_mismatch(CLI::App& app, const std::string& message) {
    const CLI::Option* option = app.get_option_no_throw(message.substr(0, message.find(':')));
    if (option == nullptr) return message;
    return fmt::format("{} takes one value{}. {}", option->get_name(),
                       app.count("--config") > 0 ? ", in quotes if it has spaces" : "",
                       option->get_description());
}

}  // namespace

Result<Arguments> sort_arguments(std::vector<std::string> words) {
    Arguments arguments;
    CLI::App app("Runs one node of a Sheepfold cluster, with its state in DIR.", "sheep");
    declare_options(app, arguments);
    app.allow_extras()->allow_config_extras(CLI::config_extras_mode::error);
    std::ranges::reverse(words);  // CLI11 takes them from the back.
    try {
        app.parse(words);
    } catch (const CLI::CallForHelp&) {
        return Arguments{.printout = app.help()};
    } catch (const CLI::CallForVersion& version) {
        return Arguments{.printout = fmt::format("{}\n", version.what())};
    } catch (const CLI::ArgumentMismatch& mismatch) {
        return fail(Code::invalid, "{}", arguments.origins.locate(explain_mismatch(app, mismatch.what())));
    } catch (const CLI::ConfigError& error) {
        return fail(Code::invalid, "{}", error.what());
    } catch (const CLI::ParseError& error) {
        return fail(Code::invalid, "{}", arguments.origins.locate(error.what()));
    }
    for (const std::string& extra : app.remaining()) {
        if (extra == "--") continue;
        if (extra.starts_with('-')) return fail(Code::invalid, "there is no option {}", quoted_text(extra));
        return fail(Code::invalid, "a sheep has one DIR, so {} is one too many", quoted_text(extra));
    }
    return arguments;
}

}  // namespace sheepfold::host

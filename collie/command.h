#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "output/json.h"
#include "sheepfold/base/error.h"

/// collie: command_line.h finds the `Command` that was typed. Those are in commands/, ask a sheep through the
/// `Session`, and return a `Report`, which output/ prints as text or JSON. transfer/ moves the contents of
/// VDIs.
namespace sheepfold::collie {

class Session;

/// An option or a positional argument, as --help shows it.
struct Parameter {
    /// An option that is `repeatable` counts each time. `several` takes one or more positionals, and `any`
    /// also none.
    enum class Kind : std::uint8_t { flag, option, repeatable, required, optional, several, any };

    Kind kind;
    /// "-c,--copies", or "NAME" for a positional.
    const char* names;
    const char* help;
    /// What an option's value is called.
    const char* value_name = "";
    /// A size or a time, whose unit may come as a word of its own.
    bool has_unit = false;
};

/// What the user typed. Errors name the parameter and what it allows.
class Arguments {
public:
    void set(const Parameter& parameter, std::vector<std::string> texts) {
        values_[&parameter] = std::move(texts);
    }

    [[nodiscard]] bool has(const Parameter& parameter) const { return values_.contains(&parameter); }
    [[nodiscard]] std::string text(const Parameter& parameter, const std::string& otherwise = {}) const;
    [[nodiscard]] std::vector<std::string> texts(const Parameter& parameter) const;
    /// In seconds.
    [[nodiscard]] Result<std::uint64_t> time(const Parameter& parameter, std::uint64_t min, std::uint64_t max,
                                             std::uint64_t otherwise = 0) const;
    [[nodiscard]] Result<std::uint64_t> number(const Parameter& parameter, std::uint64_t min,
                                               std::uint64_t max, std::uint64_t otherwise = 0) const;
    /// Zero if it was not given.
    [[nodiscard]] Result<std::uint64_t> size(const Parameter& parameter, std::uint64_t min,
                                             std::uint64_t max) const;
    /// Bytes a second, as 50M or 50M/s. Zero, which is no limit, if it was not given.
    [[nodiscard]] Result<std::uint64_t> bandwidth(const Parameter& parameter) const;

private:
    std::map<const Parameter*, std::vector<std::string>> values_;
};

/// What a command has to say, in both forms.
struct Report {
    std::string text;
    /// None if stdout carries a VDI's contents.
    std::optional<Json> json = Json();
    std::vector<std::string> warnings;
    /// The command fails with this, once the rest is printed.
    std::optional<Error> failure;
};

struct Command {
    std::string name;
    std::string help;
    std::vector<const Parameter*> parameters;
    Result<Report> (*run)(Session& session, const Arguments& arguments) = nullptr;
    /// Instead of `run`.
    std::vector<Command> commands;
    /// Its stdout is a VDI's contents, and takes no JSON.
    bool streams = false;
};

struct Family {
    std::string name;
    std::string help;
    std::vector<Command> commands;
};

Family cluster_family();
Family node_family();
Family vdi_family();
Family client_family();
Family backup_family();
Family mirror_family();

// Every command takes these.
inline constexpr Parameter kAddress{Parameter::Kind::option, "-a,--address",
                                    "HOST or HOST:PORT of the sheep to ask (default 127.0.0.1)", "ADDRESS"};
inline constexpr Parameter kPort{Parameter::Kind::option, "-p,--port", "Its port (default 7000)", "PORT"};
inline constexpr Parameter kKeyFile{Parameter::Kind::option, "--key-file",
                                    "The cluster's key, or a client's (default $SHEEPFOLD_KEY_FILE)", "FILE"};
inline constexpr Parameter kTimeout{Parameter::Kind::option, "--timeout",
                                    "How long to wait for each answer (default 30 s)", "TIME", true};
inline constexpr Parameter kRaw{Parameter::Kind::flag, "-r,--raw",
                                "For scripts: no headers, single spaces, bytes"};
inline constexpr Parameter kJson{Parameter::Kind::flag, "--json", "Print one JSON object"};

}  // namespace sheepfold::collie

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
    enum class Kind : std::uint8_t { flag, option, required, optional };

    Kind kind;
    /// "-c,--copies", or "NAME" for a positional.
    const char* names;
    const char* help;
    /// What an option's value is called.
    const char* value_name = "";
};

/// What the user typed. Errors name the parameter and what it allows.
class Arguments {
public:
    void set(const Parameter& parameter, std::string text) { values_[&parameter] = std::move(text); }

    [[nodiscard]] bool has(const Parameter& parameter) const { return values_.contains(&parameter); }
    [[nodiscard]] std::string text(const Parameter& parameter, const std::string& otherwise = {}) const;
    [[nodiscard]] Result<std::uint64_t> number(const Parameter& parameter, std::uint64_t min,
                                               std::uint64_t max, std::uint64_t otherwise = 0) const;
    /// Zero if it was not given.
    [[nodiscard]] Result<std::uint64_t> size(const Parameter& parameter, std::uint64_t min,
                                             std::uint64_t max) const;

private:
    std::map<const Parameter*, std::string> values_;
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
};

struct Family {
    std::string name;
    std::string help;
    std::vector<Command> commands;
};

Family cluster_family();
Family node_family();
Family vdi_family();

// Every command takes these.
inline constexpr Parameter kAddress{Parameter::Kind::option, "-a,--address",
                                    "Host of the sheep to ask (default 127.0.0.1)", "ADDRESS"};
inline constexpr Parameter kPort{Parameter::Kind::option, "-p,--port", "Its port (default 7000)", "PORT"};
inline constexpr Parameter kKeyFile{Parameter::Kind::option, "--key-file",
                                    "The cluster's secret (default $SHEEPFOLD_KEY_FILE)", "FILE"};
inline constexpr Parameter kTimeout{Parameter::Kind::option, "--timeout",
                                    "How long to wait for each answer (default 30)", "SECONDS"};
inline constexpr Parameter kRaw{Parameter::Kind::flag, "-r,--raw",
                                "For scripts: no headers, single spaces, bytes"};
inline constexpr Parameter kJson{Parameter::Kind::flag, "--json", "Print one JSON object"};

}  // namespace sheepfold::collie

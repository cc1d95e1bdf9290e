#include "command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <array>

#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "spelling.h"

namespace sheepfold::collie {
namespace {

constexpr std::array kCommonOptions{&kAddress, &kPort, &kKeyFile, &kTimeout, &kRaw, &kJson};
constexpr const char* kCommonFooter =
    "Every command also takes -a ADDRESS, -p PORT, --key-file FILE, --timeout TIME, -r and --json.";
constexpr const char* kExitCodes =
    "Exit codes: 0 done, 1 failed, 2 node unreachable or cluster not serving, 3 exists, 4 full,\n"
    "5 missing, 64 usage. See collie(8).";

/// Never suggested for a word that is only like them.
constexpr std::array<std::string_view, 14> kDestructive{
    "delete", "demote", "empty-trash", "format",   "kill",     "lost",   "promote",
    "prune",  "rekey",  "remove",      "rollback", "shutdown", "unplug", "write"};

/// What other tools call them.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kSynonyms{
    {{"collie cluster status", "collie cluster info"},
     {"collie node status", "collie node list"},
     {"collie vdi info", "collie vdi status"},
     {"collie vdi show", "collie vdi status"},
     {"collie vdi trash", "collie vdi list --trash"}}};

template <typename Item>
std::vector<std::string> names_of(const std::vector<Item>& items) {
    std::vector<std::string> names;
    names.reserve(items.size());
    for (const Item& item : items) names.push_back(item.name);
    return names;
}

class Parser {
public:
    explicit Parser(const std::vector<Family>& families) : families_(families) {
        // Subcommands inherit these. Left-over words are judged here, to be answered with a suggestion.
        app_.fallthrough()->allow_extras()->ignore_case()->require_subcommand(0, 1);
        app_.set_version_flag("--version", "collie " SHEEPFOLD_VERSION, "Print the version and exit");
        for (const Parameter* parameter : kCommonOptions) declare(app_, *parameter);
        app_.footer(kExitCodes);
        for (const Family& family : families) {
            CLI::App* branch = app_.add_subcommand(family.name, family.help)->footer(kCommonFooter);
            declare(*branch, family.commands);
        }
    }

    Result<Invocation> parse(std::vector<std::string> words) {
        std::ranges::reverse(words);  // CLI11 takes them from the back.
        try {
            app_.parse(words);
        } catch (const CLI::CallForVersion& version) {
            return Invocation{.help = fmt::format("{}\n", version.what())};
        } catch (const CLI::CallForHelp&) {
            return Invocation{.help = help()};
        } catch (const CLI::ParseError& error) {
            return misuse(error.what());
        }
        std::vector<std::string> extras = app_.remaining(true);
        std::erase(extras, "--");

        const Family* family = chosen(app_, families_);
        if (family == nullptr) return no_command(names_of(families_), extras);
        const Command* command = chosen(*app_.get_subcommand(family->name), family->commands);
        if (command == nullptr) return no_command(names_of(family->commands), extras);
        if (const Command* group = command; group->run == nullptr) {
            command =
                chosen(*app_.get_subcommand(family->name)->get_subcommand(group->name), group->commands);
            if (command == nullptr) return no_command(names_of(group->commands), extras);
        }
        if (!extras.empty()) return misuse(fmt::format("did not expect {}", quoted_text(extras.front())));

        Invocation invocation{.command = command};
        for (const auto& [option, parameter] : declared_) {
            if (option->count() > 0) invocation.arguments.set(*parameter, option->results());
        }
        return invocation;
    }

    /// Whether the word has gone to a parameter that is no size or time.
    [[nodiscard]] bool takes_as_text(const std::string& word) const {
        return std::ranges::any_of(declared_, [&](const auto& entry) {
            return !entry.second->has_unit && std::ranges::count(entry.first->results(), word) > 0;
        });
    }

private:
    void declare(CLI::App& branch, const std::vector<Command>& commands) {
        for (const Command& command : commands) {
            CLI::App* leaf = branch.add_subcommand(command.name, command.help);
            for (const Parameter* parameter : command.parameters) declare(*leaf, *parameter);
            declare(*leaf, command.commands);
        }
    }

    void declare(CLI::App& app, const Parameter& parameter) {
        CLI::Option* option = parameter.kind == Parameter::Kind::flag
                                  ? app.add_flag(parameter.names, parameter.help)->disable_flag_override()
                                  : app.add_option(parameter.names, CLI::callback_t(), parameter.help);
        option->type_name(parameter.value_name)->required(parameter.kind == Parameter::Kind::required);
        const bool is_list =
            parameter.kind == Parameter::Kind::several || parameter.kind == Parameter::Kind::any;
        if (is_list)
            option->required(parameter.kind == Parameter::Kind::several)->expected(1, -1)->allow_extra_args();
        const bool keeps_all = is_list || parameter.kind == Parameter::Kind::repeatable;
        option->multi_option_policy(keeps_all ? CLI::MultiOptionPolicy::TakeAll
                                              : CLI::MultiOptionPolicy::TakeLast);
        declared_.emplace_back(option, &parameter);
    }

    template <typename Item>
    static const Item* chosen(const CLI::App& app, const std::vector<Item>& items) {
        for (const Item& item : items) {
            if (app.got_subcommand(item.name)) return &item;
        }
        return nullptr;
    }

    /// The innermost command that was recognised, and its full name, such as "collie vdi".
    [[nodiscard]] std::pair<const CLI::App*, std::string> innermost() const {
        const CLI::App* app = &app_;
        std::string path = app->get_name();
        while (!app->get_subcommands().empty()) {
            app = app->get_subcommands().front();
            path += ' ' + app->get_name();
        }
        return {app, path};
    }

    [[nodiscard]] std::string help() const {
        const auto [app, path] = innermost();
        return app->get_formatter()->make_help(app, path, CLI::AppFormatMode::Normal);
    }

    [[nodiscard]] std::unexpected<Error> misuse(std::string_view problem) const {
        return fail(Code::invalid, "{}; see '{} --help'", problem, innermost().second);
    }

    [[nodiscard]] std::unexpected<Error> no_command(const std::vector<std::string>& known,
                                                    const std::vector<std::string>& extras) const {
        const std::string choices = fmt::format("choose from {}", fmt::join(known, ", "));
        if (extras.empty()) return misuse("a command is needed: " + choices);
        const std::string& typed = extras.front();
        if (const auto meant = suggestion(typed, known)) {
            return fail(Code::invalid, "unknown command {}; did you mean '{}'?", quoted_text(typed), *meant);
        }
        return misuse(fmt::format("unknown command {}: {}", quoted_text(typed), choices));
    }

    /// A close command at this level, or else the same word in another family.
    [[nodiscard]] std::optional<std::string> suggestion(const std::string& typed,
                                                        const std::vector<std::string>& known) const {
        for (const auto& [other, own] : kSynonyms) {
            if (other == innermost().second + ' ' + keyword(typed)) return std::string(own);
        }
        if (const auto word = closest_word(typed, known);
            word && std::ranges::count(kDestructive, *word) == 0)
            return fmt::format("{} {}", innermost().second, *word);
        if (innermost().first != &app_ && std::ranges::count(kDestructive, keyword(typed)) > 0)
            return std::nullopt;
        for (const Family& family : families_) {
            for (const Command& command : family.commands) {
                if (command.name == keyword(typed))
                    return fmt::format("collie {} {}", family.name, command.name);
            }
        }
        return std::nullopt;
    }

    const std::vector<Family>& families_;
    CLI::App app_{"Manages a Sheepfold cluster through any of its sheep.", "collie"};
    std::vector<std::pair<const CLI::Option*, const Parameter*>> declared_;
};

}  // namespace

Result<Invocation> parse_command_line(const std::vector<Family>& families, std::span<char*> words) {
    const std::vector<std::string> typed(words.begin() + 1, words.end());
    if (const std::vector<std::string> joined = with_units_joined(typed); joined != typed) {
        Parser parser(families);
        const auto is_misread = [&](const std::string& word) {
            return std::ranges::count(typed, word) == 0 && parser.takes_as_text(word);
        };
        if (auto invocation = parser.parse(joined); invocation && std::ranges::none_of(joined, is_misread))
            return invocation;
    }
    return Parser(families).parse(typed);
}

}  // namespace sheepfold::collie

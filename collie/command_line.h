#pragma once

#include <span>
#include <string>
#include <vector>

#include "command.h"

namespace sheepfold::collie {

struct Invocation {
    /// None if the user only asked for `help`.
    const Command* command = nullptr;
    Arguments arguments;
    /// The answer to --help or --version.
    std::string help;
};

/// Finds the command among `families`, and gathers its arguments as text.
Result<Invocation> parse_command_line(const std::vector<Family>& families, std::span<char*> words);

}  // namespace sheepfold::collie

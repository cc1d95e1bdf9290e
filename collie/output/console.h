#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sheepfold/base/buffer.h"
#include "sheepfold/base/error.h"

namespace sheepfold::collie {

/// Keeps a socket from taking the number of a closed standard stream. Using that stream still fails.
void reserve_standard_streams();

/// Empty if the variable is not set.
std::string_view environment(const char* name);

/// The values are the terminal's own numbers.
enum class Style : std::uint8_t { bold = 1, red = 31, green = 32, yellow = 33 };
/// Leaves the text alone unless stdout is a terminal that wants colour.
std::string styled(std::string_view text, Style style);

Result<> write_output(Bytes bytes);
/// One line on stderr, under the program's name.
void complain(std::string_view message);

/// Fills `into` unless the input ends first, and returns how much it read.
Result<std::size_t> read_input(MutableBytes into);
/// How much input is left, if it is a regular file that knows its size.
std::optional<std::uint64_t> input_bytes_left();

/// Whether somebody is there to answer a question that scripts have never been asked.
bool is_interactive();
/// Whether stdout is a terminal.
bool is_watched();

/// Asks on stderr, and fails unless the next line of input is a yes.
Result<> confirm(std::string_view question);

}  // namespace sheepfold::collie

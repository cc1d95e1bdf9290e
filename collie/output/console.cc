#include "output/console.h"
#include "sheepfold/base/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace sheepfold::collie {
namespace {

constexpr std::size_t kMaxAnswerBytes = 80;

/// Byte by byte, since the rest of the input may be meant for the next command.
std::string read_line() {
    std::string line;
    char letter = 0;
    while (line.size() < kMaxAnswerBytes && ::read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n') {
        line += letter;
    }
    return line;
}

}  // namespace

void reserve_standard_streams() {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
}

std::string_view environment(const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread.
    return value == nullptr ? "" : value;
}

std::string styled(std::string_view text, Style style) {
    if (::isatty(STDOUT_FILENO) == 0 || !environment("NO_COLOR").empty() || environment("TERM") == "dumb") {
        return std::string(text);
    }
    return fmt::format("\033[{}m{}\033[0m", static_cast<int>(style), text);
}

Result<> write_output(Bytes bytes) {
    while (!bytes.empty()) {
        const ssize_t count = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
        // Code::full is for the cluster, not for the user's disk.
        if (count < 0)
            return fail(Code::failed, "{}", fail_errno(errno, "cannot write to stdout").error().message);
        bytes = bytes.subspan(count);
    }
    return {};
}

void complain(std::string_view message) {
    std::fputs(fmt::format("collie: {}\n", message).c_str(), stderr);
}

Result<std::size_t> read_input(MutableBytes into) {
    std::size_t filled = 0;
    while (filled < into.size()) {
        const ssize_t count = ::read(STDIN_FILENO, into.data() + filled, into.size() - filled);
        if (count < 0) return fail_errno(errno, "cannot read stdin");
        if (count == 0) break;
        filled += count;
    }
    return filled;
}

std::optional<std::uint64_t> input_bytes_left() {
    struct stat status{};
    if (::fstat(STDIN_FILENO, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    const off_t position = ::lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (position < 0 || position >= status.st_size) return std::nullopt;
    return status.st_size - position;
}

bool is_interactive() {
    return ::isatty(STDIN_FILENO) != 0;
}

bool is_watched() {
    return ::isatty(STDOUT_FILENO) != 0;
}

Result<> confirm(std::string_view question) {
    std::fputs(fmt::format("{} [yes/no] ", question).c_str(), stderr);
    const std::string answer = keyword(read_line());
    if (::isatty(STDIN_FILENO) == 0) std::fputc('\n', stderr);
    if (answer == "yes" || answer == "y") return {};
    return fail(Code::failed, "nothing was changed; to go ahead, answer yes or give -f");
}

}  // namespace sheepfold::collie

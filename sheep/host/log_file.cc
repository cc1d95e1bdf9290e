#include "host/log_file.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <atomic>

#include "host/process.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::host {
namespace {

constexpr std::size_t kMaxFileBytes = 8 * kMiB;
constexpr std::size_t kOlderFiles = 3;

std::atomic<int> current_file = -1;
std::atomic<bool> stderr_follows = false;

spdlog::level::level_enum spdlog_level(log::Level level) {
    switch (level) {
        case log::Level::debug: return spdlog::level::debug;
        case log::Level::info: return spdlog::level::info;
        case log::Level::warning: return spdlog::level::warn;
        default: return spdlog::level::err;
    }
}

std::string_view journal_priority(log::Level level) {
    switch (level) {
        case log::Level::debug: return SD_DEBUG;
        case log::Level::info: return SD_INFO;
        case log::Level::warning: return SD_WARNING;
        default: return SD_ERR;
    }
}

}  // namespace

Result<> open_log_file(const std::filesystem::path& path, log::Level threshold, bool copy_to_stderr) {
    spdlog::file_event_handlers events;
    events.after_open = [](const spdlog::filename_t&, std::FILE* file) {
        current_file = fileno(file);
        if (stderr_follows) dup2(current_file, STDERR_FILENO);
    };
    const auto logger = std::make_shared<spdlog::logger>("sheep");
    try {
        logger->sinks().push_back(std::make_shared<spdlog::sinks::rotating_file_sink_mt>(
            path, kMaxFileBytes, kOlderFiles, false, events));
    } catch (const spdlog::spdlog_ex& error) {
        return fail(Code::failed, "cannot open the log: {}", error.what());
    }
    const bool to_journal = copy_to_stderr && stderr_is_journal();
    if (copy_to_stderr && !to_journal) {
        logger->sinks().push_back(std::make_shared<spdlog::sinks::stderr_sink_mt>());
    }
    logger->set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
    logger->set_level(spdlog::level::debug);
    logger->flush_on(spdlog::level::debug);
    log::set_sink(threshold, [logger, to_journal](log::Level level, std::string_view message) {
        logger->log(spdlog_level(level), spdlog::string_view_t(message));
        if (to_journal) write_to_journal(journal_priority(level), message);
    });
    return {};
}

void send_stderr_to_log_file() {
    stderr_follows = true;
    dup2(current_file, STDERR_FILENO);
}

}  // namespace sheepfold::host

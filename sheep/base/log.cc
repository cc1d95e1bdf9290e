#include "base/log.h"

namespace sheepfold::log {
namespace {

Level current_threshold = Level::info;
Sink current_sink;

}  // namespace

void set_sink(Level threshold, Sink sink) {
    current_threshold = threshold;
    current_sink = std::move(sink);
}

bool enabled(Level level) {
    return current_sink && level >= current_threshold;
}

void write(Level level, std::string_view message) {
    if (enabled(level)) current_sink(level, message);
}

}  // namespace sheepfold::log

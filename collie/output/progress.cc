#include "output/progress.h"

#include <unistd.h>

#include <cstdio>

#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

constexpr std::size_t kBarWidth = 30;
constexpr std::chrono::milliseconds kRedrawInterval(100);

}  // namespace

std::string progress_bar(std::uint64_t done, std::uint64_t total) {
    if (done >= total) done = total = 1;
    return fmt::format("[{:<{}}] {:3}%", std::string(kBarWidth * done / total, '='), kBarWidth,
                       100 * done / total);
}

Progress::Progress(std::uint64_t total_bytes, std::string label)
    : shown_(isatty(STDERR_FILENO) != 0), label_(std::move(label)), total_(total_bytes) {}

Progress::~Progress() {
    if (!shown_ || (!label_.empty() && drawn_ == began_)) return;
    draw();
    std::fputc('\n', stderr);
}

void Progress::advance_to(std::uint64_t bytes) {
    done_ = bytes;
    if (shown_ && Clock::now() - drawn_ >= kRedrawInterval) draw();
}

void Progress::draw() {
    drawn_ = Clock::now();
    const std::chrono::duration<double> elapsed = drawn_ - began_ + std::chrono::milliseconds(1);
    const auto rate = static_cast<std::uint64_t>(static_cast<double>(done_) / elapsed.count());
    const std::string line =
        fmt::format("\r{}  {} of {}, {}/s{}{}\033[K", progress_bar(done_, total_), format_size(done_),
                    format_size(total_), format_size(rate), label_.empty() ? "" : "  ", label_);
    std::fputs(line.c_str(), stderr);
}

}  // namespace sheepfold::collie

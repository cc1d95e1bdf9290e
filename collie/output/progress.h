#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace sheepfold::collie {

/// Such as "[=====     ]  50%".
std::string progress_bar(std::uint64_t done, std::uint64_t total);

/// Shows how far a copy has come, if stderr is a terminal. It ends its line when it goes.
class Progress {
public:
    /// One with a label is one of many, and is shown only if it takes a while.
    explicit Progress(std::uint64_t total_bytes, std::string label = {});
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    void advance_to(std::uint64_t bytes);
    /// There was no more to copy.
    void finish() { total_ = done_; }

private:
    using Clock = std::chrono::steady_clock;

    void draw();

    bool shown_;
    std::string label_;
    std::uint64_t total_;
    std::uint64_t done_ = 0;
    Clock::time_point began_ = Clock::now();
    Clock::time_point drawn_ = began_;
};

}  // namespace sheepfold::collie

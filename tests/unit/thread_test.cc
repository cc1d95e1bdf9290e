#include <gtest/gtest.h>

#include <numeric>

#include "sheepfold/base/buffer.h"
#include "sheepfold/io/event_loop.h"

namespace sheepfold {
namespace {

constexpr int kCalls = 4000;

/// Neither thread takes a lock of its own, so only the hand-off orders their accesses.
Task<> hand_over(Thread& other, std::vector<int>& seen, int number) {
    Thread& home = Thread::current();
    const Buffer sent = Buffer::zeroed(64);
    const Buffer returned = co_await run_on(other, [&] {
        EXPECT_TRUE(other.is_current());
        seen.push_back(number);
        return sent.slice(0, 8);
    });
    EXPECT_TRUE(home.is_current());
    EXPECT_EQ(returned.data(), sent.data());
}

Task<> hand_over_in_bursts(Thread& other, std::vector<int>& seen) {
    for (int next = 0, burst = 1; next < kCalls; burst = burst % 17 + 1) {
        std::vector<Task<>> calls;
        while (std::ssize(calls) < burst && next < kCalls)
            calls.emplace_back(hand_over(other, seen, next++)).start();
        for (Task<>& call : calls) co_await call;
        // Now and then both loops fall asleep, and must be woken.
        if (burst == 1) co_await sleep_for(1ms);
    }
}

TEST(Threads, TakeCallsInOrderAndHandTheirResultsBack) {
    // It is never destroyed, since the other thread may still be waking it when the last result is here.
    static EventLoop* const loop = EventLoop::create().value().release();
    std::vector<int> seen;
    loop->run(hand_over_in_bursts(*EventLoop::start_thread("other").value(), seen));
    std::vector<int> expected(kCalls);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(seen, expected);
}

}  // namespace
}  // namespace sheepfold

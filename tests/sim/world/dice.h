#pragma once

#include <cstdint>
#include <iterator>

#include "sheepfold/base/hash.h"
#include "sheepfold/base/time.h"
#include "sheepfold/io/random.h"

namespace sheepfold::sim {

using Seed = Strong<struct SeedTag, std::uint64_t>;

/// Seeded randomness. The standard distributions differ between libraries, and a seed must replay anywhere.
class Dice final : public Random {
public:
    explicit Dice(Seed seed) : state_(mix(seed.value)) {}

    std::uint64_t next() override { return mix(state_ += 0x9e3779b97f4a7c15ULL); }

    template <std::integral T>
    T below(T bound) {
        return static_cast<T>(next() % static_cast<std::uint64_t>(bound));
    }
    /// Both ends included.
    template <std::integral T>
    T between(T low, T high) {
        return low + below<T>(high - low + 1);
    }
    Duration between(Duration low, Duration high) { return Duration(between(low.count(), high.count())); }
    bool one_in(std::uint64_t odds) { return below(odds) == 0; }

    template <typename Range>
    auto& pick(Range& range) {
        return *std::next(std::begin(range), below(std::ssize(range)));
    }

private:
    std::uint64_t state_;
};

/// How long something takes: usually between `least` and `most`, and now and then far longer.
struct Latency {
    Duration least;
    Duration most;
    Duration spike{};

    Duration draw(Dice& dice) const {
        return dice.between(least, spike > most && dice.one_in(64) ? spike : most);
    }
};

}  // namespace sheepfold::sim

#include "sheepfold/io/random.h"

#include <random>

namespace sheepfold {

std::uint64_t SystemRandom::next() {
    std::random_device device;
    return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace sheepfold

#include "sheepfold/base/hash.h"

#include <xxhash.h>
#ifdef __x86_64__
// Replaces the functions with ones that choose their vector instructions at run time.
#include <xxh_x86dispatch.h>
#endif

namespace sheepfold {

std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace sheepfold

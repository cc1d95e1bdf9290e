#include "sheepfold/base/ids.h"

#include <fmt/core.h>

namespace sheepfold {

std::string to_string(const Uuid& uuid) {
    return fmt::format("{:08x}-{:04x}-{:04x}-{:04x}-{:012x}", uuid.high >> 32U, uuid.high >> 16U & 0xffffU,
                       uuid.high & 0xffffU, uuid.low >> 48U, uuid.low & 0xffff'ffff'ffffULL);
}

std::string to_string(const ObjectId& object) {
    return fmt::format("object {} of layer {}", object.index, object.layer.value);
}

}  // namespace sheepfold

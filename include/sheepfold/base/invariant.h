#pragma once

namespace sheepfold {

[[noreturn]] void invariant_broken(const char* condition, const char* file, int line);

}  // namespace sheepfold

/// Guards against our own bugs, in every build. Bad bytes from outside are an Error instead.
#define INVARIANT(condition) \
    ((condition) ? static_cast<void>(0) : ::sheepfold::invariant_broken(#condition, __FILE__, __LINE__))

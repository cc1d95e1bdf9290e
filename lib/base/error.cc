#include "sheepfold/base/error.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "sheepfold/base/invariant.h"

namespace sheepfold {

std::unexpected<Error> fail_errno(int number, std::string_view action) {
    const Code code = number == ENOSPC || number == EDQUOT ? Code::full : Code::failed;
    return fail(code, "{}: {}", action, std::generic_category().message(number));
}

void invariant_broken(const char* condition, const char* file, int line) {
    fmt::print(stderr, "{}:{}: this is a bug in Sheepfold: expected {}\n", file, line, condition);
    std::abort();
}

}  // namespace sheepfold

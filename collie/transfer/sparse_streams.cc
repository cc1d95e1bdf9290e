#include "transfer/sparse_streams.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "output/console.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::collie {
namespace {

std::unexpected<Error> cannot_extend_output() {
    return fail(Code::failed, "{}", fail_errno(errno, "cannot write to stdout").error().message);
}

}  // namespace

std::uint64_t skip_input_hole(std::uint64_t limit) {
    const auto left = input_bytes_left();
    if (!left) return 0;
    const off_t position = ::lseek(STDIN_FILENO, 0, SEEK_CUR);
    const off_t data = ::lseek(STDIN_FILENO, position, SEEK_DATA);
    if (data < 0 && errno != ENXIO) return 0;
    const std::uint64_t hole =
        std::min(limit, data < 0 ? *left : static_cast<std::uint64_t>(data - position));
    ::lseek(STDIN_FILENO, position + static_cast<off_t>(hole), SEEK_SET);
    return hole;
}

SparseOutput::SparseOutput() {
    struct stat status{};
    may_skip_ = ::fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
                (::fcntl(STDOUT_FILENO, F_GETFL) & O_APPEND) == 0 &&
                ::lseek(STDOUT_FILENO, 0, SEEK_CUR) >= status.st_size;
}

Result<> SparseOutput::write_zeros(std::uint64_t count) const {
    if (count == 0) return {};
    if (may_skip_) {
        if (::lseek(STDOUT_FILENO, static_cast<off_t>(count), SEEK_CUR) >= 0) return {};
        if (errno == EINVAL) errno = EFBIG;
        return cannot_extend_output();
    }
    const Buffer zeros = Buffer::zeroed(std::min(count, kMiB));
    for (; count > 0; count -= std::min(count, kMiB)) {
        if (auto written = write_output(zeros.bytes().first(std::min(count, kMiB))); !written) return written;
    }
    return {};
}

Result<> SparseOutput::finish() const {
    if (may_skip_ && ::ftruncate(STDOUT_FILENO, ::lseek(STDOUT_FILENO, 0, SEEK_CUR)) != 0)
        return cannot_extend_output();
    return {};
}

}  // namespace sheepfold::collie

#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <span>
#include <vector>

#include "sheepfold/base/buffer.h"

namespace sheepfold {

/// What is left of a vectored write that the kernel may take in parts.
class Gather {
public:
    explicit Gather(std::span<const Bytes> pieces) {
        vectors_.reserve(pieces.size());
        for (const Bytes piece : pieces) {
            if (!piece.empty()) vectors_.push_back({const_cast<std::byte*>(piece.data()), piece.size()});
        }
    }

    [[nodiscard]] bool done() const { return first_ == vectors_.size(); }
    iovec* vectors() { return &vectors_[first_]; }
    [[nodiscard]] unsigned count() const {
        return static_cast<unsigned>(std::min<std::size_t>(vectors_.size() - first_, IOV_MAX));
    }

    void advance(std::size_t bytes) {
        while (!done() && bytes >= vectors_[first_].iov_len) bytes -= vectors_[first_++].iov_len;
        if (bytes == 0) return;
        vectors_[first_].iov_base = static_cast<std::byte*>(vectors_[first_].iov_base) + bytes;
        vectors_[first_].iov_len -= bytes;
    }

private:
    std::vector<iovec> vectors_;
    std::size_t first_ = 0;
};

}  // namespace sheepfold

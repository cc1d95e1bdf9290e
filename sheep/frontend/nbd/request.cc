#include "frontend/nbd/request.h"

#include "sheepfold/base/codec.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/wire/nbd.h"

namespace sheepfold::nbd {
namespace {

std::uint16_t allowed_flags(const Request& request, const Export& target) {
    using namespace command_flag;
    switch (request.command) {
        case command::kRead: return target.structured_replies ? kFua | kDontFragment : kFua;
        case command::kWriteZeroes: return kFua | kNoHole | kFastZero;
        case command::kBlockStatus: return kFua | kOneExtent;
        default: return kFua;
    }
}

}  // namespace

std::optional<Request> Request::decode(Bytes header) {
    Decoder in(header);
    if (in.get<std::uint32_t>() != kRequestMagic) return std::nullopt;
    Request request;
    in.into(request.flags, request.command, request.cookie, request.offset, request.length);
    return request;
}

std::optional<Refusal> vet(const Request& request, const Export& target, std::uint64_t size) {
    if (request.command > command::kBlockStatus) return Refusal{error::kInvalid, "unknown command"};
    if ((request.flags & ~allowed_flags(request, target)) != 0) {
        return Refusal{error::kInvalid, "a flag is unknown or does not go with this command"};
    }
    if (request.command == command::kFlush) return std::nullopt;

    const bool writes = request.command == command::kWrite || request.command == command::kWriteZeroes;
    if ((writes || request.command == command::kTrim) && target.info.read_only) {
        return Refusal{error::kNotPermitted, "the export is read-only"};
    }

    if (request.offset > size || request.length > size - request.offset) {
        return Refusal{writes ? error::kNoSpace : error::kInvalid,
                       "the range goes past the end of the export"};
    }
    const bool carries_data = request.command == command::kRead || request.command == command::kWrite;
    if (carries_data && request.length > kMaxRequestBytes) {
        static_assert(kMaxRequestBytes == 32 * kMiB);
        return Refusal{error::kInvalid, "a read or write may carry at most 32 MiB"};
    }
    if (request.has(command_flag::kNoHole) && request.has(command_flag::kFastZero)) {
        return Refusal{error::kNotSupported, "zeros that keep their space are no faster than a write"};
    }
    if (request.command == command::kBlockStatus) {
        if (target.contexts.empty()) return Refusal{error::kInvalid, "no metadata context was selected"};
        if (request.length == 0) return Refusal{error::kInvalid, "an empty range has no status"};
    }
    return std::nullopt;
}

}  // namespace sheepfold::nbd

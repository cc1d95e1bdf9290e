#pragma once

#include "sheepfold/async/task.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::net {

/// Who has made a connection, as far as that is proven.
struct Origin {
    /// Empty for the cluster's key, or where there is none.
    std::string client;
    std::string host;
};

/// Answers the requests of one connection. They are started in order, and may overlap.
class Handler {
public:
    virtual ~Handler() = default;

    virtual Task<wire::Reply> handle(wire::Method method, wire::Message request) = 0;
    /// The most data that the reply can carry.
    [[nodiscard]] virtual std::uint64_t reply_bytes(wire::Method /*method*/,
                                                    const wire::Message& /*request*/) const {
        return 0;
    }
    /// The caller is gone. Requests under way still run to their end.
    virtual void hang_up() {}
};

inline Task<wire::Reply> refuse_unknown(wire::Method method) {
    co_return fail(Code::invalid, "{} {:#x}", wire::kUnknownRequest, static_cast<unsigned>(method));
}

}  // namespace sheepfold::net

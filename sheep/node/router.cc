#include "node/router.h"

#include "api/session.h"

namespace sheepfold {
namespace {

using wire::Method;
using wire::Service;

class Router final : public net::Handler {
public:
    explicit Router(api::Context& parts) : parts_(parts), admin_(api::make_session(parts)) {}

    Task<wire::Reply> handle(Method method, wire::Message request) override {
        if (method == Method::control) return control(std::move(request));
        if (method == Method::hand_over) return parts_.gateway.serve_hand_over(std::move(request));
        if (method == Method::last_write) return parts_.gateway.serve_last_write(std::move(request));
        return handler_of(method).handle(method, std::move(request));
    }

    [[nodiscard]] std::uint64_t reply_bytes(Method method, const wire::Message& request) const override {
        return handler_of(method).reply_bytes(method, request);
    }

    void hang_up() override { admin_->hang_up(); }

private:
    [[nodiscard]] net::Handler& handler_of(Method method) const {
        return wire::service_of(method) == Service::admin ? *admin_ : parts_.replica;
    }

    Task<wire::Reply> control(wire::Message request) {
        if (auto taken = parts_.membership.receive(request.head); !taken) co_return pass_on(taken);
        // Only a probe has data, and tries the way back with it.
        wire::Message echo{.data = std::move(request.data)};
        co_return echo;
    }

    api::Context& parts_;
    std::unique_ptr<net::Handler> admin_;
};

}  // namespace

std::unique_ptr<net::Handler> make_router(api::Context& parts) {
    return std::make_unique<Router>(parts);
}

}  // namespace sheepfold

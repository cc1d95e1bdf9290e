#include "node/router.h"

#include "api/session.h"

namespace sheepfold {
namespace {

using wire::Method;
using wire::Service;

class DataRouter final : public net::Handler {
public:
    DataRouter(net::Handler& storage, const volume::Gateways& gateways)
        : storage_(storage), gateways_(gateways) {}

    Task<wire::Reply> handle(Method method, wire::Message request) override {
        if (wire::service_of(method) == Service::gateway) return gateways_.handle(method, std::move(request));
        return storage_.handle(method, std::move(request));
    }

    [[nodiscard]] std::uint64_t reply_bytes(Method method, const wire::Message& request) const override {
        return storage_.reply_bytes(method, request);
    }

private:
    net::Handler& storage_;
    const volume::Gateways& gateways_;
};

class ControlRouter final : public net::Handler {
public:
    ControlRouter(api::Context& parts, Thread& thread, net::Handler& storage, const net::Origin& origin)
        : parts_(parts),
          is_client_(!origin.client.empty()),
          admin_(api::make_session(parts, origin)),
          data_thread_(thread),
          data_(storage, parts.gateways) {}

    Task<wire::Reply> handle(Method method, wire::Message request) override {
        if (is_for_admin(method)) return admin_->handle(method, std::move(request));
        if (method == Method::control) return control(std::move(request));
        return pass_to_data_thread(method, std::move(request));
    }

    [[nodiscard]] std::uint64_t reply_bytes(Method method, const wire::Message& request) const override {
        return (is_for_admin(method) ? *admin_ : static_cast<const net::Handler&>(data_))
            .reply_bytes(method, request);
    }

    void hang_up() override { admin_->hang_up(); }

private:
    /// The session refuses what only sheep may ask.
    [[nodiscard]] bool is_for_admin(Method method) const {
        return is_client_ || wire::service_of(method) == Service::admin;
    }

    Task<wire::Reply> pass_to_data_thread(Method method, wire::Message request) {
        co_return co_await run_on(data_thread_, [&] { return data_.handle(method, std::move(request)); });
    }

    Task<wire::Reply> control(wire::Message request) {
        if (auto taken = parts_.membership.receive(request.head); !taken) co_return pass_on(taken);
        // Only a probe has data, and tries the way back with it.
        wire::Message echo{.data = std::move(request.data)};
        co_return echo;
    }

    api::Context& parts_;
    bool is_client_;
    std::unique_ptr<net::Handler> admin_;
    Thread& data_thread_;
    DataRouter data_;
};

}  // namespace

std::unique_ptr<net::Handler> make_data_router(net::Handler& storage, const volume::Gateways& gateways) {
    return std::make_unique<DataRouter>(storage, gateways);
}

std::unique_ptr<net::Handler> make_control_router(api::Context& parts, Thread& thread, net::Handler& storage,
                                                  const net::Origin& origin) {
    return std::make_unique<ControlRouter>(parts, thread, storage, origin);
}

}  // namespace sheepfold

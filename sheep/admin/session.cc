#include "admin/session.h"

#include "admin/requests.h"

namespace sheepfold::admin {
namespace {

using wire::Method;

class Session final : public net::Handler {
public:
    explicit Session(Context& context) : context_(context) {}

    Task<wire::Reply> handle(Method method, wire::Message request) override {
        switch (method) {
            case Method::cluster_info: return answer(cluster_info, std::move(request));
            case Method::cluster_format: return answer(cluster_format, std::move(request));
            case Method::cluster_shutdown: return answer(cluster_shutdown, std::move(request));
            case Method::cluster_settings: return answer(cluster_settings, std::move(request));
            case Method::cluster_recover: return answer(cluster_recover, std::move(request));
            case Method::cluster_check: return answer(cluster_check, std::move(request));
            case Method::cluster_object: return answer(cluster_object, std::move(request));
            case Method::node_stat: return answer(node_stat, std::move(request));
            case Method::node_drain: return answer(node_drain, std::move(request));
            case Method::node_usage: return answer(node_usage, std::move(request));
            case Method::node_kill: return answer(node_kill, std::move(request));
            case Method::node_lost: return answer(node_lost, std::move(request));
            case Method::vdi_create: return answer(vdi_create, std::move(request));
            case Method::vdi_list: return answer(vdi_list, std::move(request));
            case Method::vdi_delete: return answer(vdi_delete, std::move(request));
            case Method::vdi_open: return open(std::move(request));
            case Method::vdi_read:
            case Method::vdi_write:
            case Method::vdi_zero: return transfer(method, std::move(request));
            default: return net::refuse_unknown(method);
        }
    }

    [[nodiscard]] std::uint64_t reply_bytes(Method method, const wire::Message& request) const override {
        if (method != Method::vdi_read) return 0;
        const auto range = wire::parse<pb::Range>(request.head);
        return range ? std::min(range->length(), kMaxRequestBytes) : 0;
    }

    void hang_up() override {
        if (volume_) volume_->close();
    }

private:
    template <typename Proto>
    Task<wire::Reply> answer(Task<wire::Reply> (*serve)(Context&, const Proto&), wire::Message request) {
        const auto parsed = wire::parse<Proto>(request.head);
        if (!parsed) co_return pass_on(parsed);
        co_return co_await serve(context_, *parsed);
    }

    Task<wire::Reply> open(wire::Message request) {
        const auto parsed = wire::parse<pb::OpenVdi>(request.head);
        if (!parsed) co_return pass_on(parsed);
        if (const auto serves = co_await context_.current_catalog(); !serves) co_return pass_on(serves);
        auto volume = co_await context_.gateway.open(parsed->name());
        if (!volume) co_return pass_on(volume);
        hang_up();
        volume_ = std::move(*volume);
        co_return describe_vdi(context_, parsed->name());
    }

    Task<wire::Reply> transfer(Method method, wire::Message request) {
        const auto range = wire::parse<pb::Range>(request.head);
        if (!range) co_return pass_on(range);
        const std::shared_ptr<gateway::Volume> volume = volume_;
        if (!volume) co_return fail(Code::invalid, "no VDI is open");
        if (method == Method::vdi_read) {
            auto data = co_await volume->read(range->offset(), range->length());
            if (!data) co_return pass_on(data);
            co_return wire::Message{.data = std::move(*data)};
        }
        auto change = method == Method::vdi_zero ? volume->zero(range->offset(), range->length())
                                                 : volume->write(range->offset(), std::move(request.data));
        if (auto done = co_await change; !done) co_return pass_on(done);
        co_return wire::Message();
    }

    Context& context_;
    std::shared_ptr<gateway::Volume> volume_;
};

}  // namespace

std::unique_ptr<net::Handler> make_session(Context& context) {
    return std::make_unique<Session>(context);
}

}  // namespace sheepfold::admin

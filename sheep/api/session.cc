#include "api/session.h"

#include "api/open_vdi.h"
#include "api/requests.h"

namespace sheepfold::api {
namespace {

using wire::Method;

class Session final : public net::Handler {
public:
    explicit Session(Context& context) : context_(context), open_vdi_(context) {}

    Task<wire::Reply> handle(Method method, wire::Message request) override {
        switch (method) {
            case Method::cluster_info: return answer(cluster_info, std::move(request));
            case Method::cluster_format: return answer(cluster_format, std::move(request));
            case Method::cluster_shutdown: return answer(cluster_shutdown, std::move(request));
            case Method::cluster_settings: return answer(cluster_settings, std::move(request));
            case Method::cluster_recover: return answer(cluster_recover, std::move(request));
            case Method::cluster_check: return answer(cluster_check, std::move(request));
            case Method::cluster_object: return answer(cluster_object, std::move(request));
            case Method::cluster_upgrade: return answer(cluster_upgrade, std::move(request));
            case Method::lost_ranges: return answer(lost_ranges, std::move(request));
            case Method::cluster_health: return answer(cluster_health, std::move(request));
            case Method::node_stat: return answer(node_stat, std::move(request));
            case Method::node_drain: return answer(node_drain, std::move(request));
            case Method::node_usage: return answer(node_usage, std::move(request));
            case Method::node_kill: return answer(node_kill, std::move(request));
            case Method::node_lost: return answer(node_lost, std::move(request));
            case Method::disk_plug: return answer(disk_plug, std::move(request));
            case Method::disk_unplug: return answer(disk_unplug, std::move(request));
            case Method::disk_lost: return answer(disk_lost, std::move(request));
            case Method::vdi_create: return answer(vdi_create, std::move(request));
            case Method::vdi_list: return answer(vdi_list, std::move(request));
            case Method::vdi_delete: return answer(vdi_delete, std::move(request));
            case Method::vdi_snapshot: return answer(vdi_snapshot, std::move(request));
            case Method::vdi_rollback: return answer(vdi_rollback, std::move(request));
            case Method::vdi_clone: return answer(vdi_clone, std::move(request));
            case Method::vdi_resize: return answer(vdi_resize, std::move(request));
            case Method::vdi_flatten: return answer(vdi_flatten, std::move(request));
            case Method::vdi_alter_copy: return answer(vdi_alter_copy, std::move(request));
            case Method::vdi_cancel: return answer(vdi_cancel, std::move(request));
            case Method::vdi_setattr: return answer(vdi_setattr, std::move(request));
            case Method::vdi_getattr: return answer(vdi_getattr, std::move(request));
            case Method::vdi_usage: return answer(vdi_usage, std::move(request));
            case Method::vdi_open:
            case Method::vdi_read:
            case Method::vdi_write:
            case Method::vdi_zero:
            case Method::vdi_map:
            case Method::vdi_stage:
            case Method::vdi_publish: return open_vdi_.handle(method, std::move(request));
            default: return net::refuse_unknown(method);
        }
    }

    [[nodiscard]] std::uint64_t reply_bytes(Method method, const wire::Message& request) const override {
        if (method != Method::vdi_read) return 0;
        const auto range = wire::parse<pb::Range>(request.head);
        return range ? std::min(range->length(), kMaxRequestBytes) : 0;
    }

    void hang_up() override { open_vdi_.hang_up(); }

private:
    template <typename Answer, typename Proto>
    Task<wire::Reply> answer(Task<Result<Answer>> (*serve)(Context&, const Proto&), wire::Message request) {
        const auto parsed = wire::parse<Proto>(request.head);
        if (!parsed) co_return pass_on(parsed);
        const Result<Answer> outcome = co_await serve(context_, *parsed);
        if (!outcome) co_return pass_on(outcome);
        co_return wire::to_message(*outcome);
    }

    Context& context_;
    OpenVdi open_vdi_;
};

}  // namespace

std::unique_ptr<net::Handler> make_session(Context& context) {
    return std::make_unique<Session>(context);
}

}  // namespace sheepfold::api

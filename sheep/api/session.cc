#include "api/session.h"

#include "api/open_vdi.h"
#include "api/requests.h"
#include "api/rights.h"
#include "sheepfold/io/key.h"

namespace sheepfold::api {
namespace {

using wire::Method;

class Session final : public net::Handler {
public:
    Session(Context& context, const net::Origin& origin)
        : context_(context),
          caller_{.client = origin.client, .host = origin.host},
          open_vdi_(context, caller_) {}

    Task<wire::Reply> handle(Method method, wire::Message request) override {
        return caller_.client.empty() ? serve(method, std::move(request))
                                      : serve_if_allowed(method, std::move(request));
    }

    [[nodiscard]] std::uint64_t reply_bytes(Method method, const wire::Message& request) const override {
        if (method != Method::vdi_read) return 0;
        const auto range = wire::parse<pb::Range>(request.head);
        return range ? std::min(range->length(), kMaxRequestBytes) : 0;
    }

    void hang_up() override { open_vdi_.hang_up(); }

private:
    Task<wire::Reply> serve_if_allowed(Method method, wire::Message request) {
        // An id may stand for a name that this node has yet to learn. Data must not wait for that.
        const bool moves_data =
            method == Method::vdi_read || method == Method::vdi_write || method == Method::vdi_zero;
        if (!moves_data && context_.membership.has_lease()) (void)co_await context_.current_catalog();
        if (auto allowed = check_rights(*context_.membership.view().catalog, caller_.client, method, request);
            !allowed)
            co_return pass_on(allowed);
        co_return co_await serve(method, std::move(request));
    }

    Task<wire::Reply> introduce(wire::Message request) {
        const auto said = wire::parse<pb::Introduction>(request.head);
        if (!said) co_return pass_on(said);
        if (check_client_name(said->user())) caller_.user = said->user();
        co_return wire::Message();
    }

    Task<wire::Reply> serve(Method method, wire::Message request) {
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
            case Method::introduce: return introduce(std::move(request));
            case Method::cluster_log: return answer(cluster_log, std::move(request));
            case Method::cluster_rekey: return answer(cluster_rekey, std::move(request));
            case Method::client_add: return answer(client_add, std::move(request));
            case Method::client_remove: return answer(client_remove, std::move(request));
            case Method::client_list: return answer(client_list, std::move(request));
            case Method::node_ok_to_stop: return answer(node_ok_to_stop, std::move(request));
            case Method::node_maintenance: return answer(node_maintenance, std::move(request));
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
            case Method::vdi_encode: return answer(vdi_encode, std::move(request));
            case Method::encode_due: return answer(encode_due, std::move(request));
            case Method::vdi_setattr: return answer(vdi_setattr, std::move(request));
            case Method::vdi_getattr: return answer(vdi_getattr, std::move(request));
            case Method::vdi_usage: return answer(vdi_usage, std::move(request));
            case Method::vdi_remove: return answer(vdi_remove, std::move(request));
            case Method::vdi_undelete: return answer(vdi_undelete, std::move(request));
            case Method::vdi_trash: return answer(vdi_trash, std::move(request));
            case Method::vdi_empty_trash: return answer(vdi_empty_trash, std::move(request));
            case Method::vdi_rename: return answer(vdi_rename, std::move(request));
            case Method::vdi_snapshots: return answer(vdi_snapshots, std::move(request));
            case Method::vdi_lock: return answer(vdi_lock, std::move(request));
            case Method::vdi_protect: return answer(vdi_protect, std::move(request));
            case Method::vdi_limit: return answer(vdi_limit, std::move(request));
            case Method::vdi_status: return answer(vdi_status, std::move(request));
            case Method::vdi_activity: return answer(vdi_activity, std::move(request));
            case Method::vdi_listattr: return answer(vdi_listattr, std::move(request));
            case Method::vdi_schedule: return answer(vdi_schedule, std::move(request));
            case Method::vdi_hold: return answer(vdi_hold, std::move(request));
            case Method::import_arrive: return answer(import_arrive, std::move(request));
            case Method::mirror_role: return answer(mirror_role, std::move(request));
            case Method::mirror_status: return answer(mirror_status, std::move(request));
            case Method::import_begin:
            case Method::import_progress:
            case Method::import_end:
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

    template <typename Answer, typename Proto, typename... Who>
    Task<wire::Reply> answer(Task<Result<Answer>> (*call)(Context&, const Proto&, const Who&...),
                             wire::Message request) {
        const auto parsed = wire::parse<Proto>(request.head);
        if (!parsed) co_return pass_on(parsed);
        const Result<Answer> outcome = co_await call(context_, *parsed, static_cast<const Who&>(caller_)...);
        if (!outcome) co_return pass_on(outcome);
        co_return wire::to_message(*outcome);
    }

    Context& context_;
    Caller caller_;
    OpenVdi open_vdi_;
};

}  // namespace

std::unique_ptr<net::Handler> make_session(Context& context, const net::Origin& origin) {
    return std::make_unique<Session>(context, origin);
}

}  // namespace sheepfold::api

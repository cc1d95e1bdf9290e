// Named clients, and the cluster's own key.

#include "api/diagnosis.h"
#include "api/keys.h"
#include "api/requests.h"
#include "control/membership/absentees.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

using KeyStage = catalog::KeyHistory::Stage;

std::unexpected<Error> has_no_key() {
    return fail(Code::failed, "the sheep run without --key-file, so whoever reaches them has every right");
}

Result<> check_new_key(const catalog::Catalog& catalog, const Key& key) {
    if (catalog.keys && std::ranges::count(catalog.keys->replaced, key.fingerprint()) > 0)
        return fail(Code::invalid,
                    "the cluster has had that key before; name a file that does not exist yet");
    for (const auto& [name, client] : catalog.clients) {
        if (client->key == key.hex())
            return fail(Code::invalid, "that is the key of the client {}", quoted_text(name));
    }
    return {};
}

/// Those that will not hear of a change.
std::vector<Member> out_of_reach(const Context& context) {
    const membership::State& state = context.membership.state();
    std::vector<Member> absent = membership::absentees(state.log, *context.membership.view().catalog);
    for (const membership::Report* report : state.detector.all_trusted()) {
        if (state.log.latest().member(report->member.id) == nullptr &&
            find_member(absent, report->member.id) == nullptr)
            absent.push_back(report->member);
    }
    return absent;
}

Task<Result<>> offer_key(Context& context, const Key& key, bool force, const Caller& caller) {
    if (auto fresh = check_new_key(*context.membership.view().catalog, key); !fresh) co_return fresh;
    if (const std::vector<Member> absent = out_of_reach(context); !absent.empty() && !force)
        co_return fail(Code::failed,
                       "{} would be shut out until given the new key; wait for that to join, or give -f",
                       listed(absent));
    const Key& old = context.keys->cluster_key();
    catalog::Action offer = catalog::Rekey{.key_stage = KeyStage::offered,
                                           .new_key = key.hex(),
                                           .old_key = old.hex(),
                                           .old_fingerprint = old.fingerprint()};
    co_return co_await context.change(std::move(offer), caller);
}

}  // namespace

Task<Result<pb::Nothing>> client_add(Context& context, const pb::Client& request, const Caller& caller) {
    if (context.keys == nullptr) co_return has_no_key();
    const auto key = Key::from_hex(request.key());
    if (!key) co_return pass_on(key);
    if (context.keys->has_own_client(request.name()))
        co_return fail(Code::exists, "--nbd-psk has a key named {} already", quoted_text(request.name()));
    catalog::Action add =
        catalog::AddClient{{.name = request.name(),
                            .key = key->hex(),
                            .patterns = {request.patterns().begin(), request.patterns().end()},
                            .read_only = request.read_only(),
                            .admin = request.admin(),
                            .created = wall_time(),
                            .host_nqn = request.host_nqn()}};
    if (auto done = co_await context.change(std::move(add), caller); !done) co_return pass_on(done);
    co_await context.await_members();
    co_return pb::Nothing();
}

Task<Result<pb::Nothing>> client_remove(Context& context, const pb::Client& request, const Caller& caller) {
    catalog::Action remove = catalog::RemoveClient{.name = request.name()};
    if (auto done = co_await context.change(std::move(remove), caller); !done) co_return pass_on(done);
    co_await context.await_members();
    co_return pb::Nothing();
}

Task<Result<pb::ClientList>> client_list(Context& context, const pb::Nothing& /*request*/) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    pb::ClientList list;
    for (const auto& [name, client] : (*current)->clients) {
        pb::Client& out = *list.add_clients();
        out.set_name(name);
        out.mutable_patterns()->Add(client->patterns.begin(), client->patterns.end());
        out.set_read_only(client->read_only);
        out.set_admin(client->admin);
        out.set_host_nqn(client->host_nqn);
        out.set_unix_seconds(client->created.time_since_epoch() / 1s);
    }
    co_return list;
}

/// The last stage cuts off whoever has the old key, so collie comes back with the new one for it.
Task<Result<pb::Warnings>> cluster_rekey(Context& context, const pb::Rekey& request, const Caller& caller) {
    if (context.keys == nullptr) co_return has_no_key();
    const auto key = Key::from_hex(request.key());
    if (!key) co_return pass_on(key);
    for (bool is_first_look = true;; is_first_look = false) {
        const auto current = co_await context.current_catalog();
        if (!current) co_return pass_on(current);
        const std::shared_ptr<const catalog::KeyHistory> keys = (*current)->keys;
        const bool is_under_way = keys && keys->stage != KeyStage::settled;
        if (is_under_way && keys->new_key != key->hex())
            co_return fail(Code::retry, "another key is being brought in");
        if (is_first_look && !is_under_way && !request.finish() && context.keys->cluster_key() == *key)
            co_return fail(Code::exists,
                           "that is the cluster's key already; name a file that does not exist yet");
        if (context.keys->cluster_key() == *key && (!is_under_way || !request.finish())) break;
        catalog::Action next =
            catalog::Rekey{.key_stage = is_under_way && keys->stage == KeyStage::offered ? KeyStage::switched
                                                                                         : KeyStage::settled,
                           .new_key = key->hex()};
        auto step = is_under_way ? context.change(std::move(next), caller)
                                 : offer_key(context, *key, request.force(), caller);
        const auto done = co_await step;
        if (!done && (done.error().code != Code::retry || context.membership.view().catalog->keys == keys))
            co_return pass_on(done);
    }
    co_await context.await_members();
    pb::Warnings reply;
    if (const std::vector<Member> absent = out_of_reach(context); !absent.empty())
        reply.add_warnings(fmt::format("{} may need the new key to join", listed(absent)));
    co_return reply;
}

}  // namespace sheepfold::api

#include "api/open_vdi.h"

#include "api/requests.h"
#include "api/room.h"
#include "control/catalog/actions.h"
#include "sheepfold/base/units.h"
#include "volume/comparison.h"

namespace sheepfold::api {
namespace {

using wire::Method;

constexpr Duration kComparisonPatience = 20s;

Result<> check_base(const catalog::Catalog& catalog, const std::string& base, const pb::Restore& restore) {
    const auto snapshot = catalog.find(base);
    if (!snapshot) {
        return fail(Code::missing, "the backup is incremental, and {}; restore the backup before it first",
                    snapshot.error().message);
    }
    if (!restore.has_base_identity() || (*snapshot)->identity.value == restore.base_identity()) return {};
    return fail(
        Code::failed,
        "{} is not the snapshot that the backup follows, nor a restored copy of it; if you know that it "
        "has the same contents, give -f",
        quoted_text(base));
}

/// If nothing has been written to the VDI since its snapshot, a claim that fails once that could change.
Task<catalog::Claim> claim_if_unwritten(Context& context, const std::string& name, const std::string& base) {
    const CatalogPointer catalog = context.membership.view().catalog;
    const auto vdi = catalog->find(name);
    const auto snapshot = catalog->find(base);
    if (!vdi || !snapshot || !catalog::check_unguarded(**vdi)) co_return catalog::Claim();
    // Looking first leaves a running guest alone.
    if (const auto same = co_await is_unwritten(context, (*vdi)->id, (*snapshot)->id); !same.value_or(false))
        co_return catalog::Claim();

    const Caller nobody;
    catalog::Claim ownerless;
    const volume::Ownership::ActionMaker release = [&ownerless](const catalog::Claim& claim) {
        ownerless = {.vdi = claim.vdi, .generation = claim.generation.next(), .epoch = claim.epoch};
        return catalog::SetOwner{.claim = claim};
    };
    if (const auto released = co_await change_at_rest(context, (*vdi)->id, release, nobody); !released)
        co_return catalog::Claim();
    const auto unwritten = co_await is_unwritten(context, (*vdi)->id, (*snapshot)->id);
    co_return unwritten.value_or(false) ? ownerless : catalog::Claim();
}

}  // namespace

Task<Result<bool>> is_unwritten(Context& context, VdiId vdi, VdiId snapshot) {
    const volume::Gateways::Lane& lane = context.gateways.lane_of(vdi);
    co_return co_await run_on(*lane.thread, [&]() -> Task<Result<bool>> {
        const volume::Client client{.deadline = now() + kComparisonPatience};
        const volume::Comparison comparison(*lane.gateway, client, vdi, snapshot);
        const auto objects = co_await comparison.objects();
        if (!objects) co_return pass_on(objects);
        co_return objects->empty();
    });
}

Task<wire::Reply> OpenVdi::handle(Method method, wire::Message request) {
    if (method == Method::vdi_open) co_return co_await open(std::move(request));
    if (method == Method::vdi_stage) co_return co_await stage(std::move(request));
    if (method == Method::import_begin) co_return co_await begin_import(std::move(request));
    if (thread_ == nullptr) co_return fail(Code::invalid, "no VDI is open");
    if (method == Method::import_progress) co_return co_await checkpoint_import(std::move(request));
    if (method == Method::import_end) co_return co_await end_import();
    if (method == Method::vdi_publish) co_return co_await publish();
    co_return co_await run_on(*thread_, [&] { return (*contents_)->handle(method, std::move(request)); });
}

OpenVdi::~OpenVdi() {
    if (thread_ != nullptr) thread_->post([contents = std::move(contents_)] { contents->reset(); });
}

void OpenVdi::close_contents() {
    if (thread_ != nullptr) thread_->post([contents = contents_] { (*contents)->close(); });
}

void OpenVdi::hang_up() {
    hung_up_ = true;
    close_contents();
    if (context_.restores.erase(stage_) > 0) context_.membership.view_changed().notify_all();
}

Result<> OpenVdi::begin_opening() {
    if (std::exchange(opening_, true)) return fail(Code::invalid, "a connection opens only one VDI");
    return {};
}

void OpenVdi::attach(const catalog::Vdi& vdi) {
    vdi_ = vdi.id;
    volume::VolumeInfo info = context_.gateways.info_of(vdi);
    info.client = caller_.client;
    info.protocol = "collie";
    info.remote_host = caller_.host;
    thread_ = info.thread;
    thread_->post([contents = contents_, gateway = context_.gateways.lane_of(vdi.id).gateway, info] {
        contents->emplace(*gateway, info);
    });
    if (hung_up_) hang_up();
}

Task<wire::Reply> OpenVdi::open(wire::Message request) {
    const auto parsed = wire::parse<pb::OpenVdi>(request.head);
    if (!parsed) co_return pass_on(parsed);
    const auto catalog = co_await context_.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const auto vdi = (*catalog)->find_for(caller_.client, parsed->name());
    if (!vdi) co_return pass_on(vdi);
    if (auto first = begin_opening(); !first) co_return pass_on(first);
    // A mirror may move its copy on meanwhile, and the caller is to read one point.
    const catalog::Vdi* point = (*catalog)->find((*vdi)->safekeeping().point);
    attach(point != nullptr && point->is_listed() ? *point : **vdi);
    co_return wire::to_message(info_of(context_, **vdi));
}

Task<Result<catalog::Vdi>> OpenVdi::begin_stage(const pb::Restore& restore, catalog::Stage stage) {
    if (restore.unix_seconds() < 0 || restore.unix_seconds() > kLatestTime)
        co_return fail(Code::corrupt, "the backup's time is out of range");
    if (auto first = begin_opening(); !first) co_return pass_on(first);
    if (hung_up_) co_return fail(Code::closed, "the caller is gone");

    restore_ = restore;
    stage_ = catalog::StageId(context_.random.next() | 1U);
    context_.restores.insert(stage_);
    stage.stage = stage_;
    stage.owner = catalog::Owner::of(context_.membership.self());
    stage.name = restore.name();
    stage.tag = restore.tag();
    stage.size = restore.size();
    stage.copies = restore.copies();
    stage.storage = StorageWish::from(restore.storage());
    catalog::Action action = std::move(stage);
    if (auto fits = co_await check_work(context_, action, restore.stream_bytes()); !fits)
        co_return pass_on(fits);
    if (auto done = co_await context_.change(std::move(action), caller_); !done) co_return pass_on(done);
    const catalog::Catalog& changed = *context_.membership.view().catalog;
    const auto staged = changed.staged.find(stage_);
    if (staged == changed.staged.end()) co_return fail(Code::unavailable, "the restore has been cut off");
    co_return changed.vdis.at(staged->second);
}

Task<wire::Reply> OpenVdi::stage(wire::Message request) {
    const auto restore = wire::parse<pb::Restore>(request.head);
    if (!restore) co_return pass_on(restore);
    const auto catalog = co_await context_.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const std::string base = restore->has_base() ? restore->name() + '@' + restore->base() : "";
    if (auto fits = base.empty() ? Result<>() : check_base(**catalog, base, *restore); !fits)
        co_return pass_on(fits);
    catalog::Stage stage{.snapshot = base};
    const auto staged = co_await begin_stage(*restore, std::move(stage));
    if (!staged) co_return pass_on(staged);
    const catalog::Catalog& changed = *context_.membership.view().catalog;
    // The name may have gone to another snapshot since it was checked.
    if (auto fits = base.empty() ? Result<>() : check_base(changed, base, *restore); !fits)
        co_return pass_on(fits);
    if (!base.empty() && changed.find(base).value()->id != (*catalog)->find(base).value()->id)
        co_return fail(Code::failed, "{} has been replaced meanwhile", quoted_text(base));
    attach(*staged);
    co_return wire::Message();
}

Task<wire::Reply> OpenVdi::publish() {
    if (!stage_ || import_) co_return fail(Code::invalid, "no VDI is being restored");
    close_contents();
    const std::string& name = restore_.name();
    catalog::Publish publish{.name = name,
                             .tag = restore_.tag(),
                             .time = WallTime(std::chrono::seconds(restore_.unix_seconds())),
                             .identity = catalog::Identity(restore_.identity()),
                             .incremental = restore_.has_base()};
    const std::string base = name + '@' + restore_.base();
    if (publish.incremental) publish.unwritten = co_await claim_if_unwritten(context_, name, base);
    const volume::Ownership::ActionMaker make = [&publish](const catalog::Claim& claim) {
        publish.claim = claim;
        return publish;
    };
    if (auto done = co_await change_at_rest(context_, vdi_, make, caller_); !done) co_return pass_on(done);

    const catalog::Catalog& catalog = *context_.membership.view().catalog;
    const catalog::Vdi* snapshot = catalog.find(vdi_);
    if (snapshot == nullptr) co_return fail(Code::missing, "the snapshot has been deleted already");
    pb::Restored restored;
    *restored.mutable_snapshot() = describe_vdi(context_, vdi_).value_or(pb::VdiInfo());
    const auto vdi = catalog.find(name);
    restored.set_current(vdi && catalog.layers.at((*vdi)->layer).parent == snapshot->layer);
    co_return wire::to_message(restored);
}

}  // namespace sheepfold::api

#include "api/open_vdi.h"

#include "api/requests.h"
#include "api/room.h"
#include "sheepfold/base/units.h"
#include "volume/comparison.h"
#include "volume/open_volume.h"

namespace sheepfold::api {
namespace {

using volume::Extent;
using wire::Method;

/// Up to this length, mapping all of a range costs less than asking every member for its objects.
constexpr std::uint64_t kShortRange = 64 * kObjectBytes;
/// In seconds. Later times do not fit the catalog.
constexpr std::int64_t kLatestTime = 1LL << 40U;

/// The parts that are no hole in `wanted`, cut where `contents` has holes, as far as both reach.
pb::Map intersect(std::uint64_t offset, std::vector<Extent> wanted, std::vector<Extent> contents) {
    pb::Map map;
    for (auto a = wanted.begin(), b = contents.begin(); a != wanted.end() && b != contents.end();) {
        const std::uint64_t length = std::min(a->length, b->length);
        if (!a->hole) {
            pb::Map::Part& part = *map.add_parts();
            part.set_offset(offset);
            part.set_length(length);
            part.set_hole(b->hole);
        }
        offset += length;
        a->length -= length;
        b->length -= length;
        if (a->length == 0) ++a;
        if (b->length == 0) ++b;
    }
    map.set_end(offset);
    return map;
}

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
Task<catalog::Claim> claim_if_unwritten(Context& context, const volume::Client& client,
                                        const std::string& name, const std::string& base) {
    const CatalogPointer catalog = context.membership.view().catalog;
    const auto vdi = catalog->find(name);
    const auto snapshot = catalog->find(base);
    if (!vdi || !snapshot) co_return catalog::Claim();
    const volume::Comparison comparison(context.gateway, client, (*vdi)->id, (*snapshot)->id);
    const auto is_unwritten = [](const auto& objects) { return objects && objects->empty(); };
    // Looking first leaves a running guest alone.
    if (!is_unwritten(co_await comparison.objects())) co_return catalog::Claim();

    catalog::Claim ownerless;
    const volume::Ownership::ActionMaker release = [&ownerless](const catalog::Claim& claim) {
        ownerless = {.vdi = claim.vdi, .tenure = claim.tenure.next(), .epoch = claim.epoch};
        return catalog::SetOwner{.claim = claim};
    };
    if (const auto released = co_await change_at_rest(context, (*vdi)->id, release); !released)
        co_return catalog::Claim();
    const auto objects = co_await comparison.objects();
    co_return is_unwritten(objects) ? ownerless : catalog::Claim();
}

}  // namespace

Task<wire::Reply> OpenVdi::handle(Method method, wire::Message request) {
    if (method == Method::vdi_open) co_return co_await open(std::move(request));
    if (method == Method::vdi_stage) co_return co_await stage(std::move(request));
    if (!volume_) co_return fail(Code::invalid, "no VDI is open");
    if (method == Method::vdi_map) co_return co_await map(std::move(request));
    if (method == Method::vdi_publish) co_return co_await publish();
    co_return co_await transfer(method, std::move(request));
}

void OpenVdi::hang_up() {
    client_.closed = true;
    if (volume_) volume_->close();
    volume::Context& gateway = context_.gateway.context();
    if (gateway.restores.erase(stage_) > 0) gateway.changed.notify_all();
}

Result<> OpenVdi::begin_opening() {
    if (std::exchange(opening_, true)) return fail(Code::invalid, "a connection opens only one VDI");
    return {};
}

void OpenVdi::attach(const catalog::Vdi& vdi) {
    vdi_ = vdi.id;
    volume_ = volume::open_volume(context_.gateway, vdi);
    if (client_.closed) hang_up();
}

Task<wire::Reply> OpenVdi::open(wire::Message request) {
    const auto parsed = wire::parse<pb::OpenVdi>(request.head);
    if (!parsed) co_return pass_on(parsed);
    const auto catalog = co_await context_.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const auto vdi = (*catalog)->find(parsed->name());
    if (!vdi) co_return pass_on(vdi);
    if (auto first = begin_opening(); !first) co_return pass_on(first);
    attach(**vdi);
    co_return wire::to_message(info_of(context_, **vdi));
}

Task<wire::Reply> OpenVdi::transfer(Method method, wire::Message request) {
    const auto range = wire::parse<pb::Range>(request.head);
    if (!range) co_return pass_on(range);
    if (method == Method::vdi_read && range->salvage()) co_return co_await salvage(*range);
    if (method == Method::vdi_read) {
        auto data = co_await volume_->read(range->offset(), range->length());
        if (!data) co_return pass_on(data);
        co_return wire::Message{.data = std::move(*data)};
    }
    auto change = method == Method::vdi_zero ? volume_->zero(range->offset(), range->length())
                                             : volume_->write(range->offset(), std::move(request.data));
    if (auto done = co_await change; !done) co_return pass_on(done);
    co_return wire::Message();
}

Task<wire::Reply> OpenVdi::salvage(pb::Range range) {
    const std::uint64_t within = range.offset() % kObjectBytes;
    if (range.length() == 0 || range.length() > kObjectBytes - within || range.offset() > volume_->size() ||
        range.length() > volume_->size() - range.offset()) {
        co_return fail(Code::invalid, "a salvaged range lies within one object of the VDI");
    }
    const volume::Piece piece{.index = static_cast<std::uint32_t>(range.offset() / kObjectBytes),
                              .offset = static_cast<std::uint32_t>(within),
                              .length = static_cast<std::uint32_t>(range.length())};
    const volume::Lookup lookup{.index = piece.index, .range = piece.blocks(), .takes_lost = true};
    const std::shared_ptr<volume::Disk> disk = context_.gateway.disk(vdi_);
    const auto found = co_await disk->look_up(client_, lookup);
    if (!found) co_return pass_on(found);

    const Buffer data = found->data.empty() ? Buffer::zeroed(lookup.range.count * kBlockBytes) : found->data;
    const std::uint64_t skipped = range.offset() % kBlockBytes;
    pb::Map lost;
    for (std::uint32_t i = 0; i < lookup.range.count; ++i) {
        if (!found->blocks[i].lost) continue;
        if (!range.older()) fill_zeros(block_at(data, i));
        const std::uint64_t start = range.offset() - skipped + i * kBlockBytes;
        pb::Map::Part& part = *lost.add_parts();
        part.set_offset(std::max(start, range.offset()));
        part.set_length(std::min(start + kBlockBytes, range.offset() + range.length()) - part.offset());
    }
    co_return wire::to_message(lost, data.slice(skipped, range.length()));
}

Task<Result<pb::Range>> OpenVdi::narrow(pb::Range range, VdiId since) {
    if (range.length() <= kShortRange && !objects_) co_return range;
    if (!objects_ || objects_->first != since) {
        const volume::Comparison comparison(context_.gateway, client_, vdi_, since);
        auto listed = co_await comparison.objects();
        if (!listed) co_return pass_on(listed);
        objects_.emplace(since, std::move(*listed));
    }
    const std::vector<std::uint32_t>& objects = objects_->second;
    const std::uint64_t end = range.offset() + range.length();
    auto next = std::ranges::lower_bound(objects, range.offset() / kObjectBytes);
    const std::uint64_t first = next == objects.end() ? end : *next * kObjectBytes;
    std::uint64_t last = first;
    for (; next != objects.end() && *next * kObjectBytes == last && last - first < kShortRange; ++next)
        last += kObjectBytes;
    range.set_offset(std::clamp(first, range.offset(), end));
    range.set_length(std::min(last, end) - range.offset());
    co_return range;
}

Task<wire::Reply> OpenVdi::map(wire::Message request) {
    const auto query = wire::parse<pb::MapQuery>(request.head);
    if (!query) co_return pass_on(query);
    const std::uint64_t size = volume_->size();
    if (query->range().offset() > size || query->range().length() > size - query->range().offset())
        co_return fail(Code::invalid, "the range goes past the end, at {}", size);
    const VdiId since(query->since());
    const auto range = co_await narrow(query->range(), since);
    if (!range) co_return pass_on(range);
    const auto contents = co_await volume_->extents(range->offset(), range->length());
    if (!contents) co_return pass_on(contents);
    auto wanted = contents;
    if (since) wanted = co_await volume_->changes(since, range->offset(), range->length());
    if (!wanted) co_return pass_on(wanted);
    co_return wire::to_message(intersect(range->offset(), *wanted, *contents));
}

Task<wire::Reply> OpenVdi::stage(wire::Message request) {
    const auto restore = wire::parse<pb::Restore>(request.head);
    if (!restore) co_return pass_on(restore);
    if (restore->unix_seconds() < 0 || restore->unix_seconds() > kLatestTime)
        co_return fail(Code::corrupt, "the backup's time is out of range");
    const auto catalog = co_await context_.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const std::string base = restore->has_base() ? restore->name() + '@' + restore->base() : "";
    if (auto fits = base.empty() ? Result<>() : check_base(**catalog, base, *restore); !fits)
        co_return pass_on(fits);
    if (auto first = begin_opening(); !first) co_return pass_on(first);
    if (client_.closed) co_return fail(Code::closed, "the caller is gone");

    restore_ = *restore;
    stage_ = catalog::StageId(context_.random.next() | 1U);
    context_.gateway.context().restores.insert(stage_);
    catalog::Action action = catalog::Stage{.stage = stage_,
                                            .owner = catalog::Owner::of(context_.membership.self()),
                                            .name = restore->name(),
                                            .tag = restore->tag(),
                                            .snapshot = base,
                                            .size = restore->size(),
                                            .copies = restore->copies()};
    if (auto fits = co_await check_work(context_, action, restore->stream_bytes()); !fits)
        co_return pass_on(fits);
    if (auto done = co_await context_.change(std::move(action)); !done) co_return pass_on(done);
    const catalog::Catalog& changed = *context_.membership.view().catalog;
    const auto staged = changed.staged.find(stage_);
    if (staged == changed.staged.end()) co_return fail(Code::unavailable, "the restore has been cut off");
    // The name may have gone to another snapshot since it was checked.
    if (auto fits = base.empty() ? Result<>() : check_base(changed, base, *restore); !fits)
        co_return pass_on(fits);
    if (!base.empty() && changed.find(base).value()->id != (*catalog)->find(base).value()->id)
        co_return fail(Code::failed, "{} has been replaced meanwhile", quoted_text(base));
    attach(changed.vdis.at(staged->second));
    co_return wire::Message();
}

Task<wire::Reply> OpenVdi::publish() {
    if (!stage_) co_return fail(Code::invalid, "no VDI is being restored");
    volume_->close();
    const std::string& name = restore_.name();
    catalog::Publish publish{.name = name,
                             .tag = restore_.tag(),
                             .time = WallTime(std::chrono::seconds(restore_.unix_seconds())),
                             .identity = catalog::Identity(restore_.identity()),
                             .incremental = restore_.has_base()};
    const std::string base = name + '@' + restore_.base();
    if (publish.incremental) publish.unwritten = co_await claim_if_unwritten(context_, client_, name, base);
    const volume::Ownership::ActionMaker make = [&publish](const catalog::Claim& claim) {
        publish.claim = claim;
        return publish;
    };
    if (auto done = co_await change_at_rest(context_, vdi_, make); !done) co_return pass_on(done);

    const catalog::Catalog& catalog = *context_.membership.view().catalog;
    const catalog::Vdi* snapshot = catalog.find(vdi_);
    if (snapshot == nullptr) co_return fail(Code::missing, "the snapshot has been deleted already");
    pb::Restored restored;
    *restored.mutable_snapshot() = info_of(context_, *snapshot);
    const auto vdi = catalog.find(name);
    restored.set_current(vdi && catalog.layers.at((*vdi)->layer).parent == snapshot->layer);
    co_return wire::to_message(restored);
}

}  // namespace sheepfold::api

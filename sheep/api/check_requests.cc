#include "api/requests.h"
#include "coding/generation.h"
#include "storage/replica/mender.h"

namespace sheepfold::api {
namespace {

constexpr Duration kStepTime = 1s;
constexpr int kMaxDamagePerStep = 4096;
/// Beside those of the nodes.
constexpr const char* kLostCursor = "lost";

/// The layers of the VDI that was named. None stands for all.
Result<std::optional<std::set<LayerId>>> layers_to_check(const catalog::Catalog& catalog,
                                                         const pb::Check& request) {
    if (!request.has_name()) return std::nullopt;
    const auto vdi = catalog.find(request.name());
    if (!vdi) return pass_on(vdi);
    std::set<LayerId> layers;
    for (const catalog::Layer& layer : catalog.chain((*vdi)->layer)) layers.insert(layer.id);
    return layers;
}

/// The VDI or snapshot nearest above a layer.
std::string name_of(const catalog::Catalog& catalog, LayerId layer) {
    std::string name;
    catalog.layers.for_each_reader(layer, [&](VdiId reader) {
        const catalog::Vdi& vdi = catalog.vdis.at(reader);
        // Its name may be another's by now.
        name = vdi.is_trashed() ? fmt::format("@{}", reader.value) : vdi.full_name();
        return vdi.is_trashed();
    });
    return name;
}

void add_damage(pb::Checked& checked, pb::Damage damage, const ObjectId& object,
                std::span<const std::uint32_t> blocks) {
    pb::Damage* run = nullptr;
    for (const std::uint32_t block : blocks) {
        damage.set_offset(object.index * kObjectBytes + block * kBlockBytes);
        if (run == nullptr || run->offset() + run->length() != damage.offset())
            *(run = checked.add_damage()) = damage;
        run->set_length(run->length() + kBlockBytes);
    }
}

/// Where each disk that has not finished goes on.
using Cursors = std::map<std::uint16_t, ObjectId>;

/// The cursor of its answer is that of this disk alone.
Task<Result<pb::Checked>> check_disk(replica::ReplicaEpoch& serving, pb::Check request,
                                     std::optional<Cursors> cursors) {
    const catalog::CatalogPointer catalog = serving.cluster.view().catalog;
    const auto layers = layers_to_check(*catalog, request);
    if (!layers) co_return pass_on(layers);
    const auto is_wanted = [&](LayerId layer) {
        return *layers ? (*layers)->contains(layer) : catalog->layers.contains(layer);
    };
    pb::Checked checked;
    if (cursors && !cursors->contains(serving.disk)) co_return checked;

    ObjectId cursor = cursors ? cursors->at(serving.disk) : ObjectId();
    const store::ObjectTable::Objects& objects = serving.store->table().objects();
    for (const Instant deadline = now() + kStepTime;
         now() < deadline && checked.damage_size() < kMaxDamagePerStep;) {
        auto next = objects.upper_bound(cursor);
        while (next != objects.end() &&
               (!is_wanted(next->first.layer) || !serving.assignment->has(next->first.shard)))
            ++next;
        if (next == objects.end()) co_return checked;
        if (!serving.open.contains(next->first.shard))
            co_return fail(Code::retry, "a shard has not been peered yet");
        cursor = next->first;
        if (next->second.lacking()) {
            checked.set_missing_copies(checked.missing_copies() + 1);
            continue;
        }
        const auto repair = request.dry_run() ? replica::Repair::only_report : replica::Repair::mend;
        const auto inspection = co_await replica::inspect(serving, cursor, kWholeObject, repair);
        if (!inspection) co_return pass_on(inspection);
        checked.set_objects(checked.objects() + 1);
        checked.set_bytes(checked.bytes() + inspection->bytes_read);
        pb::Damage damage;
        damage.set_name(request.has_name() ? request.name() : name_of(*catalog, cursor.layer));
        damage.set_address(to_string(serving.cluster.self().address));
        for (const auto& [state, blocks] : {std::pair(pb::Damage::MENDED, &inspection->mended),
                                            std::pair(pb::Damage::MENDABLE, &inspection->mendable),
                                            std::pair(pb::Damage::LOST, &inspection->lost)}) {
            damage.set_state(state);
            if (!catalog->code_of(cursor.shard.pool)) {
                add_damage(checked, damage, cursor, *blocks);
            } else if (!blocks->empty() && (state != pb::Damage::LOST || request.dry_run())) {
                // A fragment does not know its blocks' places. What is lost is named exactly at the end.
                damage.set_offset(coding::object_index(cursor) * kObjectBytes);
                damage.set_length(kObjectBytes);
                *checked.add_damage() = damage;
            }
        }
    }
    (*checked.mutable_cursors())[""] = encode_fields(serving.disk, cursor);
    co_return checked;
}

void add_findings(const pb::Checked& part, pb::Checked& all) {
    all.mutable_damage()->MergeFrom(part.damage());
    all.set_objects(all.objects() + part.objects());
    all.set_bytes(all.bytes() + part.bytes());
    all.set_missing_copies(all.missing_copies() + part.missing_copies());
}

Task<Result<pb::Checked>> check_own_copies(Context& context, const pb::Check& request) {
    const std::string self = to_string(context.membership.self().id.value);
    std::optional<Cursors> cursors;
    if (const auto given = request.cursors().find(self); given != request.cursors().end()) {
        cursors.emplace();
        for (Decoder in(given->second); in.remaining() > 0;) {
            const auto disk = in.get<std::uint16_t>();
            (*cursors)[disk] = in.get<ObjectId>();
        }
    }
    const std::function<Task<Result<pb::Checked>>(replica::ReplicaEpoch&)> work =
        [request, cursors](replica::ReplicaEpoch& serving) { return check_disk(serving, request, cursors); };
    const auto parts = co_await context.on_each_disk(work);
    if (!parts) co_return pass_on(parts);
    pb::Checked all;
    for (const pb::Checked& part : *parts) {
        add_findings(part, all);
        for (const auto& [key, cursor] : part.cursors()) (*all.mutable_cursors())[self] += cursor;
    }
    co_return all;
}

/// Comes last, since reading the copies marks bad blocks. It also covers objects on their way to new holders.
Task<Result<>> add_lost_ranges(Context& context, const pb::Check& request, pb::Checked& checked) {
    if (!checked.cursors().empty()) {
        (*checked.mutable_cursors())[kLostCursor] = "";
        co_return {};
    }
    pb::LostQuery query;
    if (request.has_name()) query.set_name(request.name());
    if (const auto cursor = request.cursors().find(kLostCursor); cursor != request.cursors().end())
        query.set_cursor(cursor->second);
    const auto page = co_await lost_ranges(context, query);
    if (!page) co_return pass_on(page);
    checked.mutable_damage()->MergeFrom(page->ranges());
    if (!page->cursor().empty()) (*checked.mutable_cursors())[kLostCursor] = page->cursor();
    co_return {};
}

std::string version_text(Version version) {
    return version ? fmt::format("{}.{}", version.epoch.value, version.sequence) : std::string();
}

Task<Result<pb::ObjectCopies>> copies_on_disk(replica::ReplicaEpoch& serving,
                                              std::vector<catalog::Layer> chain, std::uint32_t index) {
    pb::ObjectCopies copies;
    const std::uint16_t buckets = serving.map.record().parameters.buckets;
    const auto add = [&](const ObjectId& object, const ObjectState& state) -> pb::ObjectCopy& {
        pb::ObjectCopy& copy = *copies.add_copies();
        copy.set_layer(object.layer.value);
        copy.set_address(to_string(serving.cluster.self().address));
        copy.set_holder(serving.assignment->has(object.shard));
        copy.set_version(version_text(state.version));
        copy.set_wanted(version_text(state.wanted));
        return copy;
    };
    for (const catalog::Layer& layer : chain) {
        const ObjectId object = layer.object(index, buckets);
        const ObjectState state = serving.store->table().find(object);
        if (state.exists() || (serving.assignment->has(object.shard) && layer == chain.front()))
            add(object, state);
        for (unsigned i = 0; i < layer.scheme.code.fragments() * coding::kSlots; ++i) {
            const ObjectId fragment =
                coding::Stripe::of(layer, index, i % coding::kSlots, buckets).fragment(i / coding::kSlots);
            const ObjectState held = serving.store->table().find(fragment);
            if (held.exists() && !coding::is_vacancy(held.reported()))
                add(fragment, held).set_fragment(i / coding::kSlots);
        }
    }
    co_return copies;
}

Task<Result<pb::ObjectCopies>> own_object_copies(Context& context, const std::vector<catalog::Layer>& chain,
                                                 std::uint32_t index) {
    const std::function<Task<Result<pb::ObjectCopies>>(replica::ReplicaEpoch&)> work =
        [chain, index](replica::ReplicaEpoch& serving) { return copies_on_disk(serving, chain, index); };
    const auto parts = co_await context.on_each_disk(work);
    if (!parts) co_return pass_on(parts);
    pb::ObjectCopies copies;
    for (const pb::ObjectCopies& part : *parts) copies.MergeFrom(part);
    co_return copies;
}

}  // namespace

Task<Result<pb::Checked>> cluster_check(Context& context, const pb::Check& request) {
    const auto catalog = co_await context.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    if (request.local_only()) co_return co_await check_own_copies(context, request);

    std::vector<Member> members = context.membership.log().latest().members;
    std::erase_if(members, [&](const Member& member) {
        return !request.cursors().empty() && !request.cursors().contains(to_string(member.id.value));
    });
    if (members.size() + request.cursors().count(kLostCursor) < request.cursors().size()) {
        co_return fail(Code::failed, "a node has left in the middle of the check; run it again");
    }
    pb::Check local = request;
    local.set_local_only(true);
    wire::Message message = wire::to_message(local);
    const auto replies = co_await context.ask_each(members, wire::Method::cluster_check, std::move(message));
    pb::Checked all;
    for (const wire::Reply& reply : replies) {
        const auto part = wire::parse_reply<pb::Checked>(reply);
        if (!part) co_return pass_on(part);
        all.mutable_cursors()->insert(part->cursors().begin(), part->cursors().end());
        add_findings(*part, all);
    }
    if (auto added = co_await add_lost_ranges(context, request, all); !added) co_return pass_on(added);
    co_return all;
}

Task<Result<pb::ObjectCopies>> cluster_object(Context& context, const pb::ObjectQuery& request) {
    const auto catalog = co_await context.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const auto vdi = (*catalog)->find(request.name());
    if (!vdi) co_return pass_on(vdi);
    if (const std::uint64_t count = divide_up((*vdi)->size, kObjectBytes); request.index() >= count) {
        co_return fail(Code::failed, "index {} is past the end: the objects are numbered 0 to {}",
                       request.index(), count - 1);
    }
    const std::vector<catalog::Layer> chain = (*catalog)->chain((*vdi)->layer);
    if (request.local_only())
        co_return co_await own_object_copies(context, chain, static_cast<std::uint32_t>(request.index()));

    std::vector<Member> members = context.membership.log().latest().members;
    std::ranges::sort(members, {}, &Member::address);
    pb::ObjectQuery local = request;
    local.set_local_only(true);
    wire::Message message = wire::to_message(local);
    const auto replies = co_await context.ask_each(members, wire::Method::cluster_object, std::move(message));
    pb::ObjectCopies all;
    for (std::size_t i = 0; i < members.size(); ++i) {
        if (const auto part = wire::parse_reply<pb::ObjectCopies>(replies[i])) {
            all.MergeFrom(*part);
        } else {
            pb::ObjectCopy& unknown = *all.add_copies();
            unknown.set_address(to_string(members[i].address));
            unknown.set_error(part.error().message);
        }
    }
    std::map<std::uint64_t, std::size_t> heights;
    for (std::size_t i = 0; i < chain.size(); ++i) heights[chain[i].id.value] = chain.size() - i;
    std::stable_sort(all.mutable_copies()->pointer_begin(), all.mutable_copies()->pointer_end(),
                     [&](const pb::ObjectCopy* a, const pb::ObjectCopy* b) {
                         return heights[a->layer()] > heights[b->layer()];
                     });
    co_return all;
}

}  // namespace sheepfold::api

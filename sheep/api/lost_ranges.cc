// Which ranges of which VDIs give EIO: the holders name the damaged objects, and a look through each VDI's
// layers shows whether their blocks have been overwritten higher up.

#include "api/requests.h"
#include "peering.pb.h"
#include "volume/reader.h"

namespace sheepfold::api {
namespace {

constexpr unsigned kTriesForAPage = 8;
constexpr Duration kPageTime = 1s;
constexpr int kRangesInAPage = 4096;

struct Suspects {
    /// By index and layer, with the blocks that are bad.
    std::map<std::uint32_t, std::map<LayerId, BlockSet>> objects;
    /// Indexes whose bad blocks no holder may know of yet.
    std::set<std::uint32_t> unsettled;
    /// Indexes that have to be read.
    std::set<std::uint32_t> in_fragments;
    /// If set, there may be more after this index.
    std::optional<std::uint32_t> last_index;

    void end_at(std::uint32_t index) {
        last_index = std::min(last_index.value_or(index), index);
        objects.erase(objects.upper_bound(*last_index), objects.end());
    }
};

Task<Result<Suspects>> ask_for_damage(const volume::GatewayEpochPointer& serving,
                                      sheepfold::pb::DamageRequest request) {
    request.set_epoch(serving->epoch().value);
    const wire::Message message = wire::to_message(request);
    std::vector<Task<wire::Reply>> calls;
    for (const Member& member : serving->map.record().members)
        calls.push_back(serving->peers.call(member, wire::Method::list_damage, message));
    const auto replies = co_await when_all(std::move(calls));

    Suspects suspects;
    for (const wire::Reply& reply : replies) {
        const auto part = wire::parse_reply<sheepfold::pb::Damaged>(reply);
        if (!part) co_return fail(Code::retry, "{}", part.error().message);
        for (const auto& object : part->objects()) {
            const auto bad = decode_block_set(object.bad());
            if (!bad) co_return pass_on(bad);
            suspects.objects[object.index()][LayerId(object.layer())] |= *bad;
            if (object.unsettled()) suspects.unsettled.insert(object.index());
            if (object.in_fragments()) suspects.in_fragments.insert(object.index());
        }
        if (part->has_last_index()) suspects.end_at(part->last_index());
    }
    if (suspects.last_index) suspects.end_at(*suspects.last_index);
    co_return suspects;
}

/// One page of the answer.
class LostPage {
public:
    explicit LostPage(volume::GatewayEpochPointer serving) : serving_(std::move(serving)) {}

    /// Goes through the objects of one VDI that `request` asks for, until the page is full.
    Task<Result<>> add(const catalog::Vdi& vdi, std::span<const catalog::Layer> chain,
                       sheepfold::pb::DamageRequest request) {
        while (true) {
            const auto suspects = co_await ask_for_settled_damage(chain, request);
            if (!suspects) co_return pass_on(suspects);
            for (const auto& [index, layers] : suspects->objects) {
                if (index * kObjectBytes >= vdi.size) co_return {};
                const auto found = co_await look_at(chain, index, suspects->in_fragments.contains(index));
                if (!found) co_return pass_on(found);
                add_object(vdi, index, *found, layers);
                if (now() < deadline_ && ranges.ranges_size() < kRangesInAPage) continue;
                ranges.set_cursor(encode_fields(vdi.id, index + 1));
                co_return {};
            }
            if (!suspects->last_index) co_return {};
            request.set_first_index(*suspects->last_index + 1);
            if (now() < deadline_) continue;
            ranges.set_cursor(encode_fields(vdi.id, request.first_index()));
            co_return {};
        }
    }

    pb::LostRanges ranges;

private:
    Task<Result<Findings>> look_at(std::span<const catalog::Layer> chain, std::uint32_t index,
                                   bool with_data = false) {
        const volume::Lookup whole{
            .index = index, .range = kWholeObject, .with_data = with_data, .takes_lost = true};
        auto found = co_await volume::look_up(serving_, chain, whole);
        if (!found) co_return fail(Code::retry, "{}", found.error().message);
        co_return std::move(*found);
    }

    /// A look waits until a holder has the object, which then knows its bad blocks.
    Task<Result<Suspects>> ask_for_settled_damage(std::span<const catalog::Layer> chain,
                                                  sheepfold::pb::DamageRequest request) {
        const auto first = co_await ask_for_damage(serving_, request);
        if (!first) co_return first;
        std::optional<std::uint32_t> settled_up_to = first->last_index;
        bool has_waited = false;
        for (const std::uint32_t index : first->unsettled) {
            if (!first->objects.contains(index)) break;
            if (const auto found = co_await look_at(chain, index); !found) co_return pass_on(found);
            has_waited = true;
            if (now() < deadline_) continue;
            settled_up_to = index;
            break;
        }
        if (!has_waited) co_return first;
        auto second = co_await ask_for_damage(serving_, request);
        if (second && settled_up_to) second->end_at(*settled_up_to);
        co_return second;
    }

    void add_object(const catalog::Vdi& vdi, std::uint32_t index, const Findings& found,
                    const std::map<LayerId, BlockSet>& bad) {
        const std::string name = vdi.full_name();
        for (std::uint32_t block = 0; block < kBlocksPerObject; ++block) {
            const std::uint64_t offset = index * kObjectBytes + block * kBlockBytes;
            const auto marks = bad.find(found.blocks[block].layer);
            const bool is_bad = marks != bad.end() && marks->second[block];
            if (offset >= vdi.size || (!found.blocks[block].lost && !is_bad)) continue;
            pb::Damage* last = ranges.ranges().empty() ? nullptr : &*ranges.mutable_ranges()->rbegin();
            if (last == nullptr || last->name() != name || last->offset() + last->length() != offset) {
                last = ranges.add_ranges();
                last->set_name(name);
                last->set_offset(offset);
                last->set_state(pb::Damage::LOST);
            }
            last->set_length(std::min(offset + kBlockBytes, vdi.size) - last->offset());
        }
    }

    volume::GatewayEpochPointer serving_;
    Instant deadline_ = now() + kPageTime;
};

std::set<VdiId> readers_of(const catalog::Catalog& catalog, const std::set<LayerId>& layers,
                           const pb::LostQuery& query) {
    if (query.has_name()) return {catalog.find(query.name()).value()->id};
    std::set<VdiId> readers;
    for (const LayerId layer : layers) {
        if (!catalog.layers.contains(layer) || readers.contains(catalog.layers.at(layer).named)) continue;
        catalog.layers.for_each_reader(layer, [&readers](VdiId reader) {
            readers.insert(reader);
            return true;
        });
    }
    return readers;
}

Task<Result<pb::LostRanges>> find_page(volume::Gateway& gateway, const catalog::Catalog& catalog,
                                       const pb::LostQuery& query) {
    if (const auto vdi = catalog.find(query.name()); query.has_name() && !vdi) co_return pass_on(vdi);
    const volume::GatewayEpochPointer serving = gateway.context().serving;
    if (!serving) co_return fail(Code::retry, "the epoch has ended");
    if (serving->map.record().level < kLevel2) co_return pb::LostRanges();

    sheepfold::pb::DamageRequest any_layer;
    const auto samples = co_await ask_for_damage(serving, any_layer);
    if (!samples) co_return pass_on(samples);
    std::set<LayerId> damaged;
    for (const auto& [index, layers] : samples->objects) {
        for (const auto& [layer, blocks] : layers) damaged.insert(layer);
    }

    VdiId first_vdi;
    std::uint32_t first_index = 0;
    Decoder(query.cursor()).into(first_vdi, first_index);
    LostPage page(serving);
    for (const VdiId id : readers_of(catalog, damaged, query)) {
        const catalog::Vdi& vdi = catalog.vdis.at(id);
        if (id < first_vdi || !vdi.is_listed() || !page.ranges.cursor().empty()) continue;
        const std::vector<catalog::Layer> chain = catalog.chain(vdi.layer);
        sheepfold::pb::DamageRequest request;
        if (vdi.id == first_vdi) request.set_first_index(first_index);
        for (const catalog::Layer& layer : chain) {
            if (damaged.contains(layer.id)) request.add_layers(layer.id.value);
        }
        if (request.layers().empty()) continue;
        if (auto added = co_await page.add(vdi, chain, request); !added) co_return pass_on(added);
    }
    co_return std::move(page.ranges);
}

}  // namespace

Task<Result<pb::LostRanges>> lost_ranges(Context& context, const pb::LostQuery& query) {
    for (unsigned tries = 1;; ++tries) {
        const auto catalog = co_await context.current_catalog();
        if (!catalog) co_return pass_on(catalog);
        const volume::Gateways::Lane& lane = context.gateways.lanes().front();
        auto page = co_await run_on(*lane.thread, [&] { return find_page(*lane.gateway, **catalog, query); });
        // A merge or a delete may have taken a layer away meanwhile.
        if (page || page.error().code != Code::retry || tries == kTriesForAPage) co_return page;
    }
}

}  // namespace sheepfold::api

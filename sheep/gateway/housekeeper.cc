#include "gateway/housekeeper.h"

#include "base/log.h"
#include "catalog/layers.h"

namespace sheepfold::gateway {
namespace {

using catalog::Layer;
using store::BlockRange;
using store::BlockState;

constexpr Duration kRetryPause = 200ms;
/// After a full store or a block without a good copy.
constexpr Duration kLongRetryPause = 10s;
constexpr Duration kPatience = 5s;

/// The runs of blocks in one state, other than absent.
std::vector<std::pair<BlockRange, BlockState>> runs_of(const replica::Findings& findings) {
    std::vector<std::pair<BlockRange, BlockState>> runs;
    for (std::uint32_t block = 0; block < findings.blocks.size(); ++block) {
        const BlockState state = findings.blocks[block].info.state;
        if (state == BlockState::absent) continue;
        if (runs.empty() || runs.back().second != state || runs.back().first.end() != block) {
            runs.emplace_back(BlockRange{.first = block}, state);
        }
        ++runs.back().first.count;
    }
    return runs;
}

Task<Result<>> write_run(Writer& writer, ObjectId object, BlockRange range, Buffer data, bool clears) {
    const auto ticket = co_await writer.prepare(object, data.empty() ? 0 : range.count);
    if (!ticket) co_return pass_on(ticket);
    co_return co_await writer.send(*ticket, range, std::move(data), clears);
}

/// One object's part of a chore. `chain` begins with the layer that the work is on.
Task<Result<>> copy_object(const RoutePointer& route, Writer& writer, std::span<const Layer> chain,
                           std::uint32_t index) {
    const bool sinks = chain.front().work == Layer::Work::sinking;
    const Lookup whole{.index = index, .range = store::kWholeObject};
    const auto found = co_await look_up(route, sinks ? chain.first(1) : chain, whole);
    if (!found) co_return pass_on(found);

    const ObjectId target = chain[sinks ? 1 : 0].object(index, route->buckets());
    std::vector<Task<Result<>>> writes;
    for (const auto& [range, state] : runs_of(*found)) {
        const bool has_data = state == BlockState::data;
        const auto is_there = [&](const replica::Finding& block) { return block.layer == target.layer; };
        const auto blocks = std::span(found->blocks).subspan(range.first, range.count);
        if (!sinks && (!has_data || std::ranges::all_of(blocks, is_there))) continue;
        Buffer data =
            has_data ? found->data.slice(range.first * kBlockBytes, range.count * kBlockBytes) : Buffer();
        writes.push_back(write_run(writer, target, range, std::move(data), false));
    }
    const bool moved_any = !writes.empty();
    if (auto written = co_await all_succeed(std::move(writes)); !written || !sinks || !moved_any)
        co_return written;
    // Only now, so that a read on its way down meets each block in one layer or the other.
    co_return co_await write_run(writer, chain.front().object(index, route->buckets()), store::kWholeObject,
                                 Buffer(), true);
}

class Housekeeper {
public:
    explicit Housekeeper(Gateway& gateway) : gateway_(gateway), context_(gateway.context()) {}

    Task<> run() {
        while (true) {
            const RoutePointer route = context_.route;
            const auto seen = context_.cluster.view().catalog;
            Duration pause = Duration::max();
            const std::vector<catalog::Chore> chores =
                route ? catalog::find_chores(*seen) : std::vector<catalog::Chore>();
            for (const catalog::Chore& chore : chores) {
                if (!is_mine(route, chore)) continue;
                const auto done = co_await carry_out(route, chore);
                if (done) continue;
                const bool lasting = done.error().code == Code::full || done.error().code == Code::corrupt;
                if (lasting)
                    log::warning("cannot move the blocks of layer {}: {}", chore.layer.value,
                                 done.error().message);
                pause = std::min(pause, lasting ? kLongRetryPause : kRetryPause);
            }
            const Instant deadline = pause == Duration::max() ? Instant::max() : now() + pause;
            while (route == context_.route && seen == context_.cluster.view().catalog && now() < deadline) {
                co_await context_.changed.wait_until(deadline);
            }
        }
    }

private:
    [[nodiscard]] const catalog::Catalog& catalog() const { return *context_.cluster.view().catalog; }

    [[nodiscard]] bool is_mine(const RoutePointer& route, const catalog::Chore& chore) const {
        if (route->ended || !catalog().layers.contains(chore.layer)) return false;
        const catalog::Vdi* vdi = catalog().find(chore.writer);
        if (chore.writer && (vdi == nullptr || vdi->layer != chore.layer)) return false;
        const Member* owner = vdi == nullptr ? nullptr : vdi->owner_in(route->map.record());
        return (owner == nullptr ? route->map.record().members.front() : *owner).id ==
               context_.cluster.self().id;
    }

    /// Nothing sinks below a layer while it is being filled, since the master does both, one at a time.
    Task<Result<>> carry_out(const RoutePointer& route, catalog::Chore chore) {
        const std::shared_ptr<Disk> disk = chore.writer ? gateway_.disk(chore.writer) : nullptr;
        if (catalog().layers.at(chore.layer).work == Layer::Work::none)
            co_return co_await begin(disk, chore.layer);

        const std::vector<Layer> chain = catalog().chain(chore.layer);
        const bool sinks = chain.front().work == Layer::Work::sinking;
        const auto indexes =
            co_await list_objects(route, sinks ? std::span(chain).first(1) : std::span(chain));
        if (!indexes) co_return pass_on(indexes);
        Writer writer(route);
        for (const std::uint32_t index : *indexes) {
            const Instant began = now();
            const Client client{.takes_over = false, .deadline = began + kPatience};
            const Disk::Attempt attempt = [&](const Access& access) {
                return copy_as_owner(access, chore.layer, index);
            };
            auto step =
                disk ? disk->rearrange(client, index, attempt) : copy_object(route, writer, chain, index);
            if (auto done = co_await step; !done) co_return done;
            if (!is_mine(route, chore)) co_return fail(Code::retry, "the layer has changed meanwhile");
            // Clients get at least half of the time.
            co_await sleep_for(now() - began + Duration(1));
        }
        catalog::Action finish = catalog::FinishWork{.layer = chore.layer, .sank = sinks};
        co_return co_await context_.cluster.change(std::move(finish), now() + kPatience);
    }

    static Task<Result<>> copy_as_owner(const Access& access, LayerId layer, std::uint32_t index) {
        if (access.chain->layers().front().id != layer)
            co_return fail(Code::retry, "the layer has changed meanwhile");
        co_return co_await copy_object(access.route, *access.writer, access.chain->layers(), index);
    }

    Task<Result<>> begin(const std::shared_ptr<Disk>& disk, LayerId layer) {
        const Ownership::ActionMaker sink = [layer](const catalog::Claim& claim) {
            return catalog::BeginSinking{.layer = layer, .claim = claim};
        };
        if (!disk) co_return co_await context_.cluster.change(sink(catalog::Claim()), now() + kPatience);
        const Client client{.takes_over = false, .deadline = now() + kRetryPause};
        co_return co_await disk->ownership().change_at_rest(client, sink);
    }

    Gateway& gateway_;
    Context& context_;
};

}  // namespace

Task<> keep_house(Gateway& gateway) {
    Housekeeper housekeeper(gateway);
    co_await housekeeper.run();
}

}  // namespace sheepfold::gateway

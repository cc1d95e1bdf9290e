#include "api/vdi_contents.h"

#include "volume/comparison.h"
#include "volume/open_volume.h"

namespace sheepfold::api {
namespace {

using volume::Extent;
using wire::Method;

/// Up to this length, mapping all of a range costs less than asking every member for its objects.
constexpr std::uint64_t kShortRange = 64 * kObjectBytes;
constexpr std::size_t kMostExtents = kShortRange / kBlockBytes;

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

}  // namespace

VdiContents::VdiContents(volume::Gateway& gateway, const volume::VolumeInfo& info)
    : gateway_(gateway), vdi_(info.id), volume_(volume::open_volume(gateway, info)) {}

void VdiContents::close() {
    client_.closed = true;
    volume_->close();
}

Task<wire::Reply> VdiContents::handle(Method method, wire::Message request) {
    return method == Method::vdi_map ? map(std::move(request)) : transfer(method, std::move(request));
}

Task<wire::Reply> VdiContents::transfer(Method method, wire::Message request) {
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

Task<wire::Reply> VdiContents::salvage(pb::Range range) {
    const std::uint64_t within = range.offset() % kObjectBytes;
    if (range.length() == 0 || range.length() > kObjectBytes - within || range.offset() > volume_->size() ||
        range.length() > volume_->size() - range.offset()) {
        co_return fail(Code::invalid, "a salvaged range lies within one object of the VDI");
    }
    // Limits, the trash and the meters hold for whatever can be read as usual.
    auto intact = co_await volume_->read(range.offset(), range.length());
    if (intact) co_return wire::Message{.data = std::move(*intact)};
    if (intact.error().code == Code::missing) co_return pass_on(intact);
    const volume::Piece piece{.index = static_cast<std::uint32_t>(range.offset() / kObjectBytes),
                              .offset = static_cast<std::uint32_t>(within),
                              .length = static_cast<std::uint32_t>(range.length())};
    const volume::Lookup lookup{.index = piece.index, .range = piece.blocks(), .takes_lost = true};
    const std::shared_ptr<volume::SharedVdi> disk = gateway_.shared(vdi_);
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

Task<Result<pb::Range>> VdiContents::narrow(pb::Range range, VdiId since) {
    if (range.length() <= kShortRange && !objects_) co_return range;
    if (!objects_ || objects_->first != since) {
        const volume::Comparison comparison(gateway_, client_, vdi_, since);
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

Task<wire::Reply> VdiContents::map(wire::Message request) {
    const auto query = wire::parse<pb::MapQuery>(request.head);
    if (!query) co_return pass_on(query);
    const std::uint64_t size = volume_->size();
    if (query->range().offset() > size || query->range().length() > size - query->range().offset())
        co_return fail(Code::invalid, "the range goes past the end, at {}", size);
    const VdiId since(query->since());
    const auto range = co_await narrow(query->range(), since);
    if (!range) co_return pass_on(range);
    const auto contents = co_await volume_->extents(range->offset(), range->length(), kMostExtents);
    if (!contents) co_return pass_on(contents);
    auto wanted = contents;
    if (since) wanted = co_await volume_->changes(since, range->offset(), range->length(), kMostExtents);
    if (!wanted) co_return pass_on(wanted);
    co_return wire::to_message(intersect(range->offset(), *wanted, *contents));
}

}  // namespace sheepfold::api

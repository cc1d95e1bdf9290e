#include "protocol/data_messages.h"

namespace sheepfold::protocol {
namespace {

/// Beside a write's filler, or a block's state. Level 1 never sets it.
constexpr unsigned kLostBit = 0x80;
/// A write has its Encoding above its filler.
constexpr unsigned kEncodingShift = 4;
constexpr unsigned kEncodingBits = 3U << kEncodingShift;
/// Of a receipt.
constexpr unsigned kInGapBit = 1;
constexpr unsigned kMarkedBit = 2;
constexpr unsigned kUnsettledBit = 4;

std::unexpected<Error> malformed(std::string_view what) {
    return fail(Code::corrupt, "malformed {}", what);
}

}  // namespace

Result<Target> decode_target(const wire::Message& message) {
    Target target;
    if (!Decoder(message.head).into(target.epoch, target.shard).ok()) return malformed("request");
    return target;
}

wire::Message encode(const Prepare& prepare) {
    return {.head = encode_fields(prepare.epoch, prepare.object, std::uint8_t{prepare.reclaim},
                                  std::uint8_t{prepare.frees})};
}

Result<Prepare> decode_prepare(const wire::Message& message) {
    Prepare prepare;
    Decoder in(message.head);
    in.into(prepare.epoch, prepare.object);
    prepare.reclaim = in.get<std::uint8_t>() != 0;
    prepare.frees = in.get<std::uint8_t>() != 0;
    if (!in.complete()) return malformed("prepare request");
    return prepare;
}

wire::Message encode(const Receipt& receipt) {
    const auto flags =
        static_cast<std::uint8_t>((receipt.in_gap ? kInGapBit : 0) | (receipt.marked ? kMarkedBit : 0) |
                                  (receipt.unsettled ? kUnsettledBit : 0));
    if (receipt.disk != 0)
        return {.head =
                    encode_fields(receipt.version, receipt.room, flags, receipt.disk, receipt.guest_margin)};
    if (flags != 0) return {.head = encode_fields(receipt.version, receipt.room, flags)};
    return {.head = encode_fields(receipt.version, receipt.room)};
}

Result<Receipt> decode_receipt(const wire::Reply& reply) {
    if (!reply) return pass_on(reply);
    Receipt receipt;
    Decoder in(reply->head);
    in.into(receipt.version, receipt.room);
    const unsigned flags = in.remaining() > 0 ? in.get<std::uint8_t>() : 0;
    receipt.in_gap = (flags & kInGapBit) != 0;
    receipt.marked = (flags & kMarkedBit) != 0;
    receipt.unsettled = (flags & kUnsettledBit) != 0;
    if (in.remaining() > 0) in.into(receipt.disk, receipt.guest_margin);
    if (!in.complete()) return malformed("receipt");
    return receipt;
}

wire::Message encode(const WriteOrder& order) {
    const Write& write = order.write;
    Encoder out;
    out.reserve(sizeof order + write.checksums.size() * sizeof(std::uint64_t));
    out.put(order.epoch, write.object, write.range.first, write.range.count, write.follows, write.makes,
            static_cast<std::uint8_t>(std::to_underlying(write.filler) |
                                      std::to_underlying(write.encoding) << kEncodingShift |
                                      (write.mark == Write::Mark::lost ? kLostBit : 0)));
    for (const std::uint64_t checksum : write.checksums) out.put(checksum);
    return {.head = out.take(), .data = write.data};
}

Result<WriteOrder> decode_write(wire::Message message) {
    WriteOrder order;
    Write& write = order.write;
    Decoder in(message.head);
    in.into(order.epoch, write.object, write.range.first, write.range.count, write.follows, write.makes);
    const unsigned kind = in.get<std::uint8_t>();
    write.filler = static_cast<Write::Filler>(kind & ~(kLostBit | kEncodingBits));
    write.encoding = static_cast<Write::Encoding>((kind & kEncodingBits) >> kEncodingShift);
    if ((kind & kLostBit) != 0) write.mark = Write::Mark::lost;
    write.data = std::move(message.data);
    const std::size_t blocks = write.data.empty() ? 0 : write.range.count;
    const std::size_t sums =
        write.filler == Write::Filler::coded && in.remaining() > 0 ? write.range.count : blocks;
    if (!in.ok() || !write.range.valid() || write.data.size() != blocks * kBlockBytes ||
        in.remaining() != sums * sizeof(std::uint64_t) || write.makes.epoch != order.epoch ||
        write.makes <= write.follows ||
        write.filler > (blocks == 0 ? Write::Filler::coded : Write::Filler::zeros)) {
        return malformed("write request");
    }
    write.checksums.resize(sums);
    for (std::uint64_t& checksum : write.checksums) in.into(checksum);
    for (std::uint32_t i = 0; i < blocks; ++i) {
        if (!message.is_vouched_for &&
            write.checksums[i] !=
                block_checksum(write.object, write.range.first + i, block_at(write.data, i))) {
            return fail(Code::corrupt, "a block was damaged on its way to a holder");
        }
    }
    return order;
}

wire::Message encode(const AdoptionOrder& order) {
    const Adoption& adoption = order.adoption;
    return {.head = encode_fields(order.epoch, adoption.object, adoption.follows, adoption.makes,
                                  adoption.from, adoption.from_version)};
}

Result<AdoptionOrder> decode_adoption(const wire::Message& message) {
    AdoptionOrder order;
    Adoption& adoption = order.adoption;
    Decoder in(message.head);
    in.into(order.epoch, adoption.object, adoption.follows, adoption.makes, adoption.from,
            adoption.from_version);
    if (!in.complete() || adoption.makes.epoch != order.epoch || adoption.makes <= adoption.follows ||
        !adoption.from || adoption.from == adoption.object.layer)
        return malformed("adoption request");
    return order;
}

wire::Message encode(const Query& query) {
    Encoder out;
    out.reserve(sizeof query + query.layers.size() * sizeof(LayerId));
    out.put(query.epoch, query.shard, query.index, query.range.first, query.range.count,
            std::uint8_t{query.may_wait});
    for (const LayerId layer : query.layers) out.put(layer);
    return {.head = out.take()};
}

Result<Query> decode_query(const wire::Message& message) {
    Query query;
    Decoder in(message.head);
    in.into(query.epoch, query.shard, query.index, query.range.first, query.range.count);
    query.may_wait = in.get<std::uint8_t>() != 0;
    while (in.remaining() > 0) query.layers.push_back(in.get<LayerId>());
    if (!in.complete() || !query.range.valid() || query.layers.empty()) return malformed("read request");
    return query;
}

wire::Message encode(Findings findings) {
    Encoder out;
    out.reserve(findings.blocks.size() * sizeof(Finding));
    for (const Finding& block : findings.blocks) {
        out.put(
            static_cast<std::uint8_t>(std::to_underlying(block.info.state) | (block.lost ? kLostBit : 0)));
        if (block.info.state != BlockState::absent) out.put(block.layer);
        if (block.info.has_checksum()) out.put(block.info.checksum);
    }
    return {.head = out.take(), .data = std::move(findings.data)};
}

Result<Findings> decode_findings(wire::Reply reply, std::uint32_t count, bool with_data) {
    if (!reply) return pass_on(reply);
    Findings findings{.blocks = std::vector<Finding>(count), .data = std::move(reply->data)};
    Decoder in(reply->head);
    for (Finding& block : findings.blocks) {
        const unsigned state = in.get<std::uint8_t>();
        block.info.state = static_cast<BlockState>(state & ~kLostBit);
        block.lost = (state & kLostBit) != 0;
        if (block.info.state > BlockState::coded) return malformed("read reply");
        if (block.info.state != BlockState::absent) in.into(block.layer);
        if (block.info.has_checksum()) in.into(block.info.checksum);
    }
    if (!in.complete() ||
        findings.data.size() != (with_data && findings.has_data() ? count * kBlockBytes : 0)) {
        return malformed("read reply");
    }
    return findings;
}

}  // namespace sheepfold::protocol

#include "coding/messages.h"

namespace sheepfold::coding {

wire::Message encode(const FragmentQuery& query) {
    return {.head = encode_fields(query.epoch, query.first, query.positions, query.stamp, query.rows.first,
                                  query.rows.count, std::uint8_t{query.with_header},
                                  std::uint8_t{query.for_client})};
}

Result<FragmentQuery> decode_fragment_query(const wire::Message& message) {
    FragmentQuery query;
    Decoder in(message.head);
    in.into(query.epoch, query.first, query.positions, query.stamp, query.rows.first, query.rows.count);
    query.with_header = in.get<std::uint8_t>() != 0;
    query.for_client = in.get<std::uint8_t>() != 0;
    const bool has_rows =
        query.rows.valid() && query.rows.first > 0 && query.rows.count <= kBlocksPerObject / 2;
    if (!in.complete() || query.positions > kMaxDataFragments + kMaxParityFragments ||
        !(has_rows || (query.rows.count == 0 && query.with_header)))
        return fail(Code::corrupt, "malformed request for fragments");
    return query;
}

wire::Message encode(Piece piece) {
    Encoder out;
    out.reserve(2 + piece.checksums.size() * (1 + sizeof(std::uint64_t)));
    out.put(piece.position, std::uint8_t{piece.has_clients});
    for (const std::optional<std::uint64_t>& checksum : piece.checksums)
        out.put(std::uint8_t{checksum.has_value()}, checksum.value_or(0));
    return {.head = out.take(), .data = std::move(piece.data)};
}

wire::Message joined(std::vector<wire::Message> replies) {
    std::erase_if(replies, [](const wire::Message& reply) { return reply.head.empty(); });
    if (replies.size() <= 1) return replies.empty() ? wire::Message() : std::move(replies.front());
    std::size_t bytes = 0;
    for (const wire::Message& reply : replies) bytes += reply.data.size();
    wire::Message all{.data = Buffer(bytes)};
    for (MutableBytes rest = all.data.bytes(); const wire::Message& reply : replies) {
        all.head += reply.head;
        copy_bytes(reply.data.bytes(), rest);
        rest = rest.subspan(reply.data.size());
    }
    return all;
}

Result<std::vector<Piece>> decode_pieces(const wire::Reply& reply, const FragmentQuery& query) {
    if (!reply) return pass_on(reply);
    const std::size_t bytes = query.blocks() * kBlockBytes;
    std::vector<Piece> pieces(reply->data.size() / bytes);
    Decoder in(reply->head);
    bool in_range = true;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
        Piece& piece = pieces[i];
        in.into(piece.position);
        in_range &= piece.position < query.positions;
        piece.has_clients = in.get<std::uint8_t>() != 0;
        piece.checksums.resize(query.blocks());
        for (std::optional<std::uint64_t>& checksum : piece.checksums) {
            const bool present = in.get<std::uint8_t>() != 0;
            if (const auto value = in.get<std::uint64_t>(); present) checksum = value;
        }
        piece.data = reply->data.slice(i * bytes, bytes);
    }
    if (!in.complete() || !in_range || reply->data.size() % bytes != 0)
        return fail(Code::corrupt, "malformed fragments");
    return pieces;
}

}  // namespace sheepfold::coding

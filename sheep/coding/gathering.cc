#include "coding/gathering.h"

#include "base/log.h"
#include "coding/reed_solomon.h"

namespace sheepfold::coding {

Gathering::Gathering(protocol::ShardMap& map, net::EpochCalls& peers, Wanted wanted)
    : map_(map),
      peers_(peers),
      wanted_(wanted),
      cells_(std::size_t{wanted.stripe.code.fragments()} * wanted.rows.count),
      missing_(wanted.rows.count) {}

const Member* Gathering::holder_of(unsigned position) const {
    const Holders* holders = map_.holders(wanted_.stripe.fragment(position).shard);
    return holders == nullptr || holders->nodes.empty() ? nullptr : holders->nodes.front();
}

bool Gathering::take(unsigned position, const Piece& piece, bool with_header) {
    const ObjectId fragment = wanted_.stripe.fragment(position);
    bool all_good = true;
    const auto is_good = [&](std::uint32_t place, std::uint32_t block) {
        const std::optional<std::uint64_t>& checksum = piece.checksums[place];
        const bool good = checksum == block_checksum(fragment, block, block_at(piece.data, place));
        all_good &= good || !checksum;
        return good;
    };
    if (with_header && !header_ && is_good(0, 0))
        header_ = Header::read(wanted_.stripe.code, block_at(piece.data, 0));
    if (header_ && stamp_of(header_->version) != wanted_.stamp) header_.reset();
    for (std::uint32_t i = 0; i < wanted_.rows.count; ++i) {
        const std::uint32_t place = i + (with_header ? 1 : 0);
        if (cell(position, i).bytes != nullptr || !is_good(place, wanted_.rows.first + i)) continue;
        cell(position, i) = {.bytes = block_at(piece.data, place).data(),
                             .checksum = piece.checksums[place].value_or(0)};
        if (position == wanted_.position) --missing_;
    }
    buffers_.push_back(piece.data);
    bytes_received += piece.data.size();
    met_clients |= piece.has_clients;
    return all_good;
}

Task<bool> Gathering::ask(const Member& node, std::optional<unsigned> position, bool with_header) {
    const FragmentQuery query{
        .epoch = map_.record().number,
        .first = wanted_.stripe.fragment(position.value_or(0)),
        .positions = static_cast<std::uint8_t>(position ? 1 : wanted_.stripe.code.fragments()),
        .stamp = wanted_.stamp,
        .rows = wanted_.rows,
        .with_header = with_header,
        .for_client = wanted_.for_client};
    const wire::Message message = encode(query);
    const wire::Reply reply = co_await peers_.call(
        node, position ? wire::Method::read_fragment : wire::Method::find_fragments, message);
    const auto pieces = decode_pieces(reply, query);
    if (!pieces) co_return false;
    for (const Piece& piece : *pieces) {
        if (!take(position.value_or(piece.position), piece, with_header) && position)
            rotten.push_back(*position);
    }
    co_return true;
}

Task<> Gathering::ask_its_holder() {
    if (const Member* holder = holder_of(wanted_.position)) co_await ask(*holder, wanted_.position, false);
}

Task<> Gathering::ask_other_holders() {
    const ErasureCode code = wanted_.stripe.code;
    // At first just enough of them, and only one for the header.
    std::size_t enough = wanted_.rows.count == 0 ? 1 : code.data;
    for (unsigned position = 0; position < code.fragments() && !has_all(); enough = code.fragments()) {
        std::vector<Task<bool>> calls;
        for (; position < code.fragments() && calls.size() < enough; ++position) {
            const Member* holder = position == wanted_.position ? nullptr : holder_of(position);
            const bool with_header = !header_ && (calls.empty() || enough == code.fragments());
            if (holder != nullptr) calls.push_back(ask(*holder, position, with_header));
        }
        co_await when_all(std::move(calls));
        decode();
    }
}

Task<Result<>> Gathering::ask_all_members() {
    bool all_answered = true;
    // Twice round: a fragment may reach its new holder just after that has answered, and leave the old one
    // just before.
    for (int round = 0; round < 2 && !has_all(); ++round) {
        std::vector<Task<bool>> calls;
        for (const Member& member : map_.record().members) calls.push_back(ask(member, std::nullopt, true));
        const auto answered = co_await when_all(std::move(calls));
        all_answered &= std::ranges::count(answered, false) == 0;
        decode();
    }
    if (has_all() || all_answered) co_return {};
    co_return fail(Code::retry, "too few fragments can be reached yet");
}

void Gathering::decode() {
    const ErasureCode code = wanted_.stripe.code;
    if (!header_ || wanted_.rows.end() > header_->checks.size() + 1) return;
    std::vector<unsigned> sources;
    for (std::uint32_t first = 0, count = 1; first < wanted_.rows.count; first += count) {
        count = 1;
        sources.clear();
        for (unsigned position = 0; position < code.fragments() && sources.size() < code.data; ++position) {
            if (cell(position, first).bytes != nullptr) sources.push_back(position);
        }
        if (has(first) || sources.size() < code.data) continue;
        const auto goes_on = [&](unsigned position) {
            return cell(position, first + count).bytes == cell(position, first).bytes + count * kBlockBytes;
        };
        while (first + count < wanted_.rows.count && !has(first + count) &&
               std::ranges::all_of(sources, goes_on))
            ++count;
        decode_run(sources, first, count);
    }
}

/// The check of a row takes all its blocks of plain data, so those are decoded too.
void Gathering::decode_run(std::span<const unsigned> sources, std::uint32_t first, std::uint32_t count) {
    const ErasureCode code = wanted_.stripe.code;
    std::vector<Part> known;
    std::vector<Part> made;
    for (unsigned position = 0; position < code.fragments(); ++position) {
        if (std::ranges::binary_search(sources, position)) {
            known.push_back({.position = position, .bytes = cell(position, first).bytes});
        } else if (position < code.data || position == wanted_.position) {
            made.push_back(
                {.position = position, .bytes = buffers_.emplace_back(count * kBlockBytes).data()});
        }
    }
    derive(code, known, made, count * kBlockBytes);

    std::vector<std::uint64_t> checksums(code.fragments());
    std::byte* const result = std::ranges::find(made, wanted_.position, &Part::position)->bytes;
    for (std::uint32_t i = 0; i < count; ++i) {
        const std::uint32_t row = wanted_.rows.first + first + i;
        for (const unsigned position : sources) checksums[position] = cell(position, first + i).checksum;
        for (const Part& part : made)
            checksums[part.position] =
                block_checksum(wanted_.stripe.first, row, Bytes(part.bytes + i * kBlockBytes, kBlockBytes));
        if (!header_ || check_of(std::span(checksums).first(code.data)) != header_->checks[row - 1]) {
            log::error("the fragments of {} do not fit together in row {}", to_string(wanted_.stripe.first),
                       row);
            continue;
        }
        cell(wanted_.position, first + i) = {.bytes = result + i * kBlockBytes,
                                             .checksum = checksums[wanted_.position]};
        --missing_;
    }
}

Buffer Gathering::data() const {
    const std::size_t bytes = wanted_.rows.count * kBlockBytes;
    bool in_one_piece = missing_ == 0;
    for (std::uint32_t i = 1; i < wanted_.rows.count && in_one_piece; ++i)
        in_one_piece = own(i).bytes == own(0).bytes + i * kBlockBytes;
    for (const Buffer& buffer : buffers_) {
        if (in_one_piece && buffer.data() == own(0).bytes && buffer.size() == bytes) return buffer;
    }
    Buffer all = Buffer::zeroed(bytes);
    for (std::uint32_t i = 0; i < wanted_.rows.count; ++i) {
        if (has(i)) copy_bytes(Bytes(own(i).bytes, kBlockBytes), block_at(all, i));
    }
    return all;
}

}  // namespace sheepfold::coding

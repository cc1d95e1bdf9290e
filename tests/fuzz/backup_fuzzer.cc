// `vdi restore` reads any bytes, or any records with the right checksums.
#include "fuzzer.h"
#include "output/console.h"
#include "sheepfold/base/hash.h"
#include "transfer/backup_stream.h"

namespace sheepfold::collie {
namespace {

std::string_view unread;
std::string written;

}  // namespace

Result<std::size_t> read_input(MutableBytes into) {
    const std::string_view part = unread.substr(0, into.size());
    copy_bytes(as_bytes(part), into);
    unread.remove_prefix(part.size());
    return part.size();
}

Result<> write_output(Bytes bytes) {
    written += as_text(bytes);
    return {};
}

}  // namespace sheepfold::collie

namespace sheepfold::fuzz {
namespace {

std::string stream_of(Decoder& input) {
    const auto plan = input.get<std::uint8_t>();
    if (plan == 0) return std::string(input.raw(input.remaining()));
    std::string stream = "SHEEPBAK" + encode_fields(1U);
    std::uint64_t checksum = 0;
    const auto add = [&](std::string_view piece) {
        checksum = hash_bytes(piece, checksum);
        stream.append(piece).append(encode_fields(checksum));
    };
    const auto add_record = [&](std::uint8_t kind, std::uint64_t offset, std::string_view payload) {
        add(encode_fields(kind, offset, std::uint64_t{payload.size()}));
        if (kind == 'H' || kind == 'D') add(payload);
    };
    if ((plan & 1U) != 0) add_record('H', 0, encode_fields(input.get<std::uint64_t>()).append(30, '\0'));
    while (input.remaining() > 0) {
        const auto kind = input.get<std::uint8_t>();
        if (kind >= 128) {
            add(take_piece(input));
        } else {
            const auto offset = input.get<std::uint64_t>();
            add_record("HDZE"[kind % 4], offset, take_piece(input));
        }
    }
    return stream;
}

/// Writes again what it reads. False if the reader refuses the stream.
bool copy(std::string_view stream) {
    collie::unread = stream;
    collie::written.clear();
    collie::BackupReader reader;
    collie::BackupWriter writer;
    const auto header = reader.begin();
    if (!header || !writer.begin(*header)) return false;
    for (std::uint64_t end = 0;;) {
        const auto next = reader.next();
        if (!next) return false;
        if (!*next) return writer.end().has_value();
        const collie::Chunk& chunk = **next;
        INVARIANT(chunk.offset >= end && chunk.end() >= chunk.offset && chunk.end() <= header->size);
        INVARIANT(chunk.data.empty() || chunk.data.size() == chunk.length);
        end = chunk.end();
        INVARIANT(writer.add(chunk));
    }
}

}  // namespace

void try_input(Decoder input) {
    if (!copy(stream_of(input))) return;
    const std::string rewritten = collie::written;
    INVARIANT(copy(rewritten) && collie::written == rewritten);
    INVARIANT(!copy(std::string_view(rewritten).substr(0, rewritten.size() - 1)));
}

}  // namespace sheepfold::fuzz

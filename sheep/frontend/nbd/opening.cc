#include "frontend/nbd/opening.h"

#include "frontend/nbd/bounds.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/wire/nbd.h"

namespace sheepfold::nbd {
namespace {

constexpr std::uint16_t kHandshakeFlags = handshake_flag::kFixedNewstyle | handshake_flag::kNoZeroes;

Task<Result<std::string>> receive(Stream& stream, std::size_t size) {
    std::string bytes(size, '\0');
    for (MutableBytes rest = as_writable_bytes(bytes); !rest.empty();) {
        const auto count = co_await stream.read_some(rest);
        if (!count) co_return pass_on(count);
        rest = rest.subspan(*count);
    }
    co_return bytes;
}

Task<Result<>> send(Stream& stream, std::string text) {
    const Bytes bytes = as_bytes(text);
    co_return co_await stream.write_all(std::span(&bytes, 1));
}

}  // namespace

Task<Result<std::uint32_t>> greet(Stream& stream) {
    const auto sent = co_await send(stream, encode_fields(kGreetingMagic, kOptionMagic, kHandshakeFlags));
    if (!sent) co_return pass_on(sent);
    const auto answer = co_await receive(stream, sizeof(std::uint32_t));
    if (!answer) co_return pass_on(answer);
    const auto flags = Decoder(*answer).get<std::uint32_t>();
    if ((flags & ~std::uint32_t{kHandshakeFlags}) != 0) {
        co_return fail(Code::invalid, "unknown client flags {:#x}", flags);
    }
    co_return flags;
}

Task<Result<>> await_starttls(Stream& stream) {
    while (true) {
        const auto bytes = co_await receive(stream, kOptionHeaderBytes);
        if (!bytes) co_return pass_on(bytes);
        const auto header = OptionHeader::decode(as_bytes(*bytes));
        if (!header) co_return pass_on(header);
        // The first of these has no way to say no, other than the end of the connection.
        if (header->option == option::kExportName || header->length > kMaxOptionBytes) break;
        if (const auto payload = co_await receive(stream, header->length); !payload)
            co_return pass_on(payload);

        const bool starting = header->option == option::kStartTls && header->length == 0;
        std::string reply;
        if (starting || header->option == option::kAbort) {
            reply = encode_option_reply(header->option, option_reply::kAck, "");
        } else if (header->option == option::kStartTls) {
            reply = encode_option_reply(header->option, option_reply::kInvalid, "this option takes no data");
        } else {
            reply = encode_option_reply(header->option, option_reply::kTlsRequired,
                                        "this server needs TLS with a pre-shared key");
        }
        auto sent = co_await send(stream, std::move(reply));
        if (!sent || starting) co_return sent;
        if (header->option == option::kAbort) break;
    }
    co_return fail(Code::invalid, "it did not ask for TLS");
}

Result<OptionHeader> OptionHeader::decode(Bytes bytes) {
    std::uint64_t magic = 0;
    OptionHeader header;
    Decoder(bytes).into(magic, header.option, header.length);
    if (magic != kOptionMagic) return fail(Code::invalid, "an option has the wrong magic number");
    return header;
}

std::string encode_option_reply(std::uint32_t option, std::uint32_t type, std::string_view payload) {
    return encode_fields(kOptionReplyMagic, option, type, static_cast<std::uint32_t>(payload.size()))
        .append(payload);
}

}  // namespace sheepfold::nbd

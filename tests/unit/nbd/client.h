#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "fakes.h"

namespace sheepfold::nbd::fake {

// These numbers are taken from the specification anew, so that a wrong one in wire/nbd.h shows.
enum Option : std::uint32_t {
    export_name = 1,
    abort_haggling = 2,
    list = 3,
    start_tls = 5,
    info = 6,
    go = 7,
    structured_reply = 8,
    list_contexts = 9,
    set_contexts = 10,
    extended_headers = 11,
};
enum Command : std::uint16_t { read, write, disconnect, flush, trim, cache, write_zeroes, block_status };
enum Flag : std::uint16_t { fua = 1, no_hole = 2, dont_fragment = 4, one_extent = 8, fast_zero = 16 };

inline std::string sized(std::string_view text) {
    return encode_fields(static_cast<std::uint32_t>(text.size())).append(text);
}

struct OptionReply {
    std::uint32_t type = 0;
    std::string payload;

    bool operator==(const OptionReply&) const = default;
};

struct Reply {
    std::uint64_t cookie = 0;
    std::uint32_t error = 0;
    /// None for a simple reply.
    std::optional<std::uint16_t> chunk_type;
    std::string payload;
};

/// Each step lets the server run until it waits. Bytes that are missing or out of place throw.
class Client {
public:
    std::shared_ptr<Wire> wire = std::make_shared<Wire>();

    void send(std::string_view bytes) const {
        wire->to_server.append(bytes);
        nudge();
    }

    [[nodiscard]] std::string take(std::size_t size) const {
        require(wire->to_client.size() >= size, "the server has sent too little");
        std::string bytes = wire->to_client.substr(0, size);
        wire->to_client.erase(0, size);
        return bytes;
    }

    void clog(bool clogged) const {
        wire->clogged = clogged;
        nudge();
    }

    void half_close() const {
        wire->half_closed = true;
        nudge();
    }

    void vanish() const {
        wire->client_gone = true;
        nudge();
    }

    [[nodiscard]] bool heard_nothing() const { return wire->to_client.empty(); }
    [[nodiscard]] bool dropped() const { return wire->server_gone; }

    void greet(std::uint32_t flags = 3) const {
        require(take(18) == std::string("NBDMAGICIHAVEOPT\0\3", 18), "wrong greeting");
        send(encode_fields(flags));
    }

    void send_option(std::uint32_t option, std::string_view payload = {}) const {
        send("IHAVEOPT" + encode_fields(option) + sized(payload));
    }

    /// All replies to one option.
    [[nodiscard]] std::vector<OptionReply> ask(std::uint32_t option, std::string_view payload = {}) const {
        send_option(option, payload);
        std::vector<OptionReply> replies;
        while (!heard_nothing()) {
            require(get<std::uint64_t>() == 0x3e889045565a9, "wrong magic number in an option's reply");
            require(get<std::uint32_t>() == option, "reply to another option");
            const auto type = get<std::uint32_t>();
            replies.push_back({type, take(get<std::uint32_t>())});
        }
        return replies;
    }

    void agree(std::uint32_t option, std::string_view payload = {}) const {
        const auto replies = ask(option, payload);
        require(!replies.empty() && replies.back().type == 1, "the option was not acknowledged");
    }

    /// Returns the request's cookie. Cookies count from 1.
    std::uint64_t post(std::uint16_t command, std::uint64_t offset, std::uint64_t length,
                       std::uint16_t flags = 0, std::string_view payload = {}) {
        send(encode_fields(std::uint32_t{0x25609513}, flags, command, ++cookie_, offset,
                           static_cast<std::uint32_t>(length))
                 .append(payload));
        return cookie_;
    }

    [[nodiscard]] Reply reply() const {
        Reply reply;
        const auto magic = get<std::uint32_t>();
        if (magic == 0x67446698) {
            reply.error = get<std::uint32_t>();
            reply.cookie = get<std::uint64_t>();
            return reply;
        }
        require(magic == 0x668e33ef && get<std::uint16_t>() == 1, "neither a simple reply nor a last chunk");
        reply.chunk_type = get<std::uint16_t>();
        reply.cookie = get<std::uint64_t>();
        reply.payload = take(get<std::uint32_t>());
        if (reply.chunk_type == 0x8001) {
            Decoder in(reply.payload);
            reply.error = in.get<std::uint32_t>();
            const std::string message(in.raw(in.get<std::uint16_t>()));
            require(in.complete() && reply.error != 0, "malformed error chunk");
            reply.payload = message;
        }
        return reply;
    }

    /// A write carries 'w's.
    Reply call(std::uint16_t command, std::uint64_t offset, std::uint64_t length, std::uint16_t flags = 0) {
        const auto cookie =
            post(command, offset, length, flags, std::string(command == write ? length : 0, 'w'));
        Reply answer = reply();
        if (command == read && answer.error == 0 && !answer.chunk_type) answer.payload = take(length);
        require(answer.cookie == cookie && heard_nothing(), "not exactly one reply to this request");
        return answer;
    }

private:
    static void require(bool condition, const char* otherwise) {
        if (!condition) throw std::runtime_error(otherwise);
    }

    template <typename T>
    [[nodiscard]] T get() const {
        return Decoder(take(sizeof(T))).get<T>();
    }

    void nudge() const {
        wire->changed.notify_all();
        Scheduler::current().run();
    }

    std::uint64_t cookie_ = 0;
};

}  // namespace sheepfold::nbd::fake

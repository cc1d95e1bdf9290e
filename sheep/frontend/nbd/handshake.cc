#include "frontend/nbd/handshake.h"

#include <array>

#include "frontend/nbd/bounds.h"
#include "frontend/nbd/opening.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/wire/nbd.h"

namespace sheepfold::nbd {
namespace {

constexpr std::uint64_t kMaxListBacklogBytes = 256 * kKiB;

std::string_view get_string(Decoder& in) {
    return in.raw(in.get<std::uint32_t>());
}

std::uint64_t bytes_of(const std::vector<std::string>& names) {
    std::uint64_t bytes = 0;
    for (const std::string& name : names) bytes += sizeof(std::string) + name.size();
    return bytes;
}

class Handshake {
public:
    Handshake(Channel& channel, Premises premises, Opening opening)
        : channel_(channel),
          volumes_(premises.volumes),
          accept_policy_(premises.accept_policy),
          account_(premises.account),
          identify_(premises.identify),
          opening_(opening) {}

    Task<Result<Export>> run() {
        Result<> progress;
        while (progress && !export_.seat) {
            // A client that reads no replies gets no further.
            co_await channel_.flushed();
            progress = co_await take_option();
        }
        if (!progress) co_return pass_on(progress);
        if (contexts_selected_for_ != export_.name) export_.contexts.clear();
        co_return std::move(export_);
    }

private:
    Task<Result<>> take_option() {
        std::array<std::byte, kOptionHeaderBytes> header{};
        if (auto received = co_await channel_.read(header); !received) co_return received;
        const auto fields = OptionHeader::decode(header);
        if (!fields) co_return pass_on(fields);
        option_ = fields->option;
        const std::uint32_t length = fields->length;
        if (length > kMaxOptionBytes) co_return co_await refuse_oversized(length);

        std::string payload(length, '\0');
        if (auto received = co_await channel_.read(as_writable_bytes(payload)); !received) co_return received;
        co_return co_await answer(payload);
    }

    Task<Result<>> refuse_oversized(std::uint32_t length) {
        if (option_ == option::kExportName) co_return fail(Code::invalid, "the export name is too long");
        if (option_ == option::kSetMetaContext) export_.contexts.clear();
        auto skipped = co_await channel_.skip(length);
        refuse(option_reply::kTooBig, fmt::format("an option may have at most {} bytes", kMaxOptionBytes));
        co_return skipped;
    }

    Task<Result<>> answer(std::string_view payload) {
        switch (option_) {
            case option::kExportName: co_return co_await enter_by_name(payload);
            case option::kAbort:
                reply(option_reply::kAck);
                co_await channel_.flushed();
                co_return fail(Code::closed, "the client ended the handshake");
            case option::kList: co_await list_exports(payload); break;
            case option::kInfo:
            case option::kGo: co_await describe_export(payload); break;
            case option::kStructuredReply: agree_on_structured_replies(payload); break;
            case option::kListMetaContext:
            case option::kSetMetaContext: co_await match_contexts(payload); break;
            case option::kDevice: note_device(payload); break;
            case option::kStartTls:
                refuse(opening_.tls ? option_reply::kInvalid : option_reply::kUnsupported,
                       opening_.tls ? "TLS has begun already" : "this socket has no TLS");
                break;
            default: refuse(option_reply::kUnsupported, "unknown option");
        }
        co_return {};
    }

    /// This option has no way to say no, other than the end of the connection.
    Task<Result<>> enter_by_name(std::string_view name) {
        auto seat = accept_policy_.seat_client();
        if (!seat) co_return pass_on(seat);
        auto volume = co_await find(name);
        if (!volume) co_return pass_on(volume);
        export_.seat = std::move(*seat);
        channel_.send(encode_fields(volume->size, flags_of(*volume)));
        if (opening_.pad_export) channel_.send(std::string(kExportPaddingBytes, '\0'));
        export_.name = name;
        export_.info = *volume;
        co_return {};
    }

    Task<> list_exports(std::string_view payload) {
        if (!payload.empty()) co_return refuse(option_reply::kInvalid, "this option takes no data");
        auto names = co_await volumes_.names(opening_.stream->client());
        if (!names) co_return refuse(names.error());
        const std::uint64_t bytes = bytes_of(*names);
        auto share = account_.try_take(bytes);
        if (!share) {
            *names = std::vector<std::string>();
            share = co_await account_.take(bytes);
            if (!share) co_return;
            names = co_await volumes_.names(opening_.stream->client());
            if (!names) co_return refuse(names.error());
        }
        for (const std::string& name : *names) {
            reply(option_reply::kServer, encode_fields(static_cast<std::uint32_t>(name.size())) + name);
            if (channel_.backlog() > kMaxListBacklogBytes) co_await channel_.flushed();
        }
        reply(option_reply::kAck);
    }

    Task<> describe_export(std::string_view payload) {
        Decoder in(payload);
        const std::string_view name = get_string(in);
        // Which facts were asked for does not matter: the block sizes bind no client, so all get them.
        in.raw(in.get<std::uint16_t>() * sizeof(std::uint16_t));
        if (!in.complete()) co_return refuse(option_reply::kInvalid, "the option's lengths do not add up");

        auto seat = accept_policy_.seat_client();
        if (!seat) {
            accept_policy_.log_refusal(seat.error().message);
            co_return refuse(option_reply::kPolicy, seat.error().message);
        }
        auto volume = co_await find(name);
        if (!volume) co_return refuse(volume.error());
        reply(option_reply::kInfo, encode_fields(info::kExport, volume->size, flags_of(*volume)));
        reply(option_reply::kInfo,
              encode_fields(info::kBlockSize, std::uint32_t{1}, std::uint32_t{kBlockBytes},
                            std::uint32_t{kMaxRequestBytes}));
        reply(option_reply::kAck);
        if (option_ == option::kInfo) co_return;
        export_.seat = std::move(*seat);
        export_.name = name;
        export_.info = *volume;
    }

    void agree_on_structured_replies(std::string_view payload) {
        if (payload.empty()) {
            export_.structured_replies = true;
            reply(option_reply::kAck);
        } else {
            refuse(option_reply::kInvalid, "this option takes no data");
        }
    }

    void note_device(std::string_view payload) {
        Decoder in(payload);
        const auto token = in.get<std::uint64_t>();
        if (!in.complete()) return refuse(option_reply::kInvalid, "this option takes a token of 8 bytes");
        export_.device_token = token;
        const Identity identity = identify_();
        reply(option_reply::kAck, encode_fields(identity.cluster, identity.port));
    }

    Task<> match_contexts(std::string_view payload) {
        const bool selecting = option_ == option::kSetMetaContext;
        if (selecting) export_.contexts.clear();

        Decoder in(payload);
        const std::string_view name = get_string(in);
        std::vector<std::string_view> queries;
        for (auto left = in.get<std::uint32_t>(); left > 0 && in.ok(); --left)
            queries.push_back(get_string(in));
        if (!in.complete()) co_return refuse(option_reply::kInvalid, "the option's lengths do not add up");
        if (selecting && !export_.structured_replies)
            co_return refuse(option_reply::kInvalid, "ask for structured replies first");

        auto found = co_await find_contexts(volumes_, opening_.stream->client(), name, queries, !selecting);
        if (!found && found.error().code == Code::invalid)
            co_return refuse(option_reply::kTooBig, found.error().message);
        if (!found) co_return refuse(found.error());
        for (std::uint32_t id = kFirstContextId; const MetaContext& context : *found)
            reply(option_reply::kMetaContext, encode_fields(selecting ? id++ : 0) + context.name);
        reply(option_reply::kAck);
        if (!selecting) co_return;
        contexts_selected_for_ = name;
        export_.contexts = std::move(*found);
    }

    Task<Result<volume::VolumeInfo>> find(std::string_view name) {
        if (name.empty()) {
            co_return fail(Code::missing,
                           "there is no default export: name a VDI, as in nbd://HOST:PORT/NAME");
        }
        if (name.size() > kMaxStringBytes) {
            co_return fail(Code::invalid, "an export name may have at most {} bytes", kMaxStringBytes);
        }
        auto found = co_await volumes_.find(std::string(name), opening_.stream->client());
        if (found) {
            found->protocol = "nbd";
            found->remote_host = opening_.stream->remote_host();
        }
        co_return found;
    }

    [[nodiscard]] std::uint16_t flags_of(const volume::VolumeInfo& volume) const {
        using namespace export_flag;
        // Each change is durable and visible everywhere once answered, which is all that kMultiConn asks.
        std::uint16_t flags = kHasFlags | kFlush | kFua | kMultiConn | kCache;
        if (volume.read_only) {
            flags |= kReadOnly;
        } else {
            flags |= kTrim | kWriteZeroes | kFastZero;
        }
        if (export_.structured_replies) flags |= kDontFragment;
        return flags;
    }

    void reply(std::uint32_t type, std::string_view payload = {}) {
        channel_.send(encode_option_reply(option_, type, payload));
    }

    void refuse(std::uint32_t type, std::string_view reason) { reply(type, clipped(reason)); }

    void refuse(const Error& failure) {
        if (failure.code == Code::closed) channel_.close();
        refuse(failure.code == Code::denied ? option_reply::kPolicy : option_reply::kUnknownExport,
               failure.message);
    }

    Channel& channel_;
    volume::Volumes& volumes_;
    net::AcceptPolicy& accept_policy_;
    net::Account& account_;
    const Identify& identify_;
    Opening opening_;
    /// The option that is being answered.
    std::uint32_t option_ = 0;
    /// A selection holds only for the export that it names.
    std::string contexts_selected_for_;
    Export export_;
};

}  // namespace

Task<Result<Export>> negotiate(Channel& channel, Premises premises, Opening opening) {
    Handshake handshake(channel, premises, opening);
    co_return co_await handshake.run();
}

}  // namespace sheepfold::nbd

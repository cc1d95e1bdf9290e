#include "control/group/announcement.h"

#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"

namespace sheepfold::group {
namespace {

/// Every version begins with this and its number.
constexpr std::string_view kMagic = "sheepfold-group\n";

}  // namespace

std::string encode(const Greeting& greeting, const std::optional<Key>& key) {
    const Announcement& sheep = greeting.announcement;
    Encoder out;
    out.raw(kMagic).put(kAnnouncementVersion, sheep.node, sheep.start);
    for (const std::uint8_t byte : sheep.address.ip) out.put(byte);
    out.put(sheep.address.port, static_cast<std::uint64_t>(sheep.started.time_since_epoch().count()));
    out.put(greeting.process.pid_space, greeting.process.pid);
    out.put(hash_bytes(out.view()));
    return key ? key->sign(out.view()) : out.take();
}

Result<Greeting> decode_greeting(std::string_view bytes, const std::optional<Key>& key,
                                 const std::optional<Key>& other_key) {
    if (key) {
        auto message = key->verify(bytes);
        if (!message && other_key) message = other_key->verify(bytes);
        if (!message) {
            return fail(Code::corrupt,
                        "it has another key or none; the sheep of a cluster need the same --key-file");
        }
        bytes = *message;
    }
    Decoder in(bytes);
    const bool is_ours = in.raw(kMagic.size()) == kMagic;
    const auto version = in.get<std::uint16_t>();
    if (!is_ours || !in.ok()) return fail(Code::corrupt, "it is not the announcement of a sheep");
    if (version != kAnnouncementVersion) {
        return fail(Code::invalid,
                    "its announcement has version {}, but this sheep knows only version {}; run the same "
                    "release of Sheepfold on every node",
                    version, kAnnouncementVersion);
    }

    Greeting greeting;
    Announcement& sheep = greeting.announcement;
    in.into(sheep.node, sheep.start);
    for (std::uint8_t& byte : sheep.address.ip) in.into(byte);
    in.into(sheep.address.port);
    sheep.started = WallTime(WallTime::duration(static_cast<WallTime::rep>(in.get<std::uint64_t>())));
    in.into(greeting.process.pid_space, greeting.process.pid);
    const std::uint64_t checksum = hash_bytes(bytes.substr(0, bytes.size() - in.remaining()));
    const bool intact = in.get<std::uint64_t>() == checksum;
    if (intact && in.remaining() == Key::kSignatureBytes) {
        return fail(Code::invalid, "it has a key, and this sheep has none; pass the cluster's --key-file");
    }
    if (!intact || !in.complete()) {
        return fail(Code::corrupt, "its announcement is damaged");
    }
    return greeting;
}

}  // namespace sheepfold::group

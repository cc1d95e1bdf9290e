// The one file of a repository that is plain text: its version, its UUID, and which key it takes.

#include <sstream>

#include "repository/repository.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/random.h"

namespace sheepfold::repository {
namespace {

constexpr std::string_view kLabelTitle = "sheepfold-repository";
constexpr std::uint64_t kFormatVersion = 1;
constexpr std::size_t kMostLabelBytes = 4 * kKiB;
constexpr std::string_view kNoKey = "none";

std::string mark_of(const std::optional<Key>& key) {
    return key ? key->derive("repository").fingerprint() : std::string(kNoKey);
}

std::string label_text(const std::string& uuid, const std::string& key_mark) {
    const std::string lines =
        fmt::format("{} {}\nuuid {}\nkey {}\n", kLabelTitle, kFormatVersion, uuid, key_mark);
    return fmt::format("{}sum {:016x}\n", lines, hash_bytes(lines));
}

/// Returns the UUID.
Result<std::string> check_label_text(const std::string& text, const std::optional<Key>& key) {
    std::istringstream words(text);
    std::string title;
    std::uint64_t version = 0;
    std::string uuid;
    std::string key_mark;
    if (words >> title >> version && title == kLabelTitle && version != kFormatVersion)
        return fail(Code::failed, "the repository has format version {}; this collie reads only version {}",
                    version, kFormatVersion);
    words >> title >> uuid >> title >> key_mark;
    if (text != label_text(uuid, key_mark) || uuid.size() != to_string(Uuid()).size())
        return fail(Code::corrupt, "{} is damaged", kLabelName);
    if (key_mark == mark_of(key)) return uuid;
    if (!key) return fail(Code::failed, "the repository is encrypted; name its key with --repo-key-file");
    // Whoever can write there must not get us to send or to trust plain data.
    if (key_mark == kNoKey)
        return fail(Code::failed,
                    "the repository is not encrypted, but a key is given; leave that out, or begin another "
                    "repository");
    return fail(Code::failed, "the repository is encrypted with another key");
}

}  // namespace

Result<> Repository::check_label(const Options& options, Intent intent) {
    auto text = store_->get(kLabelName, kMostLabelBytes);
    if (!text && text.error().code == Code::missing && intent == Intent::create) {
        if (auto written = write_label(options); !written) return written;
        text = store_->get(kLabelName, kMostLabelBytes);
    }
    const auto uuid = text ? check_label_text(*text, options.key) : pass_on(text);
    if (uuid) {
        uuid_ = *uuid;
        return {};
    }
    if (uuid.error().code != Code::missing && uuid.error().code != Code::corrupt) return pass_on(uuid);

    const auto state = read_state();
    if (!state) return pass_on(state);
    if (uuid.error().code == Code::missing && state->number == 0 && state->saves.empty())
        return fail(Code::missing, "there is no repository at {}; 'collie backup save' makes one",
                    quoted_text(options.location));
    // The saves do not need it, and a log that can be read shows that the key is right.
    if (intent == Intent::read && state->damage.empty()) return {};
    return fail(Code::failed,
                "the repository's file {} is damaged or missing; remove it, and a save with the same key, if "
                "any, writes it anew",
                kLabelName);
}

Result<> Repository::write_label(const Options& options) {
    auto fits = store_->list("", [&options](const std::string& name, std::uint64_t /*bytes*/) -> Result<> {
        if (name == kLabelName || File::from_name(name) || number_in(name, kLogFolder) ||
            number_in(name, kRunningFolder))
            return {};
        return fail(Code::failed, "{} is no repository, and not empty: it has {}",
                    quoted_text(options.location), quoted_text(name));
    });
    if (!fits) return fits;
    const auto state = read_state();
    if (!state) return pass_on(state);
    if (!state->damage.empty())
        return fail(Code::failed,
                    "the repository has lost its file {}, and its log cannot be read; is this the right key?",
                    kLabelName);

    const Buffer label =
        Buffer::copy_of(as_bytes(label_text(to_string(SystemRandom().uuid()), mark_of(options.key))));
    if (auto first = put(kLabelName, {&label, 1}, Store::Mode::exclusive); !first)
        return first.error().code == Code::exists ? Result<>() : first;
    // All safety between two commands rests on this being refused.
    auto second = put(kLabelName, {&label, 1}, Store::Mode::exclusive);
    if (!second) return second.error().code == Code::exists ? Result<>() : second;
    (void)store_->remove(kLabelName);
    return fail(Code::failed, "this S3 server ignores If-None-Match, which a repository needs");
}

}  // namespace sheepfold::repository

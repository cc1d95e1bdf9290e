// The log, whose newest entry is never removed. So whoever creates an entry that has been there before finds
// a newer one when it looks again, and nobody ever builds on such an entry for long.

#include <array>
#include <set>

#include "repository/repository.h"
#include "sheepfold/base/codec.h"

namespace sheepfold::repository {
namespace {

constexpr int kLogAttempts = 20;

/// Orders saves without the help of any clock.
using Age = std::array<std::uint64_t, 3>;

Age age_of(const Save& save) {
    return {save.header.era(), save.header.entry(),
            save.images.empty() ? 0 : save.images.back().snapshot.id()};
}

/// 0 if there is none.
Result<std::uint64_t> newest_entry(Store& store) {
    std::uint64_t newest = 0;
    const auto listed = store.list(kLogFolder, [&newest](const std::string& name, std::uint64_t /*bytes*/) {
        newest = std::max(newest, number_in(name, kLogFolder).value_or(0));
        return Result<>();
    });
    if (!listed) return pass_on(listed);
    if (newest > INT64_MAX)
        return fail(Code::failed, "the repository's log has an entry that nothing can follow");
    return newest;
}

}  // namespace

Result<State> Repository::read_state() {
    std::optional<std::uint64_t> unreadable;
    std::string damage = "the log is missing";
    for (int attempt = 0; attempt < kLogAttempts; ++attempt) {
        const auto number = newest_entry(*store_);
        if (!number) return pass_on(number);
        // It has not merely been overtaken.
        if (std::exchange(unreadable, *number) == *number) return piece_state_together(*number, damage);
        if (*number == 0) continue;
        const std::string name = numbered(kLogFolder, *number);
        const auto bytes = read_record(name, State::kMostBytes);
        if (!bytes && bytes.error().code != Code::corrupt) return pass_on(bytes);
        if (std::optional<State> state = bytes ? State::decode(bytes->bytes()) : std::nullopt) {
            state->number = *number;
            return std::move(*state);
        }
        damage = bytes ? name + " is malformed" : bytes.error().message;
    }
    return fail(Code::unavailable, "the repository's log keeps changing");
}

/// A save's file is written after all that it names, and is removed before any of that.
Result<State> Repository::piece_state_together(std::uint64_t number, const std::string& damage) {
    // No entry has raised the era by more than one, unless it was made here.
    State state{.number = number, .era = Era(number)};
    std::vector<File> files;
    const Store::Visitor note = [&](const std::string& name, std::uint64_t /*bytes*/) -> Result<> {
        const std::optional<File> file = File::from_name(name);
        if (!file) return {};
        // Nothing says what has been swept since that file was written.
        state.era = std::max(state.era, file->era.next());
        if (file->kind == File::Kind::save) files.push_back(*file);
        if (files.size() <= State::kMostSaves) return {};
        return fail(Code::failed, "the repository has more than {} saves", State::kMostSaves);
    };
    for (const char* folder : {kSavesFolder, kImagesFolder}) {
        if (auto listed = store_->list(folder, note); !listed) return pass_on(listed);
    }
    if (number != 0 || state.era) state.damage = damage;

    std::vector<std::pair<Age, File>> by_age;
    std::set<std::string> tags;
    std::ranges::sort(files, std::greater());
    for (const File& file : files) {
        const auto save = read_save(file);
        if (!save && save.error().code != Code::corrupt) return pass_on(save);
        // One that cannot be read may be the newest. A prune that was cut off leaves two files of one save.
        if (!save || tags.insert(save->header.tag()).second)
            by_age.emplace_back(save ? age_of(*save) : Age{UINT64_MAX}, file);
    }
    std::ranges::sort(by_age);
    for (const auto& [age, file] : by_age) state.saves.push_back({.file = file, .id = file.nonce});
    return state;
}

Result<State> Repository::settled_state() {
    for (int attempt = 0; attempt < kLogAttempts; ++attempt) {
        auto state = read_state();
        if (!state || (state->number != 0 && state->damage.empty())) return state;
        if (auto written = append(*state); !written) return pass_on(written);
    }
    return fail(Code::failed, "the repository does not keep what is written to its log");
}

Result<> Repository::append(const State& state) {
    const std::string encoded = state.encode();
    const auto create = [&](std::uint64_t number) {
        const std::string name = numbered(kLogFolder, number);
        const Buffer record = seal_.close({.file = name}, as_bytes(encoded));
        return put(name, {&record, 1}, Store::Mode::exclusive);
    };
    if (auto done = create(state.number + 1); !done)
        return done.error().code == Code::exists ? Result<>() : done;
    // With a second entry that says the same, losing the newest loses nothing, and a prune has something to
    // make room with.
    (void)trim_log(state.number + 1);
    (void)create(state.number + 2);
    return {};
}

Result<> Repository::trim_log(std::uint64_t first_kept) {
    return store_->list(kLogFolder, [&](const std::string& name, std::uint64_t /*bytes*/) {
        return number_in(name, kLogFolder).value_or(first_kept) < first_kept ? store_->remove(name)
                                                                             : Result<>();
    });
}

}  // namespace sheepfold::repository

#include "repository/layout.h"

#include <fmt/format.h>

#include <charconv>

#include "sheepfold/io/random.h"

namespace sheepfold::repository {
namespace {

/// The digits at the start of `text`, which then loses them and the character that follows.
std::uint64_t take_hex(std::string_view& text) {
    std::uint64_t value = 0;
    const char* end = std::from_chars(text.begin(), text.end(), value, 16).ptr;
    text.remove_prefix(std::min<std::size_t>(end - text.begin() + 1, text.size()));
    return value;
}

}  // namespace

File File::fresh(Kind kind, Era era, Identity identity, std::uint32_t region) {
    return {.kind = kind, .region = region, .era = era, .identity = identity, .nonce = draw_number()};
}

std::optional<File> File::from_name(const std::string& name) {
    std::string_view rest = std::string_view(name).substr(name.find('/') + 1);
    File file{.era = Era(take_hex(rest))};
    if (name.starts_with(kImagesFolder)) {
        file.identity = Identity(take_hex(rest));
        file.kind = Kind::index;
        if (!name.ends_with(".index")) {
            file.kind = name.ends_with(".map") ? Kind::map : Kind::data;
            file.region = static_cast<std::uint32_t>(take_hex(rest));
        }
    }
    file.nonce = take_hex(rest);
    return file.name() == name ? std::optional(file) : std::nullopt;
}

std::string File::name() const {
    if (kind == Kind::save) return fmt::format("{}{:016x}-{:016x}", kSavesFolder, era.value, nonce);
    const std::string folder = folder_of_image(era, identity);
    if (kind == Kind::index) return fmt::format("{}{:016x}.index", folder, nonce);
    return fmt::format("{}{:08x}-{:016x}.{}", folder, region, nonce, kind == Kind::map ? "map" : "data");
}

std::string folder_of_image(Era era, Identity identity) {
    return fmt::format("{}{:016x}/{:016x}/", kImagesFolder, era.value, identity.value);
}

std::string numbered(std::string_view folder, std::uint64_t number) {
    return fmt::format("{}{:016x}", folder, number);
}

std::optional<std::uint64_t> number_in(const std::string& name, std::string_view folder) {
    std::string_view rest = std::string_view(name).substr(std::min(folder.size(), name.size()));
    const std::uint64_t number = take_hex(rest);
    return numbered(folder, number) == name ? std::optional(number) : std::nullopt;
}

std::uint64_t draw_number() {
    return SystemRandom().next();
}

}  // namespace sheepfold::repository

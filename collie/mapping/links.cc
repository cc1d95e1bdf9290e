#include "mapping/links.h"

#include <sys/stat.h>

#include <cctype>
#include <cerrno>
#include <charconv>

#include "mapping/files.h"

namespace sheepfold::collie::mapping {
namespace {

constexpr const char* kLinkFolder = "/dev/sheepfold";
constexpr std::string_view kPlainPunctuation = "#+-.:=@_";
constexpr std::size_t kEscapeBytes = 4;

std::string target_for(Device device) {
    return "../" + device.name();
}

}  // namespace

std::string escaped(std::string_view text) {
    std::string out;
    for (const char letter : text) {
        const auto byte = static_cast<unsigned char>(letter);
        const bool is_plain = byte >= 0x80 || std::isalnum(byte) != 0 || kPlainPunctuation.contains(letter);
        if (is_plain && !(letter == '.' && out.empty())) {
            out += letter;
        } else {
            out += fmt::format("\\x{:02x}", byte);
        }
    }
    return out;
}

std::string unescaped(std::string_view text) {
    std::string out;
    while (!text.empty()) {
        auto byte = static_cast<unsigned char>(text.front());
        const bool is_escape = text.starts_with("\\x") && text.size() >= kEscapeBytes;
        if (is_escape) std::from_chars(text.begin() + 2, text.begin() + kEscapeBytes, byte, 16);
        out += static_cast<char>(byte);
        text.remove_prefix(is_escape ? kEscapeBytes : 1);
    }
    return out;
}

std::string link_path(const std::string& link_name) {
    return fmt::format("{}/{}", kLinkFolder, link_name);
}

Result<> make_link(const std::string& link_name, Device device) {
    const std::string path = link_path(link_name);
    const auto is_made = [&] { return link_target(path) == target_for(device); };
    if (is_made()) return {};
    ::mkdir(kLinkFolder, S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
    ::unlink(path.c_str());
    const int error = ::symlink(target_for(device).c_str(), path.c_str()) == 0 ? 0 : errno;
    // udev makes the same link, and may have been quicker.
    if (!is_made()) return fail_errno(error, "cannot make " + path);
    return {};
}

void remove_links_but(const std::set<std::string>& link_names) {
    for (const std::filesystem::path& link : entries_of(kLinkFolder)) {
        if (!link_names.contains(link.filename())) ::unlink(link.c_str());
    }
}

}  // namespace sheepfold::collie::mapping

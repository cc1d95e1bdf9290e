#include "commands/keygen.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "sheepfold/base/units.h"
#include "sheepfold/io/descriptor.h"
#include "sheepfold/io/key.h"

namespace sheepfold::collie {
namespace {

constexpr Parameter kFile{Parameter::Kind::required, "FILE", "Where to put it; must not exist yet"};
constexpr Parameter kClient{Parameter::Kind::option, "--client",
                            "Make a key for the NBD client of this name instead (see sheep --nbd-psk)",
                            "NAME"};
constexpr std::size_t kMaxClientNameBytes = 64;

/// These need no escaping in a key file, an NBD URI or QEMU's options.
bool is_client_name(std::string_view name) {
    return !name.empty() && name.size() <= kMaxClientNameBytes && std::ranges::all_of(name, [](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
               std::string_view("-_.").contains(letter);
    });
}

Result<> create_private_file(const std::string& path, std::string_view text) {
    const std::string action = "cannot write " + quoted_text(path);
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!file && errno == EEXIST) {
        return fail(Code::exists, "{} exists, and may be a key in use; name another file, or remove it first",
                    quoted_text(path));
    }
    if (!file) return fail_errno(errno, action);
    errno = ENOSPC;  // A short write sets none.
    if (::write(file.get(), text.data(), text.size()) == std::ssize(text) && fsync(file.get()) == 0)
        return {};
    const int error = errno;
    ::unlink(path.c_str());
    return fail_errno(error, action);
}

Result<Report> keygen(Session& /*session*/, const Arguments& arguments) {
    if (arguments.has(kClient) && !is_client_name(arguments.text(kClient))) {
        return fail(Code::invalid,
                    "--client: a name has 1 to {} letters, digits, dots, hyphens or underscores",
                    kMaxClientNameBytes);
    }
    const auto key = Key::generate();
    if (!key) return pass_on(key);
    const std::string prefix = arguments.has(kClient) ? arguments.text(kClient) + ':' : "";
    const std::string path = arguments.text(kFile);
    if (const auto made = create_private_file(path, prefix + key->hex() + '\n'); !made) return pass_on(made);
    return Report{.json = Json().set("file", path)};
}

}  // namespace

Command keygen_command() {
    return {"keygen", "Make a secret for --key-file, readable by you alone", {&kFile, &kClient}, keygen};
}

}  // namespace sheepfold::collie

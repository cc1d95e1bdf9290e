#include "mapping/records.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <fstream>
#include <map>
#include <optional>

#include "mapping/files.h"
#include "mapping/links.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie::mapping {
namespace {

/// Not under /run/sheepfold, whose folders belong to the sheep and go when they stop.
constexpr const char* kRecordFolder = "/run/sheepfold-map";

std::string record_path(const std::string& backend) {
    return fmt::format("{}/{}", kRecordFolder, backend);
}

std::string seat_path(const Mapping& mapping) {
    return record_path(mapping.backend()) + ".mapper";
}

std::optional<Mapping> read_record(Device device) {
    const std::string backend = device.backend();
    if (!backend.starts_with("sheepfold-")) return std::nullopt;
    std::ifstream file(record_path(backend));
    std::map<std::string, std::string> fields;
    for (std::string key, value; std::getline(file, key, '=') && std::getline(file, value);)
        fields[key] = value;

    const auto vdi = parse_number(fields["SHEEPFOLD_ID"], 1, UINT64_MAX);
    const auto token = parse_number(fields["SHEEPFOLD_TOKEN"], 0, UINT64_MAX);
    const auto endpoint = parse_endpoint(unescaped(fields["SHEEPFOLD_NBD"]));
    if (!vdi || !token || !endpoint) return std::nullopt;
    return Mapping{.target = {.cluster = unescaped(fields["SHEEPFOLD_CLUSTER"]),
                              .vdi = *vdi,
                              .token = *token,
                              .endpoint = *endpoint},
                   .name = unescaped(fields["SHEEPFOLD_NAME"]),
                   .tag = unescaped(fields["SHEEPFOLD_TAG"]),
                   .link_name = fields["SHEEPFOLD_LINK"],
                   .device = device};
}

}  // namespace

std::string Mapping::backend() const {
    return fmt::format("sheepfold-{}-{:016x}", target.vdi, target.token);
}

std::string Mapping::link() const {
    return link_name.empty() ? "" : link_path(link_name);
}

bool Mapping::is_current() const {
    return device.backend() == backend() && ::access(record_path(backend()).c_str(), F_OK) == 0;
}

Result<Descriptor> lock_mappings() {
    if (::mkdir(kRecordFolder, S_IRWXU) != 0 && errno != EEXIST)
        return fail_errno(errno, fmt::format("cannot make {}", kRecordFolder));
    Descriptor folder(::open(kRecordFolder, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder || ::flock(folder.get(), LOCK_EX) != 0)
        return fail_errno(errno, fmt::format("cannot lock {}", kRecordFolder));
    return folder;
}

std::vector<Mapping> list_mappings() {
    std::vector<Mapping> mappings;
    for (const Device device : Device::all()) {
        if (auto mapping = read_record(device)) mappings.push_back(std::move(*mapping));
    }
    return mappings;
}

Result<> save_mapping(const Mapping& mapping) {
    const Target& target = mapping.target;
    const std::string path = record_path(mapping.backend());
    const std::string draft = path + ".new";
    std::ofstream file(draft);
    const auto put = [&file](std::string_view key, const std::string& value) {
        // udev complains of an empty one.
        if (!value.empty()) file << key << '=' << value << '\n';
    };
    put("SHEEPFOLD_CLUSTER", escaped(target.cluster));
    put("SHEEPFOLD_ID", std::to_string(target.vdi));
    put("SHEEPFOLD_TOKEN", std::to_string(target.token));
    put("SHEEPFOLD_NBD", escaped(endpoint_text(target.endpoint)));
    put("SHEEPFOLD_NAME", escaped(mapping.name));
    put("SHEEPFOLD_TAG", escaped(mapping.tag));
    put("SHEEPFOLD_LINK", mapping.link_name);
    file.close();
    if (!file || ::rename(draft.c_str(), path.c_str()) != 0) return fail_errno(errno, "cannot write " + path);
    return {};
}

void forget_mapping(const Mapping& mapping) {
    ::unlink(record_path(mapping.backend()).c_str());
    ::unlink(seat_path(mapping).c_str());
    remove_stale_links();
}

void remove_stale_links() {
    std::set<std::string> in_use;
    for (const Mapping& mapping : list_mappings()) in_use.insert(mapping.link_name);
    remove_links_but(in_use);
}

Result<Descriptor> take_mapper_seat(const Mapping& mapping) {
    const std::string path = seat_path(mapping);
    Descriptor seat(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!seat) return fail_errno(errno, "cannot open " + path);
    struct flock whole{.l_type = F_WRLCK};
    if (::fcntl(seat.get(), F_OFD_SETLK, &whole) == 0) return seat;
    if (errno != EAGAIN) return fail_errno(errno, "cannot lock " + path);
    return fail(Code::exists, "{} has a mapper already", mapping.device.path());
}

void note_mapper(const Descriptor& seat, pid_t mapper) {
    // Only the first line counts, so a longer number before it does no harm.
    const std::string line = fmt::format("{}\n", mapper);
    [[maybe_unused]] const ssize_t written = ::pwrite(seat.get(), line.data(), line.size(), 0);
}

pid_t mapper_of(const Mapping& mapping) {
    const Descriptor seat(::open(seat_path(mapping).c_str(), O_RDONLY | O_CLOEXEC));
    struct flock whole{.l_type = F_WRLCK};
    if (::fcntl(seat.get(), F_OFD_GETLK, &whole) != 0 || whole.l_type == F_UNLCK) return 0;
    return static_cast<pid_t>(parse_number(first_line_of(seat_path(mapping)), 1, INT32_MAX).value_or(0));
}

}  // namespace sheepfold::collie::mapping

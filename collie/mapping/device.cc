#include "mapping/device.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <thread>

#include "mapping/files.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie::mapping {
namespace {

/// udev opens a device for a moment after each change.
constexpr Duration kProbeTime = 2s;
constexpr Duration kProbeLook = 100ms;

std::string sysfs_path(Device device, std::string_view attribute) {
    return fmt::format("/sys/block/{}/{}", device.name(), attribute);
}

/// The sum of these columns.
std::uint64_t sysfs_number(Device device, std::string_view attribute,
                           std::initializer_list<int> columns = {0}) {
    std::ifstream file(sysfs_path(device, attribute));
    std::uint64_t sum = 0;
    std::uint64_t number = 0;
    for (int column = 0; file >> number; ++column) sum += std::ranges::count(columns, column) * number;
    return sum;
}

/// The kernel tells only of exclusive users, which QEMU and dd are not. Empty if there is no other.
std::string process_with(Device device) {
    const std::string whole = device.path();
    for (const std::filesystem::path& process : entries_of("/proc")) {
        const auto pid = parse_number(process.filename().native(), 1, INT32_MAX);
        if (!pid) continue;
        for (const std::filesystem::path& descriptor : entries_of(process / "fd")) {
            const std::string target = link_target(descriptor);
            if (target == whole || target.starts_with(whole + 'p'))
                return fmt::format("process {} ({})", *pid, quoted_text(first_line_of(process / "comm")));
        }
    }
    return {};
}

Result<Descriptor> try_to_reserve(Device device) {
    if (const std::string user = process_with(device); !user.empty())
        return fail(Code::denied, "{} is in use by {}", device.path(), user);
    Descriptor held(::open(device.path().c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
    if (held) return held;
    if (errno != EBUSY) return fail_errno(errno, "cannot open " + device.path());
    return fail(Code::denied, "{} is in use: it is mounted, or part of another device", device.path());
}

}  // namespace

std::vector<Device> Device::all() {
    constexpr std::string_view kPrefix = "nbd";
    std::vector<Device> devices;
    for (const std::filesystem::path& entry : entries_of("/sys/block")) {
        const std::string name = entry.filename();
        if (!name.starts_with(kPrefix)) continue;
        if (const auto index = parse_number(name.substr(kPrefix.size()), 0, UINT32_MAX))
            devices.push_back({static_cast<std::uint32_t>(*index)});
    }
    std::ranges::sort(devices);
    return devices;
}

std::string Device::backend() const {
    return first_line_of(sysfs_path(*this, "backend"));
}

std::uint64_t Device::size() const {
    return sysfs_number(*this, "size") * kDeviceSectorBytes;
}

bool Device::is_read_only() const {
    return sysfs_number(*this, "ro") != 0;
}

bool Device::is_idle() const {
    return sysfs_number(*this, "inflight", {0, 1}) == 0;
}

std::uint64_t Device::completed_requests() const {
    return sysfs_number(*this, "stat", {0, 4});
}

void Device::set_repeat_interval(Duration interval) const {
    std::ofstream(sysfs_path(*this, "queue/io_timeout")) << interval / 1ms;
}

void Device::announce() const {
    std::ofstream(sysfs_path(*this, "uevent")) << "change";
}

Result<Descriptor> Device::reserve() const {
    for (Duration waited{};; waited += kProbeLook) {
        auto held = try_to_reserve(*this);
        if (held || held.error().code != Code::denied || waited >= kProbeTime) return held;
        std::this_thread::sleep_for(kProbeLook);
    }
}

}  // namespace sheepfold::collie::mapping

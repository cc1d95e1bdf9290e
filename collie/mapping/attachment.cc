#include "mapping/attachment.h"

#include <algorithm>
#include <climits>

#include "mapping/links.h"
#include "mapping/mapper.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/random.h"

namespace sheepfold::collie::mapping {
namespace {

constexpr Duration kKernelRepeatInterval = 30s;

/// A link never moves from one device to another, so a reused name gets none.
void give_name(Attachment& attachment, const Wish& wish, const std::vector<Mapping>& all) {
    Mapping& mapping = attachment.mapping;
    mapping.name = wish.name;
    mapping.tag = wish.tag;
    mapping.link_name = escaped(mapping.full_name());
    const auto holder = std::ranges::find(all, mapping.link_name, &Mapping::link_name);
    if (holder != all.end() && holder->backend() != mapping.backend()) {
        attachment.warnings.push_back(fmt::format("{} stays with {}, which was mapped under the same name",
                                                  holder->link(), holder->device.path()));
        mapping.link_name.clear();
    } else if (mapping.link_name.size() > NAME_MAX) {
        attachment.warnings.emplace_back("the name is too long for a link in /dev/sheepfold");
        mapping.link_name.clear();
    }
}

Result<> set_up_device(Driver& driver, Attachment& attachment, const Wish& wish, wire::Deadline deadline) {
    Mapping& mapping = attachment.mapping;
    const auto endpoint = wish.endpoint ? *wish.endpoint : discover_endpoint(wish.sheep, wish.cluster);
    if (!endpoint) return pass_on(endpoint);
    mapping.target = {
        .cluster = wish.cluster, .vdi = wish.vdi, .token = SystemRandom().next(), .endpoint = *endpoint};
    auto connection = dial(mapping.target, deadline);
    if (!connection && !wish.endpoint && connection.error().code == Code::unavailable) {
        return fail(Code::unavailable,
                    "{}; name where the sheep serves NBD with --nbd, which must be unix:PATH if it has a key",
                    connection.error().message);
    }
    if (!connection) return pass_on(connection);

    // First, so that no device is ever without its record, and udev finds it.
    if (auto saved = save_mapping(mapping); !saved) return saved;
    const auto device =
        driver.connect(mapping.backend(), connection->socket.get(), connection->size, connection->flags);
    if (!device) {
        forget_mapping(mapping);
        return pass_on(device);
    }
    mapping.device = *device;
    if (device->backend() != mapping.backend()) {
        (void)driver.disconnect(*device);
        forget_mapping(mapping);
        return fail(Code::failed, "{} shows no backend in /sys; this needs Linux 5.14 or later",
                    device->path());
    }
    attachment.connection = std::move(*connection);
    return {};
}

Result<> keep_device(const Mapping& before, const Mapping& after, const Wish& wish) {
    // Only the sheep that has the old connection can fence it.
    if (wish.endpoint && *wish.endpoint != before.target.endpoint) {
        return fail(Code::exists, "{} is mapped as {} through {}; unmap it first",
                    quoted_text(after.full_name()), before.device.path(),
                    quoted_text(endpoint_text(before.target.endpoint)));
    }
    if (auto saved = save_mapping(after); !saved || before.link_name == after.link_name) return saved;
    remove_stale_links();
    after.device.announce();
    return {};
}

}  // namespace

Result<Attachment> attach(Driver& driver, const Wish& wish, wire::Deadline deadline) {
    const auto lock = lock_mappings();
    if (!lock) return pass_on(lock);
    remove_stale_links();
    const std::vector<Mapping> all = list_mappings();
    const auto known = std::ranges::find_if(all, [&](const Mapping& mapping) {
        return mapping.target.cluster == wish.cluster && mapping.target.vdi == wish.vdi;
    });
    Attachment attachment{.mapping = known != all.end() ? *known : Mapping()};
    const Mapping& mapping = attachment.mapping;
    give_name(attachment, wish, all);
    const auto ready = known != all.end() ? keep_device(*known, mapping, wish)
                                          : set_up_device(driver, attachment, wish, deadline);
    if (!ready) return pass_on(ready);

    mapping.device.set_repeat_interval(kRepeatInterval);
    if (!mapping.link_name.empty()) {
        if (const auto linked = make_link(mapping.link_name, mapping.device); !linked)
            attachment.warnings.push_back(linked.error().message);
    }
    auto seat = take_mapper_seat(mapping);
    if (!seat && seat.error().code != Code::exists) return pass_on(seat);
    if (seat) attachment.seat = std::move(*seat);
    return attachment;
}

Result<> detach(Driver& driver, const Mapping& mapping, bool force) {
    // Before the lock: opening may wait for a sheep, and must not keep a forced unmap out.
    const auto reserved = force ? Result<Descriptor>() : mapping.device.reserve();
    if (!reserved) return pass_on(reserved);
    const auto lock = lock_mappings();
    if (!lock) return pass_on(lock);
    // It may have got another link since it was read, or be gone.
    for (const Mapping& current : list_mappings()) {
        if (current.backend() != mapping.backend()) continue;
        forget_mapping(current);
        current.device.set_repeat_interval(kKernelRepeatInterval);
        return driver.disconnect(current.device);
    }
    return {};
}

}  // namespace sheepfold::collie::mapping

#include "api/audit.h"

#include <fmt/ranges.h>

#include "api/requests.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

constexpr std::size_t kMaxEntryBytes = 800;

/// Each says what was done as the command would. Empty for what the log leaves out.
struct Narrator {
    const catalog::Catalog& catalog;

    [[nodiscard]] std::string name(VdiId id) const {
        const catalog::Vdi* vdi = catalog.find(id);
        return fmt::format("{} (@{})", quoted_text(vdi == nullptr ? "" : vdi->full_name()), id.value);
    }
    [[nodiscard]] std::string name(const std::string& typed) const {
        const auto vdi = catalog.find(typed);
        return vdi ? name((*vdi)->id) : quoted_text(typed);
    }
    static std::string holder(const catalog::LockHolder& holder) {
        return holder.node ? "for node " + to_string(holder.node.value) : "--client " + holder.client;
    }
    static std::string flag(bool given, std::string_view text) {
        return given ? fmt::format(" {}", text) : "";
    }

    std::string operator()(const catalog::CreateVdi& a) const {
        return fmt::format("vdi create {} {}{}", quoted_text(a.name), format_size(a.size),
                           options_for(a.copies, a.storage));
    }
    std::string operator()(const catalog::DeleteVdi& a) const {
        return "vdi delete " + name(a.name) + flag(a.trash || catalog.get(kTrash) != 0, "--trash") +
               flag(a.purge, "--purge");
    }
    std::string operator()(const catalog::TakeSnapshot& a) const {
        return fmt::format("vdi snapshot {} -s {}", name(a.claim.vdi), quoted_text(a.tag));
    }
    std::string operator()(const catalog::TakeSnapshots& a) const {
        // A mirror's would soon push everything else out of the log.
        if (a.keeper.purpose == catalog::Purpose::mirror) return {};
        std::string text = (a.keeper ? "backup save " : "vdi snapshot -s ") + quoted_text(a.tag);
        for (const catalog::Claim& claim : a.claims) text += ' ' + name(claim.vdi);
        return text;
    }
    std::string operator()(const catalog::Rollback& a) const {
        return fmt::format("vdi rollback {} -s {}", name(a.claim.vdi), quoted_text(a.tag));
    }
    std::string operator()(const catalog::Clone& a) const {
        return fmt::format("vdi clone {} {}{}", name(a.snapshot), quoted_text(a.name),
                           options_for(a.copies, a.storage));
    }
    std::string operator()(const catalog::Resize& a) const {
        return fmt::format("vdi resize {} {}", name(a.name), format_size(a.size));
    }
    std::string operator()(const catalog::Flatten& a) const { return "vdi flatten " + name(a.name); }
    std::string operator()(const catalog::AlterCopies& a) const {
        return fmt::format("vdi alter-copy {}{}", name(a.name), options_for(a.copies, a.storage));
    }
    std::string operator()(const catalog::CancelWork& a) const { return "vdi cancel " + name(a.claim.vdi); }
    std::string operator()(const catalog::SetAttribute& a) const {
        return fmt::format("vdi setattr {} {}{}", name(a.name), quoted_text(a.key), flag(!a.value, "-d"));
    }
    std::string operator()(const catalog::Publish& a) const {
        return "vdi restore " + quoted_text(a.name + '@' + a.tag);
    }
    std::string operator()(const catalog::Import& a) const {
        return a.safekeeping.is_auxiliary() ? "" : "backup restore " + quoted_text(a.name + '@' + a.tag);
    }
    std::string operator()(const catalog::Revive& a) const {
        return (a.keeper.purpose == catalog::Purpose::mirror ? "mirror run, a new copy on "
                                                             : "backup restore, a new VDI on ") +
               name(a.vdi);
    }
    std::string operator()(const catalog::SetRole& a) const {
        return (a.is_copy ? "mirror demote " : "mirror promote ") + name(a.claim.vdi) +
               flag(!a.tag.empty(), "--discard");
    }
    std::string operator()(const catalog::SetSchedule& a) const {
        return "vdi schedule " + name(a.name) +
               flag(a.schedule.every != 0s, fmt::format("--every {}", a.schedule.every.count())) +
               (a.schedule.keep == 0 ? " --off" : fmt::format(" --keep {}", a.schedule.keep));
    }
    std::string operator()(const catalog::Rename& a) const {
        return fmt::format("vdi rename {} {}", name(a.name), quoted_text(a.new_name));
    }
    std::string operator()(const catalog::Undelete& a) const {
        return "vdi undelete " + name(a.vdi) + flag(!a.new_name.empty(), quoted_text(a.new_name));
    }
    std::string operator()(const catalog::EmptyTrash& a) const {
        std::string text = fmt::format("vdi empty-trash, {} in all:", a.vdis.size());
        for (const VdiId vdi : a.vdis) text += ' ' + name(vdi);
        return text;
    }
    std::string operator()(const catalog::Lock& a) const {
        return fmt::format("vdi lock {} {}{}{}", name(a.claim.vdi), holder(a.holder),
                           flag(a.shared, "--shared"), flag(a.force, "-f"));
    }
    std::string operator()(const catalog::Unlock& a) const {
        return fmt::format("vdi unlock {} {}", name(a.claim.vdi), a.force ? "-f" : holder(a.holder));
    }
    std::string operator()(const catalog::Protect& a) const {
        return (a.cancel ? "vdi unprotect " : "vdi protect ") + name(a.name);
    }
    std::string operator()(const catalog::SetLimits& a) const {
        return "vdi limit " + name(a.name) +
               flag(a.iops.has_value(), fmt::format("--iops {}", a.iops.value_or(0))) +
               flag(a.bandwidth.has_value(), "--bandwidth " + format_size(a.bandwidth.value_or(0)));
    }
    std::string operator()(const catalog::AddClient& a) const {
        std::string text = "client add " + a.client.name + flag(a.client.read_only, "--read-only") +
                           flag(a.client.admin, "--admin");
        for (const std::string& pattern : a.client.patterns) text += " --vdi " + quoted_text(pattern);
        if (!a.client.host_nqn.empty()) text += " --host-nqn " + quoted_text(a.client.host_nqn);
        return text;
    }
    std::string operator()(const catalog::RemoveClient& a) const { return "client remove " + a.name; }
    std::string operator()(const catalog::Rekey& a) const {
        return a.key_stage == catalog::KeyHistory::Stage::offered ? "cluster rekey" : "";
    }
    std::string operator()(const catalog::Set& a) const {
        return fmt::format("cluster set {} {}", a.key, a.value);
    }
    std::string operator()(const catalog::Erase& a) const {
        return fmt::format("cluster format{} --min-copies {}", options_for(a.copies, a.storage),
                           a.min_copies);
    }
    std::string operator()(const catalog::RaiseLevel& a) const {
        return fmt::format("cluster upgrade to level {}", a.level.value);
    }
    std::string operator()(const catalog::DeclareLost& a) const {
        return "node lost " + to_string(a.node.value);
    }
    std::string operator()(const catalog::Drain& a) const {
        return "node drain " + to_string(a.node.value) + flag(a.cancel, "--cancel");
    }
    std::string operator()(const catalog::LoseDisk& a) const {
        return "node md lost " + to_string(a.disk.id.value);
    }
    std::string operator()(const catalog::Maintain& a) const {
        const std::int64_t seconds = std::chrono::round<std::chrono::seconds>(a.time - wall_time()).count();
        return fmt::format("node maintenance {} {}", to_string(a.node.value),
                           a.cancel ? "--end" : "--for " + format_time(std::max<std::int64_t>(seconds, 0)));
    }
    template <typename Internal>
    std::string operator()(const Internal& /*action*/) const {
        return {};
    }
};

}  // namespace

catalog::LogEntry entry_by(const Caller& caller, std::string what) {
    if (what.size() > kMaxEntryBytes) {
        // Not within a character.
        std::size_t end = kMaxEntryBytes;
        while (end > 0 && (static_cast<unsigned char>(what[end]) & 0xc0U) == 0x80U) --end;
        what.replace(end, std::string::npos, "...");
    }
    std::string who = caller.user.empty() ? "?" : caller.user;
    if (!caller.host.empty()) who += '@' + caller.host;
    if (!caller.client.empty()) who += " as " + caller.client;
    return {.time = wall_time(), .who = std::move(who), .what = std::move(what)};
}

catalog::Order order_by(const Caller& caller, catalog::Action action, const catalog::Catalog& catalog) {
    std::string what = std::visit(Narrator{catalog}, action);
    if (what.empty()) return action;
    return {std::move(action), entry_by(caller, std::move(what))};
}

Task<Result<pb::Log>> cluster_log(Context& context, const pb::LogQuery& request) {
    // What this node last knew may explain why the cluster does not serve.
    if (context.membership.has_lease() || context.membership.log().empty()) {
        if (const auto serves = co_await context.current_catalog(); !serves) co_return pass_on(serves);
    }
    const catalog::Catalog& catalog = *context.membership.view().catalog;
    if (catalog.level < kLevel2) co_return catalog::needs_level(kLevel2);
    const std::uint64_t wanted =
        request.last() == 0 ? catalog.last_log_entry : std::min(request.last(), catalog.last_log_entry);
    pb::Log log;
    for (auto entry = catalog.log.lower_bound(catalog.last_log_entry - wanted + 1);
         entry != catalog.log.end(); ++entry) {
        pb::Log::Entry& out = *log.add_entries();
        out.set_number(entry->first);
        out.set_unix_seconds(entry->second->time.time_since_epoch() / 1s);
        out.set_who(entry->second->who);
        out.set_what(entry->second->what);
    }
    co_return log;
}

std::string options_for(unsigned copies, const StorageWish& storage) {
    std::string text = copies == 0 ? "" : fmt::format(" -c {}", copies);
    if (storage.has_code()) text = fmt::format(" -c {}:{}", storage.data, storage.parity);
    for (const auto& [option, name] :
         {std::pair("--class", storage.disk_class), std::pair("--write-class", storage.write_class)}) {
        if (name && is_disk_class(*name))
            text += fmt::format(" {} {}", option, name->empty() ? "any" : *name);
    }
    return text;
}

}  // namespace sheepfold::api

#include "control/membership/codec.h"

#include "control/catalog/names.h"
#include "proto/convert.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::membership {
namespace {

void put(const Member& member, pb::Member& out) {
    *out.mutable_id() = to_proto(member.id);
    out.set_incarnation(member.incarnation.value);
    out.set_start(member.start.value);
    Decoder ip(std::as_bytes(std::span(member.address.ip)));
    out.set_ip_high(ip.get<std::uint64_t>());
    out.set_ip_low(ip.get<std::uint64_t>());
    out.set_port(member.address.port);
    out.set_zone(member.zone.value);
    out.set_weight(member.weight);
    for (const ShardId shard : member.excused) out.add_excused(shard.packed());
    for (const AbsentDisk& disk : member.absent_disks) *out.add_absent_disks() = to_proto(disk);
    out.set_diskless(member.diskless);
    for (const ClassShare& share : member.classes) {
        pb::Member::ClassShare& entry = *out.add_classes();
        entry.set_name(share.name);
        entry.set_weight(share.weight);
        entry.set_diskless(share.diskless);
    }
}

Member member_from(const pb::Member& in) {
    Member member{.id = NodeId(from_proto(in.id())),
                  .incarnation = Incarnation(in.incarnation()),
                  .start = StartId(in.start()),
                  .address = {.port = static_cast<std::uint16_t>(in.port())},
                  .zone = Zone(in.zone()),
                  .weight = in.weight()};
    copy_bytes(as_bytes(encode_fields(in.ip_high(), in.ip_low())),
               std::as_writable_bytes(std::span(member.address.ip)));
    for (const std::uint32_t shard : in.excused()) member.excused.push_back(ShardId::unpack(shard));
    std::ranges::sort(member.excused);
    for (const pb::AbsentDisk& disk : in.absent_disks()) member.absent_disks.push_back(from_proto(disk));
    member.diskless = in.diskless();
    for (const pb::Member::ClassShare& share : in.classes())
        member.classes.push_back(
            {.name = share.name(), .weight = share.weight(), .diskless = share.diskless()});
    return member;
}

}  // namespace

RecordPointer seal(const EpochRecord& record) {
    pb::EpochRecord out;
    out.set_format_version(record.level.value);
    *out.mutable_cluster() = to_proto(record.parameters.cluster);
    out.set_buckets(record.parameters.buckets);
    if (record.parameters.max_bad) out.set_max_bad(*record.parameters.max_bad);
    out.set_generation(record.generation);
    out.set_number(record.number.value);
    out.set_microseconds(record.time.time_since_epoch().count());
    out.set_previous_hash(record.previous_hash);
    for (const Member& member : record.members) put(member, *out.add_members());
    for (const Member& member : record.leave) put(member, *out.add_leave());
    *out.mutable_tie_breaker() = to_proto(record.tie_breaker);
    out.set_catalog_hash(record.catalog_hash);
    out.set_serving(record.serving);
    out.set_changes_kept(record.changes_kept);

    auto sealed = std::make_shared<SealedRecord>(record, out.SerializeAsString());
    sealed->hash = hash_bytes(sealed->bytes);
    return sealed;
}

Result<RecordPointer> decode_record(std::string bytes) {
    const auto in = wire::parse<pb::EpochRecord>(bytes);
    if (!in) return pass_on(in);
    const Level level(in->format_version());
    if (!level || level > kHighestLevel) {
        return fail(Code::failed,
                    "an epoch record has format version {}; this sheep reads only versions up to {}",
                    level.value, kHighestLevel.value);
    }
    if (in->members().empty() || in->buckets() == 0 || in->buckets() > UINT16_MAX) {
        return fail(Code::corrupt, "epoch record {} is malformed", in->number());
    }
    auto record = std::make_shared<SealedRecord>();
    record->parameters = {.cluster = ClusterId(from_proto(in->cluster())),
                          .buckets = static_cast<std::uint16_t>(in->buckets())};
    if (in->has_max_bad()) record->parameters.max_bad = in->max_bad();
    record->generation = in->generation();
    record->number = Epoch(in->number());
    record->time = WallTime(WallTime::duration(in->microseconds()));
    record->previous_hash = in->previous_hash();
    for (const pb::Member& member : in->members()) record->members.push_back(member_from(member));
    for (const pb::Member& member : in->leave()) record->leave.push_back(member_from(member));
    record->tie_breaker = NodeId(from_proto(in->tie_breaker()));
    record->catalog_hash = in->catalog_hash();
    record->serving = in->serving();
    record->level = level;
    record->changes_kept = in->changes_kept();
    record->hash = hash_bytes(bytes);
    record->bytes = std::move(bytes);
    return record;
}

pb::Report encode_report(const Report& report) {
    pb::Report out;
    put(report.member, *out.mutable_member());
    out.set_started_microseconds(report.started.time_since_epoch().count());
    out.set_serial(report.serial);
    out.set_level(report.software.level.value);
    out.set_version(report.software.version);
    out.set_host_name(report.software.host_name);
    out.set_zone_name(report.software.zone_name);
    if (const std::optional<Address>& portal = report.software.nvme_portal) {
        out.set_nvme_ip(portal->ip.data(), portal->ip.size());
        out.set_nvme_port(portal->port);
    }
    *out.mutable_cluster() = to_proto(report.cluster);
    out.set_generation(report.generation);
    out.set_epoch(report.epoch.value);
    out.set_epoch_hash(report.epoch_hash);
    out.set_base_epoch(report.base_epoch.value);
    out.set_resumed_epoch(report.resumed_epoch.value);
    out.set_flushed(report.flushed);
    out.set_rebuilding(report.rebuilding);
    out.set_stranded(report.stranded);
    out.set_rebalancing(report.rebalancing);
    out.set_fetching_catalog(report.fetching_catalog);
    out.set_fullness(static_cast<std::uint32_t>(report.fullness.degree));
    out.set_file_system_is_short(report.fullness.by_file_system);
    out.set_catching_up(report.catching_up);
    out.set_slowness(static_cast<std::uint32_t>(report.slowness));
    out.set_disk_stall(static_cast<std::uint32_t>(report.stalls.disk.count()));
    for (const auto& [start, stall] : report.stalls.links) {
        pb::Report::LinkStall& link = *out.add_link_stalls();
        link.set_start(start.value);
        link.set_seconds(static_cast<std::uint32_t>(stall.count()));
    }
    out.set_intent(static_cast<std::uint32_t>(report.intent));
    for (const StartId start : report.unreachable) out.add_unreachable(start.value);
    for (const NodeId node : report.awaited) *out.add_awaited() = to_proto(node);
    return out;
}

Report decode_report(const pb::Report& report) {
    Report out{.member = member_from(report.member()),
               .started = WallTime(WallTime::duration(report.started_microseconds())),
               .serial = report.serial(),
               .cluster = ClusterId(from_proto(report.cluster())),
               .generation = report.generation(),
               .epoch = Epoch(report.epoch()),
               .epoch_hash = report.epoch_hash(),
               .base_epoch = Epoch(report.base_epoch()),
               .resumed_epoch = Epoch(report.resumed_epoch()),
               .flushed = report.flushed(),
               .intent = static_cast<Intent>(report.intent()),
               .stranded = report.stranded()};
    for (const std::uint64_t start : report.unreachable()) out.unreachable.emplace(start);
    out.rebuilding = report.rebuilding();
    out.rebalancing = report.rebalancing();
    out.fetching_catalog = report.fetching_catalog();
    using Degree = health::Fullness::Degree;
    out.fullness = {
        .degree = static_cast<Degree>(std::min(report.fullness(), static_cast<std::uint32_t>(Degree::full))),
        .by_file_system = report.file_system_is_short()};
    out.catching_up = report.catching_up();
    out.slowness =
        static_cast<Slowness>(std::min(report.slowness(), static_cast<std::uint32_t>(Slowness::links)));
    out.stalls.disk = std::chrono::seconds(report.disk_stall());
    for (const pb::Report::LinkStall& link : report.link_stalls())
        out.stalls.links[StartId(link.start())] = std::chrono::seconds(link.seconds());
    out.software = report.level() == 0 ? Software{.level = kLevel1, .version = std::string(kFirstVersion)}
                                       : Software{.level = Level(report.level()),
                                                  .version = report.version().substr(0, kMaxNameBytes)};
    if (catalog::check_text("", report.host_name())) out.software.host_name = report.host_name();
    if (catalog::check_text("", report.zone_name())) out.software.zone_name = report.zone_name();
    if (Address portal{.port = static_cast<std::uint16_t>(report.nvme_port())};
        report.nvme_ip().size() == portal.ip.size()) {
        std::ranges::copy(report.nvme_ip(), portal.ip.begin());
        out.software.nvme_portal = portal;
    }
    for (const pb::Uuid& node : report.awaited()) out.awaited.emplace(from_proto(node));
    return out;
}

}  // namespace sheepfold::membership

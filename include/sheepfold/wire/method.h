#pragma once

#include <cstdint>

namespace sheepfold::wire {

/// What a request asks for. The high byte names the service.
enum class Method : std::uint16_t {
    // Between the membership of two sheep (membership.proto).
    control = 0x0100,

    // From a gateway to a holder, with fixed fields (protocol/data_messages.h).
    prepare = 0x0200,
    write = 0x0201,
    read = 0x0202,
    block_map = 0x0203,
    mend = 0x0204,
    // From level 2 on. The last three are in coding/messages.h.
    adopt = 0x0205,
    put_fragment = 0x0206,
    read_fragment = 0x0207,
    find_fragments = 0x0208,  ///< To any member, which looks on all its disks.

    // Between holders (peering.proto).
    survey = 0x0300,
    list_objects = 0x0301,
    activate = 0x0302,
    open_shards = 0x0303,
    purge = 0x0304,
    manifest = 0x0305,
    pull = 0x0306,
    list_layers = 0x0307,
    list_damage = 0x0308,  ///< From level 2 on.

    // Between gateways.
    hand_over = 0x0400,
    last_write = 0x0401,  ///< A sheep of the first version refuses it, which counts as a recent write.

    // From collie (admin.proto), as request -> reply.
    cluster_info = 0x0500,      ///< nothing -> ClusterInfo
    cluster_format = 0x0501,    ///< Format -> Formatted
    cluster_shutdown = 0x0502,  ///< nothing -> Stopping
    cluster_settings = 0x0503,  ///< Settings to change, perhaps none -> all Settings
    cluster_recover = 0x0504,   ///< Recover -> Recovery
    cluster_check = 0x0505,     ///< Check -> Checked
    cluster_object = 0x0506,    ///< ObjectQuery -> ObjectCopies
    cluster_upgrade = 0x0507,   ///< Upgrade -> Upgraded
    lost_ranges = 0x0508,       ///< LostQuery -> LostRanges
    cluster_health = 0x0509,    ///< HealthQuery -> Health
    cluster_log = 0x050a,       ///< LogQuery -> Log
    cluster_rekey = 0x050b,     ///< Rekey -> Warnings
    introduce = 0x050c,         ///< Introduction -> nothing; for the log
    node_usage = 0x0510,        ///< UsageQuery -> Usage
    node_kill = 0x0511,         ///< NodeRef -> Stopping
    node_lost = 0x0512,         ///< NodeRef -> Warnings
    node_drain = 0x0513,        ///< Drain -> nothing
    node_stat = 0x0514,         ///< nothing -> NodeUsage of this node, even while the cluster does not serve
    disk_plug = 0x0515,         ///< DiskRef -> nothing
    disk_unplug = 0x0516,       ///< DiskRef -> Disk with a path and a UUID, once it has begun
    disk_lost = 0x0517,         ///< DiskRef -> nothing
    node_ok_to_stop = 0x0518,   ///< NodeRefs -> Warnings
    node_maintenance = 0x0519,  ///< Maintenance -> Warnings
    vdi_create = 0x0520,        ///< CreateVdi -> VdiInfo
    vdi_list = 0x0521,          ///< VdiQuery -> VdiList
    vdi_delete = 0x0522,        ///< VdiName -> Deleted
    vdi_open = 0x0523,          ///< OpenVdi -> VdiInfo; the next three act on the connection's open VDI
    vdi_read = 0x0524,          ///< Range -> data
    vdi_write = 0x0525,         ///< Range and data -> nothing
    vdi_zero = 0x0526,          ///< Range -> nothing
    vdi_map = 0x0527,           ///< MapQuery -> Map, also of the open VDI
    vdi_snapshot = 0x0528,      ///< VdiChange with a name, and perhaps a tag -> VdiInfo of the snapshot
    vdi_rollback = 0x0529,      ///< VdiChange with a name and a tag -> VdiInfo
    vdi_clone = 0x052a,         ///< VdiChange with a name and a source -> VdiInfo
    vdi_resize = 0x052b,        ///< VdiChange with a name and a size -> VdiInfo
    vdi_flatten = 0x052c,       ///< VdiChange with a name -> VdiInfo
    vdi_alter_copy = 0x052d,    ///< VdiChange with a name and copies -> VdiInfo
    vdi_setattr = 0x052e,       ///< Attribute -> nothing
    vdi_getattr = 0x052f,       ///< Attribute without a value -> Attribute
    vdi_usage = 0x0530,         ///< nothing -> LayerUsage of this node, for the one that lists
    vdi_stage = 0x0531,         ///< Restore -> nothing; opens a VDI that vanishes with the connection
    vdi_publish = 0x0532,       ///< nothing -> Restored; gives that VDI its name
    vdi_cancel = 0x0533,        ///< VdiName -> VdiInfo
    vdi_remove = 0x0534,        ///< Removal -> Deleted; an older sheep must not take it for a plain delete
    vdi_undelete = 0x0535,      ///< VdiChange with a source, and perhaps a name -> VdiInfo
    vdi_trash = 0x0536,         ///< VdiQuery -> VdiList of what is in the trash
    vdi_empty_trash = 0x0537,   ///< VdiQuery -> Deleted; to be repeated until none are
    vdi_rename = 0x0538,        ///< VdiChange with a source and a name -> VdiInfo
    vdi_snapshots = 0x0539,     ///< SnapshotGroup -> VdiList of the snapshots
    vdi_lock = 0x053a,          ///< LockOrder -> VdiInfo
    vdi_protect = 0x053b,       ///< Protection -> VdiInfo
    vdi_limit = 0x053c,         ///< LimitOrder -> VdiInfo
    vdi_status = 0x053d,        ///< VdiQuery with a name -> VdiStatus
    vdi_activity = 0x053e,      ///< ActivityQuery -> Activity
    vdi_listattr = 0x053f,      ///< VdiName -> AttributeList
    vdi_encode = 0x0548,        ///< EncodeQuery -> Encoding; to be repeated until nothing waits
    encode_due = 0x0549,        ///< DueObjects -> nothing; from a holder to their writer
    client_add = 0x0550,        ///< Client -> nothing
    client_remove = 0x0551,     ///< Client with a name -> nothing
    client_list = 0x0552,       ///< nothing -> ClientList
    vdi_schedule = 0x0560,      ///< ScheduleOrder -> VdiInfo
    vdi_hold = 0x0561,          ///< HoldOrder -> nothing
    import_begin = 0x0562,      ///< Import -> Range that is there from an earlier attempt; like vdi_stage
    import_progress = 0x0563,   ///< Range that has been written -> nothing
    import_end = 0x0564,        ///< nothing -> VdiInfo of the snapshot
    import_arrive = 0x0565,     ///< Arrival -> VdiInfo of the VDI
    mirror_role = 0x0566,       ///< RoleOrder -> VdiInfo
    mirror_status = 0x0567,     ///< nothing -> MirrorList
};

enum class Service : std::uint8_t { membership = 1, data = 2, peering = 3, gateway = 4, admin = 5 };

constexpr Service service_of(Method method) {
    return static_cast<Service>(static_cast<std::uint16_t>(method) >> 8U);
}

}  // namespace sheepfold::wire

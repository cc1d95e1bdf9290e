package Sheepfold::Proxmox::Guests;

# What the rest of Proxmox knows of a guest.

use strict;
use warnings;

use PVE::Cluster;
use PVE::INotify;

use Sheepfold::QemuDisk;

# Whether Proxmox has given it to this host, and no QEMU of it runs here: so it should write nowhere else.
# The target of a migration is given the guest only at the end.
sub may_start_here {
    my ($vmid) = @_;
    my $guest = PVE::Cluster::get_vmlist()->{ids}{$vmid};
    return 0 if !$guest || $guest->{node} ne PVE::INotify::nodename();
    return 1 if $guest->{type} ne 'qemu';
    # Not at the top: qemu-server itself loads the storage plugins.
    require PVE::QemuServer::Helpers;
    return !PVE::QemuServer::Helpers::vm_running_locally($vmid);
}

sub qemu_disks {
    my ($vmid) = @_;
    require PVE::QemuServer::Monitor;
    return Sheepfold::QemuDisk->find_all(sub { PVE::QemuServer::Monitor::mon_cmd($vmid, @_, timeout => 60) });
}

1;

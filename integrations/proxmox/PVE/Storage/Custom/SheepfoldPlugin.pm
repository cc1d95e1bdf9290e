package PVE::Storage::Custom::SheepfoldPlugin;

# The storage type "sheepfold" of Proxmox VE. Proxmox sets the names of these methods and their arguments.

use strict;
use warnings;

use parent qw(PVE::Storage::Plugin);

use List::Util qw(any min);

use Sheepfold::Proxmox::Collie;
use Sheepfold::Proxmox::Devices;
use Sheepfold::Proxmox::Guests;
use Sheepfold::Proxmox::Locks;
use Sheepfold::Proxmox::Names;
use Sheepfold::QemuDisk;

my $NEWEST_API = 15;
my $DEFAULT_SOCKET = '/run/sheepfold/disk0/nbd.sock';
my $OPEN_SECONDS = 20;
# pvestatd asks all storages in turn, so a halted cluster must not hold it up.
my $POLL_SECONDS = 5;
my $TEMPLATE_TAG = $Sheepfold::Proxmox::Names::TEMPLATE_TAG;

push @PVE::Storage::Plugin::SHARED_STORAGE, 'sheepfold';

sub _collie { my @arguments = @_; return Sheepfold::Proxmox::Collie->new(@arguments) }
sub _vdi { my @arguments = @_; return Sheepfold::Proxmox::Names::vdi(@arguments) }
sub _parse { my ($volname) = @_; return Sheepfold::Proxmox::Names::parse($volname) }
sub _socket { my ($scfg) = @_; return $scfg->{'sheepfold-socket'} // $DEFAULT_SOCKET }

# Configuration

# Proxmox refuses a newer one than its own, and warns of an older one.
sub api { return min(PVE::Storage::APIVER(), $NEWEST_API) }

sub type { return 'sheepfold' }

sub plugindata {
    return {
        content => [{ images => 1, rootdir => 1 }, { images => 1 }],
        format => [{ raw => 1 }, 'raw'],
        'sensitive-properties' => {},
    };
}

# All plugins share one namespace of properties.
sub properties {
    # These characters need no escape in a URI or in an option of QEMU.
    my %path = (type => 'string', pattern => '/[A-Za-z0-9_./-]+');
    return {
        'sheepfold-socket' => { %path, description => "The NBD socket of each host's sheep.", default => $DEFAULT_SOCKET },
        'sheepfold-key-file' => { %path, description => "The file with the cluster's key, on each host." },
        'sheepfold-port' => {
            description => "The port of each host's sheep, on loopback.",
            type => 'integer', minimum => 1, maximum => 65_535, default => 7000,
        },
        'sheepfold-copies' => {
            description => "The copies of a new disk, if not the cluster's default.",
            type => 'integer', minimum => 1, maximum => 31,
        },
        'sheepfold-prefix' => {
            description => 'Begins the names of the VDIs, to keep several storages apart in one cluster.',
            type => 'string', pattern => '[A-Za-z0-9_]+', maxLength => 32,
        },
    };
}

sub options {
    my @changeable = (qw(nodes disable content bwlimit), map { "sheepfold-$_" } qw(socket key-file port copies));
    return { (map { $_ => { optional => 1 } } @changeable), 'sheepfold-prefix' => { optional => 1, fixed => 1 } };
}

# The storage

sub activate_storage {
    my ($class, $storeid, $scfg) = @_;
    my $info = _collie($scfg, $POLL_SECONDS)->ask('cluster info');
    die "the Sheepfold cluster does not serve: $info->{description}\n" if $info->{status} ne 'running';
    die "the Sheepfold cluster needs level 2; run 'collie cluster upgrade'\n" if $info->{level} < 2;
    die 'there is no socket ' . _socket($scfg) . "; see the option 'nbd' of this host's sheep\n" if !-S _socket($scfg);
    return 1;
}

sub deactivate_storage { return 1 }

# In bytes of guests' data, and not of copies.
sub status {
    my ($class, $storeid, $scfg) = @_;
    my $collie = _collie($scfg, $POLL_SECONDS);
    my $default_copies = $collie->ask('cluster info')->{copies};
    my $copies = $scfg->{'sheepfold-copies'} // $default_copies;
    # It warns of a full or absent node, which would fill the log at each poll.
    local $SIG{__WARN__} = sub { };
    my $space = $collie->ask('node info');
    my $used = int($space->{total}{used} / $copies);
    my $free = int($space->{writable} * $default_copies / $copies);
    return ($used + $free, $free, $used, 1);
}

sub list_images {
    my ($class, $storeid, $scfg, $vmid, $vollist) = @_;
    my @vdis = _collie($scfg)->ask('vdi tree')->{vdis}->@*;
    my %parents = map { (length $_->{tag} ? "$_->{name}\@$_->{tag}" : $_->{name}) => $_->{parent} } @vdis;
    my @images;
    for my $vdi (grep { !length $_->{tag} } @vdis) {
        my $volname = Sheepfold::Proxmox::Names::volname($scfg, $vdi->{name}, \%parents) // next;
        my ($volid, $owner) = ("$storeid:$volname", _parse($volname)->{vmid});
        next if $vollist ? !any { $_ eq $volid } @$vollist : defined $vmid && $owner != $vmid;
        push @images, { volid => $volid, vmid => $owner, format => 'raw', size => $vdi->{size}, ctime => $vdi->{time} };
    }
    return \@images;
}

# Volumes

sub parse_volname {
    my ($class, $volname) = @_;
    return ('images', _parse($volname)->@{qw(name vmid base base_vmid is_base)}, 'raw');
}

sub volume_has_feature {
    my ($class, $scfg, $feature, $storeid, $volname, $snapshot) = @_;
    my %states_with = (
        snapshot => [qw(current snapshot)],
        clone => [qw(base)],
        template => [qw(current)],
        copy => [qw(base current snapshot)],
        sparseinit => [qw(base current)],
        rename => [qw(current)],
    );
    my $state = $snapshot ? 'snapshot' : _parse($volname)->{is_base} ? 'base' : 'current';
    return (any { $_ eq $state } ($states_with{$feature} // [])->@*) ? 1 : 0;
}

sub alloc_image {
    my ($class, $storeid, $scfg, $vmid, $format, $name, $kib) = @_;
    die "unsupported format '$format': Sheepfold stores raw disks\n" if $format ne 'raw';
    $name ||= $class->find_free_diskname($storeid, $scfg, $vmid);
    Sheepfold::Proxmox::Names::check_new_disk($name, $vmid);
    my $copies = $scfg->{'sheepfold-copies'} ? " --copies=$scfg->{'sheepfold-copies'}" : '';
    _collie($scfg)->ask("vdi create$copies", _vdi($scfg, $name), int($kib) * 1024);
    return $name;
}

sub free_image {
    my ($class, $storeid, $scfg, $volname) = @_;
    my ($collie, $vdi) = (_collie($scfg), _vdi($scfg, $volname));
    Sheepfold::Proxmox::Devices::detach_with_snapshots($collie, $vdi);
    Sheepfold::Proxmox::Locks::clear_if_unused($collie, $vdi);
    $collie->ask('vdi delete --purge', $vdi);
    return;
}

sub volume_size_info {
    my ($class, $scfg, $storeid, $volname, $timeout) = @_;
    my $status = _collie($scfg, $timeout)->ask('vdi status', _vdi($scfg, $volname));
    my ($size) = $status->{size} =~ /(\d+)/;
    return wantarray ? (0 + $size, 'raw', $status->{used}, _parse($volname)->{base}, $status->{time}) : 0 + $size;
}

sub volume_resize {
    my ($class, $scfg, $storeid, $volname, $size, $running, $snapshot) = @_;
    die "a snapshot cannot be resized\n" if $snapshot;
    my ($collie, $vdi) = (_collie($scfg), _vdi($scfg, $volname));
    my @attached;
    if ($running) {
        my $id = $collie->ask('vdi status', $vdi)->{id};
        @attached = grep { $_->id == $id } Sheepfold::Proxmox::Guests::qemu_disks(_parse($volname)->{vmid});
        # First, since a VDI cannot shrink again.
        $_->check_can_reconnect() for @attached;
    }
    $collie->ask('vdi resize', $vdi, int($size));
    # Proxmox goes on with block_resize, which tells the guest.
    $_->refresh_size() for @attached;
    Sheepfold::Proxmox::Devices::await_size($collie, $vdi, $size);
    return 1;
}

sub rename_volume {
    my ($class, $scfg, $storeid, $volname, $vmid, $name) = @_;
    $name ||= $class->find_free_diskname($storeid, $scfg, $vmid);
    Sheepfold::Proxmox::Names::check_new_disk($name, $vmid);
    return "$storeid:" . _rename($scfg, $volname, $name);
}

sub _rename {
    my ($scfg, $volname, $name) = @_;
    my ($collie, $vdi) = (_collie($scfg), _vdi($scfg, $volname));
    Sheepfold::Proxmox::Devices::detach_with_snapshots($collie, $vdi);
    $collie->ask('vdi rename', $vdi, _vdi($scfg, $name));
    return join '/', _parse($volname)->{base} // (), $name;
}

# Attaching

sub path {
    my ($class, $scfg, $volname, $storeid, $snapshot) = @_;
    my $vdi = _vdi($scfg, $volname, $snapshot);
    # Proxmox asks for the path of a cloud-init disk before it makes the disk.
    my $status = _collie($scfg)->status_if_exists($vdi);
    my ($path) = ('nbd+unix:///' . ($status ? "\@$status->{id}" : $vdi) . '?socket=' . _socket($scfg)) =~ /(.*)/;
    return wantarray ? ($path, _parse($volname)->{vmid}, 'images') : $path;
}

sub qemu_blockdev_options {
    my ($class, $scfg, $storeid, $volname, $machine_version, $options) = @_;
    my $status = _collie($scfg)->ask('vdi status', _vdi($scfg, $volname, $options->{'snapshot-name'}));
    my ($id) = $status->{id} =~ /(\d+)/;
    return { Sheepfold::QemuDisk::nbd_options(_socket($scfg), $id)->%*, 'open-timeout' => $OPEN_SECONDS };
}

sub activate_volume {
    my ($class, $storeid, $scfg, $volname, $snapshot) = @_;
    my ($collie, $vdi, $volume) = (_collie($scfg), _vdi($scfg, $volname, $snapshot), _parse($volname));
    if ($snapshot || $volume->{is_base}) {
        $collie->ask('vdi status', $vdi);
    } elsif (Sheepfold::Proxmox::Guests::may_start_here($volume->{vmid})) {
        Sheepfold::Proxmox::Locks::take($collie, $vdi);
    } else {
        Sheepfold::Proxmox::Locks::join_holders($collie, $vdi);
    }
    return 1;
}

sub deactivate_volume {
    my ($class, $storeid, $scfg, $volname, $snapshot) = @_;
    my ($collie, $vdi) = (_collie($scfg), _vdi($scfg, $volname, $snapshot));
    Sheepfold::Proxmox::Devices::detach($collie, $vdi);
    Sheepfold::Proxmox::Locks::release($collie, $vdi) if !$snapshot;
    return 1;
}

sub map_volume {
    my ($class, $storeid, $scfg, $volname, $snapshot) = @_;
    return Sheepfold::Proxmox::Devices::attach(_collie($scfg), _vdi($scfg, $volname, $snapshot));
}

sub unmap_volume {
    my ($class, $storeid, $scfg, $volname, $snapshot) = @_;
    Sheepfold::Proxmox::Devices::detach(_collie($scfg), _vdi($scfg, $volname, $snapshot));
    return 1;
}

# Snapshots and templates

sub volume_snapshot_needs_fsfreeze { return 1 }

sub volume_snapshot {
    my ($class, $scfg, $storeid, $volname, $snapshot) = @_;
    _collie($scfg)->ask('vdi snapshot', _vdi($scfg, $volname, $snapshot));
    return;
}

sub volume_snapshot_delete {
    my ($class, $scfg, $storeid, $volname, $snapshot) = @_;
    my ($collie, $vdi) = (_collie($scfg), _snapshot_vdi($scfg, $volname, $snapshot));
    Sheepfold::Proxmox::Devices::detach($collie, $vdi);
    $collie->ask('vdi delete', $vdi);
    return;
}

# Proxmox asks this of every disk before it stops the guest.
sub volume_rollback_is_possible {
    my ($class, $scfg, $storeid, $volname, $snapshot) = @_;
    _collie($scfg)->ask('vdi status', _snapshot_vdi($scfg, $volname, $snapshot));
    return 1;
}

sub volume_snapshot_rollback {
    my ($class, $scfg, $storeid, $volname, $snapshot) = @_;
    my ($collie, $vdi) = (_collie($scfg), _vdi($scfg, $volname));
    Sheepfold::Proxmox::Devices::detach($collie, $vdi);
    Sheepfold::Proxmox::Locks::clear_if_unused($collie, $vdi);
    $collie->ask('vdi rollback -f', _snapshot_vdi($scfg, $volname, $snapshot));
    return;
}

# Without a tag, collie would act on the disk itself.
sub _snapshot_vdi {
    my ($scfg, $volname, $snapshot) = @_;
    die "no snapshot of '$volname' is named\n" if !length $snapshot;
    return _vdi($scfg, $volname, $snapshot);
}

sub create_base {
    my ($class, $storeid, $scfg, $volname) = @_;
    my ($collie, $vdi, $volume) = (_collie($scfg), _vdi($scfg, $volname), _parse($volname));
    die "'$volname' is a template's disk already\n" if $volume->{is_base};
    Sheepfold::Proxmox::Devices::detach($collie, $vdi);
    Sheepfold::Proxmox::Locks::clear_if_unused($collie, $vdi);
    # The rename comes last, so that a failure leaves the disk under the name that its guest knows.
    $collie->ask_unless([$Sheepfold::Proxmox::Collie::MISSING], 'vdi delete', "$vdi\@$TEMPLATE_TAG");
    $collie->ask('vdi snapshot', "$vdi\@$TEMPLATE_TAG");
    return _rename($scfg, $volname, $volume->{name} =~ s/\Avm-/base-/r);
}

sub clone_image {
    my ($class, $scfg, $storeid, $volname, $vmid, $snapshot) = @_;
    my $template = _parse($volname);
    die "only a template's disk can have linked clones\n" if !$template->{is_base} || $snapshot;
    my $name = $class->find_free_diskname($storeid, $scfg, $vmid);
    _collie($scfg)->ask('vdi clone', _vdi($scfg, $volname, $TEMPLATE_TAG), _vdi($scfg, $name));
    return "$template->{name}/$name";
}

1;

package Sheepfold::Proxmox::Names;

# Between the volumes of Proxmox and the VDIs of the cluster.

use strict;
use warnings;

# The snapshot of a template's disk on which its linked clones rest.
our $TEMPLATE_TAG = '__base__';

my $DISK = qr/(vm|base)-([0-9]+)-[A-Za-z0-9_.-]+/;

# A linked clone is TEMPLATE/DISK.
sub parse {
    my ($volname) = @_;
    my ($base, $base_kind, $base_vmid, $name, $kind, $vmid) = $volname =~ m{\A(?:($DISK)/)?($DISK)\z};
    die "unable to parse Sheepfold volume name '$volname'\n" if !$name || ($base && $base_kind ne 'base');
    return { name => $name, vmid => $vmid, base => $base, base_vmid => $base_vmid, is_base => $kind eq 'base' };
}

sub check_new_disk {
    my ($name, $vmid) = @_;
    die "illegal name '$name': it should be 'vm-$vmid-*', of letters, digits and '_.-'\n"
        if $name !~ /\A$DISK\z/ || $name !~ /\Avm-\Q$vmid\E-/;
    return;
}

sub _prefix {
    my ($scfg) = @_;
    return defined $scfg->{'sheepfold-prefix'} ? "$scfg->{'sheepfold-prefix'}." : '';
}

# As collie takes it.
sub vdi {
    my ($scfg, $volname, $snapshot) = @_;
    return _prefix($scfg) . parse($volname)->{name} . (length $snapshot ? "\@$snapshot" : '');
}

# Nothing for a VDI that is not this storage's.
sub disk {
    my ($scfg, $vdi) = @_;
    my $prefix = _prefix($scfg);
    my ($name) = $vdi =~ /\A\Q$prefix\E($DISK)\z/;
    return $name;
}

# $parents has the parent of each NAME and NAME@TAG, as in 'vdi tree'.
sub volname {
    my ($scfg, $vdi, $parents) = @_;
    my $name = disk($scfg, $vdi) // return;
    my $origin = $parents->{$vdi};
    $origin = $parents->{$origin} while $origin =~ /\A\Q$vdi\E@/;
    my $base = $origin =~ /\A(.+)\@\Q$TEMPLATE_TAG\E\z/ ? disk($scfg, $1) : undef;
    return $base && parse($base)->{is_base} ? "$base/$name" : $name;
}

1;

package Sheepfold::Proxmox::Devices;

# Block devices of this host, for containers and TPM state.

use strict;
use warnings;

use Fcntl qw(SEEK_END);
use Time::HiRes ();

my $GROWTH_SECONDS = 60;

sub _untainted_device {
    my ($mapping) = @_;
    my ($device) = $mapping->{device} =~ m{\A(/.+)\z} or die "collie named no device\n";
    return $device;
}

# By id, since a mapping outlives a rename and names are used again.
sub _mappings_of {
    my ($collie, $vdi) = @_;
    my @mappings = $collie->ask('vdi showmapped')->{mappings}->@* or return;
    my $status = $collie->status_if_exists($vdi) or return;
    return grep { $_->{id} == $status->{id} } @mappings;
}

sub attach {
    my ($collie, $vdi) = @_;
    return _untainted_device($collie->ask('vdi map', $vdi));
}

sub detach {
    my ($collie, $vdi) = @_;
    my @mappings = _mappings_of($collie, $vdi);
    $collie->ask('vdi unmap', $vdi) if @mappings;
    return;
}

sub detach_with_snapshots {
    my ($collie, $vdi) = @_;
    detach($collie, "$vdi\@$_->{tag}")
        for grep { $_->{name} eq $vdi && length $_->{tag} } $collie->ask('vdi showmapped')->{mappings}->@*;
    return detach($collie, $vdi);
}

sub _size_of {
    my ($device) = @_;
    open(my $handle, '<', $device) or die "cannot open $device: $!\n";
    my $size = sysseek($handle, 0, SEEK_END) // die "cannot tell the size of $device: $!\n";
    close($handle);
    return $size;
}

# A device follows its VDI a moment later, and Proxmox runs resize2fs at once.
sub await_size {
    my ($collie, $vdi, $size) = @_;
    my $deadline = time() + $GROWTH_SECONDS;
    for my $device (map { _untainted_device($_) } _mappings_of($collie, $vdi)) {
        while (_size_of($device) < $size) {
            die "'$vdi' has grown, but $device has not\n" if time() > $deadline;
            Time::HiRes::sleep(0.1);
        }
    }
    return;
}

1;

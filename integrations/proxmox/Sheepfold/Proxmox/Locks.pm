package Sheepfold::Proxmox::Locks;

# Keeps a disk's lock on the host where its guest runs.

use strict;
use warnings;

use Time::HiRes ();

use Sheepfold::Proxmox::Collie;

my $DETACH_SECONDS = 2;

# Fences every other host, such as one that died with the guest.
sub take {
    my ($collie, $vdi) = @_;
    $collie->ask('vdi lock -f', $vdi);
    return;
}

# For the target of a migration. To be the first holder would shut out the source.
sub join_holders {
    my ($collie, $vdi) = @_;
    $collie->ask('vdi lock --shared', $vdi) if $collie->ask('vdi status', $vdi)->{locks}->@*;
    return;
}

sub release {
    my ($collie, $vdi) = @_;
    my @harmless = ($Sheepfold::Proxmox::Collie::HELD_BY_ANOTHER, $Sheepfold::Proxmox::Collie::MISSING);
    $collie->ask_unless(\@harmless, 'vdi unlock', $vdi);
    return;
}

# Before a delete or a rollback. Proxmox often leaves a volume active, so only a client shows that it is in use.
sub clear_if_unused {
    my ($collie, $vdi) = @_;
    my $deadline = Time::HiRes::time() + $DETACH_SECONDS;
    my $status;
    while (my ($client) = ($status = $collie->ask('vdi status', $vdi))->{clients}->@*) {
        die "'$vdi' is in use through the sheep at $client->{node}\n" if Time::HiRes::time() > $deadline;
        Time::HiRes::sleep(0.2);
    }
    die "'$vdi' is protected; see 'collie vdi unprotect'\n" if $status->{protected};
    $collie->ask('vdi unlock -f', $vdi) if $status->{locks}->@*;
    return;
}

1;

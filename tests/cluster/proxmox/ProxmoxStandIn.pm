package ProxmoxStandIn;

# The little of Proxmox VE that the plugin calls.

use strict;
use warnings;

use IO::Socket::UNIX;
use JSON::PP ();

# Its name, the guests of its cluster, and the monitor socket of each VM that runs on it.
our %host;

{
    package PVE::Storage::Plugin; ## no critic (ProhibitMultiplePackages)
    our @SHARED_STORAGE;
}

for my $module (qw(Cluster INotify QemuServer/Helpers QemuServer/Monitor Storage/Plugin)) {
    $INC{"PVE/$module.pm"} = __FILE__; ## no critic (RequireLocalizedPunctuationVars)
}

sub PVE::Storage::APIVER { return $host{api} }
sub PVE::INotify::nodename { return $host{name} }
sub PVE::Cluster::get_vmlist { return { ids => $host{guests} } }

sub PVE::QemuServer::Helpers::vm_running_locally {
    my ($vmid) = @_;
    return exists $host{monitors}{$vmid};
}

sub PVE::QemuServer::Monitor::mon_cmd {
    my ($vmid, $command, %arguments) = @_;
    delete $arguments{timeout};
    my ($path) = $host{monitors}{$vmid} =~ /(.*)/;
    my $socket = IO::Socket::UNIX->new(Peer => $path) or die "cannot reach VM $vmid: $!\n";
    my $answer;
    for my $request ({ execute => 'qmp_capabilities' }, { execute => $command, arguments => \%arguments }) {
        print {$socket} JSON::PP::encode_json($request);
        do { $answer = JSON::PP::decode_json(scalar <$socket>) } while $answer->{QMP} || $answer->{event};
        die "$command: $answer->{error}{desc}\n" if $answer->{error};
    }
    return $answer->{return};
}

sub PVE::Storage::Plugin::find_free_diskname {
    my ($class, $storeid, $scfg, $vmid) = @_;
    my %taken = map { $_->{volid} =~ /-disk-(\d+)\z/ ? ($1 => 1) : () } $class->list_images($storeid, $scfg, $vmid)->@*;
    my $number = 0;
    $number++ while $taken{$number};
    return "vm-$vmid-disk-$number";
}

1;

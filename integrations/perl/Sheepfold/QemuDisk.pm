package Sheepfold::QemuDisk;

# A VDI in a running QEMU: a raw node over an nbd node, on a Unix socket, with the export @ID.
#
# NBD tells a size only at the handshake, so block_resize fails until the raw node is moved to a new
# connection. QEMU drains the old one first, so no write is lost or overtaken.

use strict;
use warnings;

use JSON::PP ();
use List::Util qw(first);

my $RECONNECT_SECONDS = 600;

sub nbd_options {
    my ($socket, $id) = @_;
    return {
        driver => 'nbd',
        server => { type => 'unix', path => $socket },
        export => "\@$id",
        'reconnect-delay' => $RECONNECT_SECONDS,
    };
}

sub _all_nodes {
    my ($monitor) = @_;
    return $monitor->('query-named-block-nodes', flat => JSON::PP::true)->@*;
}

# The writable ones. $monitor->(COMMAND, ARGUMENTS...) returns the answer of QMP, or dies.
sub find_all {
    my ($class, $monitor) = @_;
    my @nodes = _all_nodes($monitor);
    my @disks;
    for my $raw (grep { $_->{drv} eq 'raw' && !$_->{ro} } @nodes) {
        my ($id, $socket) = $raw->{file} =~ m{\Anbd\+unix:///@(\d+)\?socket=(.+)\z}s or next;
        my @same = grep { $_->{file} eq $raw->{file} } @nodes;
        push @disks, bless {
            monitor => $monitor,
            id => $id,
            socket => $socket,
            raw => $raw,
            raw_count => scalar(grep { $_->{drv} eq 'raw' && !$_->{ro} } @same),
            connections => [grep { $_->{drv} eq 'nbd' } @same],
        }, $class;
    }
    my @sorted = sort { $a->id <=> $b->id } @disks;
    return @sorted;
}

sub id {
    my ($self) = @_;
    return $self->{id};
}

sub node_name {
    my ($self) = @_;
    return $self->{raw}{'node-name'};
}

sub check_can_reconnect {
    my ($self) = @_;
    die "the guest has \@$self->{id} attached more than once\n" if $self->{raw_count} > 1;
    # QEMU makes up such names, and takes none of them back.
    die "the guest has \@$self->{id} attached without node names, as by -drive; it can only grow while stopped\n"
        if grep { $_->{'node-name'} =~ /\A#/ } $self->{raw}, $self->{connections}->@*;
    # Until then, a change of nodes races with the iothread for a lock, and QEMU may abort.
    die "a guest with iothreads needs QEMU 9 to grow a disk while it runs\n"
        if $self->{monitor}->('query-version')->{qemu}{major} < 9 && $self->{monitor}->('query-iothreads')->@*;
    return;
}

# Reconnects if the VDI has grown. Returns the size before and after.
sub refresh_size {
    my ($self) = @_;
    $self->check_can_reconnect();
    my $current = $self->_connection_in_use();
    my ($name, $before) = ($current->{'node-name'}, $current->{image}{'virtual-size'});

    my $spare = "sheepfold-$self->{id}-$$";
    $self->_connect($spare);
    my $after = $self->_node($spare)->{image}{'virtual-size'};
    if ($after > $before) {
        $self->_move_to($spare);
        # A node that was defined within its parent has gone by itself.
        $self->_delete($name) if $self->_node($name);
        # Back under the old name, by which the guest's manager knows the node.
        $self->_connect($name);
        $self->_move_to($name);
    }
    $self->_delete($spare);
    return ($before, $after);
}

# An interrupted run leaves a second connection. QEMU deletes only the one that is not in use.
sub _connection_in_use {
    my ($self) = @_;
    my @found = $self->{connections}->@*;
    @found = grep { !eval { $self->_delete($_->{'node-name'}); 1 } } @found if @found > 1;
    die "cannot tell which connection serves \@$self->{id}\n" if @found != 1;
    return $found[0];
}

sub _node {
    my ($self, $name) = @_;
    return first { $_->{'node-name'} eq $name } _all_nodes($self->{monitor});
}

sub _connect {
    my ($self, $name) = @_;
    # The raw node still decides whether the guest may discard.
    $self->{monitor}->('blockdev-add', nbd_options($self->{socket}, $self->{id})->%*,
        'node-name' => $name, discard => 'unmap', cache => $self->_cache());
    return;
}

sub _delete {
    my ($self, $name) = @_;
    $self->{monitor}->('blockdev-del', 'node-name' => $name);
    return;
}

sub _move_to {
    my ($self, $name) = @_;
    # Options that are left out here go back to their defaults, other than discard.
    my $options = {
        driver => 'raw',
        'node-name' => $self->node_name,
        file => $name,
        cache => $self->_cache(),
        'detect-zeroes' => $self->{raw}{detect_zeroes},
    };
    $self->{monitor}->('blockdev-reopen', options => [$options]);
    return;
}

sub _cache {
    my ($self) = @_;
    return { $self->{raw}{cache}->%{qw(direct no-flush)} };
}

1;

package Sheepfold::Program;

# Runs a program from a list of words, with no shell.

use strict;
use warnings;

use IPC::Open3 qw(open3);

# Not a pipe: a daemon that the program leaves behind could hold that open.
sub _scratch_file {
    open(my $file, '+>', undef) or die "cannot make a temporary file: $!\n";
    return $file;
}

sub _contents {
    my ($file) = @_;
    seek($file, 0, 0) or die "cannot read a temporary file: $!\n";
    local $/ = undef;
    return <$file> // '';
}

# Returns its exit code, stdout and stderr.
sub run {
    my ($program, $first, @rest) = @_;
    my ($stdout, $stderr) = (_scratch_file(), _scratch_file());
    my $stdin;
    my $pid = eval { open3($stdin, '>&' . fileno($stdout), '>&' . fileno($stderr), $program, $first, @rest) }
        or die "cannot run $program: $!\n";
    close($stdin);
    waitpid($pid, 0) == $pid or die "cannot wait for $program: $!\n";
    die "$program was killed by signal " . ($? & 127) . "\n" if $? & 127;
    return ($? >> 8, _contents($stdout), _contents($stderr));
}

1;

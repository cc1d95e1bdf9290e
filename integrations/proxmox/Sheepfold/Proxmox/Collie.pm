package Sheepfold::Proxmox::Collie;

# Asks this host's sheep, as a storage's settings say.

use strict;
use warnings;

use JSON::PP ();

use Sheepfold::Program;

our $HELD_BY_ANOTHER = 3;
our $MISSING = 5;

sub new {
    my ($class, $scfg, $timeout) = @_;
    my %values = (port => $scfg->{'sheepfold-port'}, 'key-file' => $scfg->{'sheepfold-key-file'}, timeout => $timeout);
    my @options = map { "--$_=$values{$_}" } grep { $values{$_} } sort keys %values;
    return bless { options => \@options }, $class;
}

# $command has our own words, such as 'vdi lock -f'. Operands never pass for options.
sub ask {
    my ($self, $command, @operands) = @_;
    return $self->ask_unless([], $command, @operands);
}

# Returns nothing if collie exits with one of these codes.
sub ask_unless {
    my ($self, $expected_codes, $command, @operands) = @_;
    my @words = ('--json', $self->{options}->@*, split(q{ }, $command), @operands ? ('--', @operands) : ());
    # Proxmox runs with taint checks, which guard against a shell. There is none here.
    my ($code, $stdout, $stderr) = Sheepfold::Program::run('collie', map { /\A(.*)\z/s } @words);
    return if grep { $_ == $code } @$expected_codes;
    die $stderr =~ s/\s*\z/\n/r if $code != 0;
    my $answer = JSON::PP->new->decode($stdout);
    warn "collie: $_\n" for $answer->{warnings}->@*;
    return $answer;
}

sub status_if_exists {
    my ($self, $vdi) = @_;
    return $self->ask_unless([$MISSING], 'vdi status', $vdi);
}

1;

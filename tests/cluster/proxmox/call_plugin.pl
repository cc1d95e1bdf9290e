#!/usr/bin/perl
# Calls one method of the plugin, as the JSON on stdin says, and prints the list that it returns.

use strict;
use warnings;

use JSON::PP ();

use ProxmoxStandIn;
use PVE::Storage::Custom::SheepfoldPlugin;

my $call = JSON::PP::decode_json(scalar readline(STDIN));
%ProxmoxStandIn::host = $call->{host}->%*;
local ($ENV{PATH}) = $ENV{PATH} =~ /(.*)/;
delete @ENV{qw(IFS CDPATH ENV BASH_ENV)};

my $method = $call->{method};
print JSON::PP::encode_json([PVE::Storage::Custom::SheepfoldPlugin->$method($call->{arguments}->@*)]);

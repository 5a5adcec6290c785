#!/usr/bin/env perl
# Stands in for initdb and pg_ctl, and tells walproof before and after the real program runs.

use strict;
use warnings;
use Cwd;
use File::Basename;
use IO::Socket::UNIX;

sub tell_walproof
{
	my ($when) = @_;
	my $line = IO::Socket::UNIX->new(Peer => $ENV{WALPROOF_TAP})
	  or die "walproof does not answer: $!\n";

	print $line join("\0", $when, basename($0), getcwd(), $ENV{PGDATA} // '', @ARGV);
	$line->shutdown(1);
	local $/;
	return split /\0/, <$line>, -1;
}

my ($program, %variables) = tell_walproof($ENV{WALPROOF_TEST_IS_OVER} ? 'teardown' : 'before');
@ENV{ keys %variables } = values %variables;
my $status = system { $program } $program, @ARGV;
tell_walproof($status ? 'failed' : 'succeeded');
exit($status & 127 ? 1 : $status >> 8);

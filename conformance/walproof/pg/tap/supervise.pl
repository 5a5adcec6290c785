# Runs a test, and then ends the servers that it has left in the given folder. pg_ctl detaches
# them, so nothing else would. SIGQUIT, which also comes if walproof dies, ends the test early.

use strict;
use warnings;
use File::Find;

my ($folder, $source, @command) = @ARGV;

my $test = fork // die "cannot fork: $!\n";
if (!$test)
{
	setpgrp;
	# A copy of that cluster would lack walproof's role.
	delete $ENV{INITDB_TEMPLATE};
	chdir $source or die "cannot enter $source: $!\n";
	exec @command or die "cannot run $command[0]: $!\n";
}
$SIG{QUIT} = sub { kill KILL => -$test };
waitpid $test, 0;
my $status = $?;
kill KILL => -$test;

my @servers;
find(
	sub {
		return unless $_ eq 'postmaster.pid' && open my $lock, '<', $_;
		my $pid = abs(<$lock> // 0);
		# The number in a stale lock file may be another process's by now.
		push @servers, $pid if (readlink("/proc/$pid/cwd") // '') eq $File::Find::dir;
	},
	$folder);
kill CONT => @servers;
kill QUIT => @servers;
select undef, undef, undef, 0.01 while grep { readlink "/proc/$_/cwd" } @servers;
exit($status ? 1 : 0);

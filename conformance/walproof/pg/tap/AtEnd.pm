# Lets intercept.pl tell the teardown after a test from the test's own immediate shutdowns.

package AtEnd;

use strict;
use warnings;

# The last END block to be compiled runs first.
INIT { eval 'END { $ENV{WALPROOF_TEST_IS_OVER} = 1 }' }

1;

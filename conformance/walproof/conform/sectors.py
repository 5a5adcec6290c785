"""Which unsynced sectors survive, as a mask with a bit for each in the order written."""

from random import Random

from hypothesis import strategies as st

# Hypothesis mixes constants from the imported source into wide ranges, so a wide range would
# make a seed's runs depend on what else is imported.
_scattered = st.integers(0, 99).map(lambda seed: Random(seed).getrandbits(64))

masks = st.sampled_from([0, 1, 2**64 - 1]) | _scattered

"""The `conform` job: holds the C engine against the specs, in both directions."""

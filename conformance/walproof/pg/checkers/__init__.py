"""Each checker reads a run or a recovered server, and returns findings."""

"""From findings to an outcome: what is known, what is saved, and what was exercised."""

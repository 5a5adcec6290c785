"""Acts a model's counterexample out on a real server, so that the spec aims the search."""

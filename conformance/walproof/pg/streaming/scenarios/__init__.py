"""Each module here is one scenario, in the verbs of pair.py. scenario.py lists its other fields."""

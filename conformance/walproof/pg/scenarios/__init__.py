"""Each module here is one scenario, in the verbs of workload.py. scenario.py lists its fields."""

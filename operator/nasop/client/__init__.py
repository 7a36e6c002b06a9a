"""Running an experiment here or on a cluster, finding its store, and setting its stop flag."""

DEFAULT_STORE = "runs"  # of a run on this machine

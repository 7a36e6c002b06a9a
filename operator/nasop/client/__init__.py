"""Running an experiment here or on a cluster, finding its store, and setting its stop flag."""

"""The instructions of a cube core: into L1, into L0, `mmad`, and out through the fixpipe."""

"""The cube unit and its feeders: loads into L1 and L0, `mmad`, and the fixpipe out of L0C."""

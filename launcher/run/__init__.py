"""The run command: a user's own script or program."""

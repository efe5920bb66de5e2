"""Operator projects on the command line: where one is, which case to run, and how that is typed."""

"""The measurements of scripts/bench.py. Each is a ratio to a baseline from the same run."""

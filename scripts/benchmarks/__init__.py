"""The measurements of scripts/bench.py. Most are ratios to a baseline from the same run."""

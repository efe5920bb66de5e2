"""Running a launch: the device, its GM, a worker process for each core, and what connects them.

The host sends a launch to the workers, gathers their traces and has them checked. This package
knows no instruction and no kernel language.
"""

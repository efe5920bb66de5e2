"""The limits on a SIMT function's threads."""

from mcore.findings import Fault, Finding

WARP = 32
MAX_THREADS, DEFAULT_BOUND = 2048, 1024
"""The most threads in a block, and the most if its function has no `__launch_bounds__`."""


def check_threads(threads: int) -> None:
    if not 0 < threads <= MAX_THREADS:
        raise Fault("parameter", f"a SIMT block has 1 to {MAX_THREADS} threads, not {threads}")


def past_bounds(threads: int, bound: int) -> Finding:
    return Finding(
        "parameter",
        f"a SIMT function that is built for {bound} threads is started with {threads}",
        help=f"declare it with __launch_bounds__({threads}); without that it takes {DEFAULT_BOUND}",
    )

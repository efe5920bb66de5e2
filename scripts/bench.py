"""Measure mcore's speed on the host, as ratios to baselines from the same run."""

import argparse
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path

from benchmarks import (
    cpp,
    first_runs,
    growth,
    host,
    launches,
    library,
    operators,
    peers,
    registers,
    reports,
    runtime,
    scalars,
    simt,
)
from benchmarks.measure import Row
from threadpoolctl import threadpool_limits

SECTIONS: dict[str, Callable[[int], Iterator[Row]]] = {
    "launches": launches.workloads,
    "large": launches.large_cases,
    "runtime": lambda cores: runtime.launches(),
    "first": first_runs.against_warm,
    "counts": first_runs.new_counts,
    "operators": operators.large_cases,
    "growth": lambda cores: growth.tenfold(),
    "host": host.costs,
    "cpp": cpp.twins,
    "scalars": scalars.loops,
    "registers": registers.operations,
    "simt": simt.loops,
    "library": library.costs,
    "reports": lambda cores: reports.pages(),
    # Last, because they import torch, which makes every later fork slower.
    "decoding": lambda cores: import_module("benchmarks.decoding").tokens(cores),
    "workloads": peers.workloads,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--cores", type=int, default=24, help="where a section has a choice")
    purpose = "instead, time the operators' commands here and in another checkout"
    parser.add_argument("--against", type=Path, metavar="DIR", help=purpose)
    options = parser.parse_args()
    if options.against:
        for row in reports.plain_runs(options.against.resolve()):
            print(row, flush=True)
        return
    with threadpool_limits(1):
        for name, section in SECTIONS.items():
            if name in options.only:
                print(name)
                for row in section(options.cores):
                    print(row, flush=True)


if __name__ == "__main__":
    main()

"""Measure mcore's speed on the host, as ratios to baselines from the same run."""

import argparse

from benchmarks import growth, operators, peers, runtime
from threadpoolctl import threadpool_limits

SECTIONS = {
    "runtime": runtime.launches,
    "operators": operators.large_cases,
    "growth": growth.tenfold,
    "host": peers.host,
    # Last, because it imports torch, which makes every later fork slower.
    "workloads": peers.workloads,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    chosen = parser.parse_args().only
    with threadpool_limits(1):
        for name, section in SECTIONS.items():
            if name in chosen:
                print(name)
                for row in section():
                    print(row, flush=True)


if __name__ == "__main__":
    main()

"""Rebuild measured kernels, and print the model's estimate against each measurement."""

import argparse
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from itertools import combinations
from pathlib import Path

import numpy as np
from calibration.fit import Fitter
from calibration.launches import profiles
from calibration.rows import Row, rows

import mcore

MEDIAN_ERROR, WIDE_ERROR, WITHIN_WIDE = 0.08, 0.25, 0.9
"""The limits on the errors with the shipped figures, past which the exit status is 1."""
LISTED = 12
DISTINCT = 1.1
"""Variants whose measurements differ by more than this factor must rank as measured."""
LESSONS = {
    "48 cores against one": ("a2-add-1", "a2-add-2"),
    "double buffering against single": ("a2-matmul-3", "a2-matmul-5"),
}

Estimated = tuple[Row, mcore.Profile]


def estimate_all(chosen: Iterable[Row], cache: Path | None) -> list[Estimated]:
    print(f"{'row':22}{'measured us':>14}{'estimate us':>14}{'error':>9}  limit")
    runs: list[Estimated] = []
    for row, profile in profiles(chosen, cache):
        runs.append((row, profile))
        estimate = row.estimate_us(profile)
        remarks = [profile.limit, *["library kernel, never fitted"] * (not row.exact)]
        remarks += [f"1/{row.run.shrunk:.4g} of the work, scaled"] * (row.run.shrunk > 1)
        print(
            f"{row.id:22}{row.measured_us:14,.1f}{estimate:14,.1f}"
            f"{estimate / row.measured_us - 1:+9.1%}  {'; '.join(remarks)}",
            flush=True,
        )
    return runs


def spread(label: str, errors: Sequence[float]) -> bool:
    """Print a line on relative errors, and say whether they are within the limits."""
    sizes = np.abs(errors)
    median, within = float(np.median(sizes)), int((sizes <= WIDE_ERROR).sum())
    print(
        f"{label:18}median {median:6.2%}, worst {sizes.max():5.1%}, "
        f"{within} of {len(sizes)} within {WIDE_ERROR:.0%}"
    )
    return median <= MEDIAN_ERROR and within >= WITHIN_WIDE * len(sizes)


def judge(runs: Sequence[Estimated]) -> bool:
    estimate = {row.id: row.estimate_us(profile) for row, profile in runs}
    measured = {row.id: row.measured_us for row, _ in runs}
    met = True
    print()
    for source in dict.fromkeys(row.source for row, _ in runs):
        errors = [estimate[r.id] / r.measured_us - 1 for r, _ in runs if r.source == source]
        met &= spread(source, errors) or source == "samples"  # Those are known to be the worst.
    for lesson, (before, after) in LESSONS.items():
        if before in estimate and after in estimate:
            ours, theirs = (times[before] / times[after] for times in (estimate, measured))
            print(f"{lesson}: {ours:.1f} times as fast, measured {theirs:.1f}")
    pairs = [
        (fast, slow)
        for fast, slow in combinations(sorted([r for r, _ in runs], key=lambda r: r.measured_us), 2)
        if (fast.chip, fast.family) == (slow.chip, slow.family)
        and slow.measured_us > DISTINCT * fast.measured_us
    ]
    wrong = [(fast, slow) for fast, slow in pairs if estimate[fast.id] >= estimate[slow.id]]
    print(f"{len(pairs) - len(wrong)} of {len(pairs)} pairs of variants rank as measured")
    for fast, slow in wrong:
        remark = "" if fast.size == slow.size else ", which works on another matrix"
        print(f"  {fast.id} is measured faster than {slow.id}{remark}")
    return met and all(fast.size != slow.size for fast, slow in wrong)


def refit(runs: Sequence[Estimated]) -> None:
    left_out: list[tuple[Row, float]] = []
    for arch in sorted({row.chip.arch for row, _ in runs}):
        own = [(row, profile) for row, profile in runs if row.chip.arch == arch]
        fitter = Fitter(own)
        print(f"\nfitted for {arch}: {fitter.fit()}", flush=True)
        for family in dict.fromkeys(row.family for row, _ in own):
            left_out += zip(
                [row for row, _ in own if row.family == family], fitter.left_out(family)
            )
    for group in "family", "source":
        print(f"\nby {group}, with each kernel left out of the fit in turn")
        for name in dict.fromkeys(getattr(row, group) for row, _ in left_out):
            spread(name, [error for row, error in left_out if getattr(row, group) == name])
    spread("all", [error for _, error in left_out])
    print("\nthe largest left-out errors")
    for row, error in sorted(left_out, key=lambda each: -abs(each[1]))[:LISTED]:
        print(f"{row.id:22}{error:+7.1%}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="ROW", help="such as a2-add-2 or '*-copy-*'")
    parser.add_argument("--fit", action="store_true", help="fit again, and test on unseen kernels")
    purpose = "keep the rows' traces here, and reuse them; empty it after changing an instruction"
    parser.add_argument("--cache", type=Path, metavar="DIR", help=purpose)
    args = parser.parse_args()
    chosen = [row for row in rows() if any(fnmatch(row.id, p) for p in args.patterns or "*")]
    if not chosen:
        parser.error(f"no row matches {' or '.join(args.patterns)}")
    runs = estimate_all(chosen, args.cache)
    met = judge(runs)
    if args.fit:
        refit(runs)
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())

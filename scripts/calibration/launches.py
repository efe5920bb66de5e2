"""Launching the rows' kernels, or reading their traces from a cache."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import mcore
from calibration.rows import Row
from mcore.timing.estimate import Estimate


def profiles(rows: Iterable[Row], folder: Path | None) -> Iterator[tuple[Row, mcore.Profile]]:
    """Each row with its profile. Rows that differ only in their scale share one."""
    done: list[tuple[Row, mcore.Profile]] = []
    with ExitStack() as stack:

        @cache
        def device(chip: mcore.Chip, timing: mcore.Timing) -> mcore.Device:
            """Some of the published kernels race on purpose, so checks are off."""
            return stack.enter_context(mcore.Device(chip, "off", profile=timing, arithmetic=False))

        for row in rows:
            timing = replace(mcore.Timing.of(row.chip), warm_l2=row.warm_l2)
            file = folder / f"{row.id}.pickle" if folder else None
            profile = next((profile for other, profile in done if row.launches_like(other)), None)
            if not profile and file and file.exists():
                profile = _load(file, timing)
            elif not profile:
                profile = row.run.profile(device(row.chip, timing))
                if file:
                    _save(file, profile)
            done.append((row, profile))
            yield row, profile


def _save(file: Path, profile: mcore.Profile) -> None:
    estimate = profile._estimate
    launch = estimate.accesses, estimate.address, estimate.workers, estimate.chip
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(pickle.dumps(launch))


def _load(file: Path, timing: mcore.Timing) -> mcore.Profile:
    accesses, address, workers, chip = pickle.loads(file.read_bytes())
    accesses.summaries = {id(each): each for each in accesses.summaries.values()}
    return mcore.Profile(Estimate(accesses, address, workers, chip, timing), ())

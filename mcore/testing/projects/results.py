"""Comparing a run's outputs with their reference, and saying what that leaves unproven."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcore.findings import Finding
from mcore.region import Array
from mcore.runtime.report import Report
from mcore.testing.compare import Mismatch
from mcore.testing.draw import require_memory
from mcore.testing.problem import Trial, joined, with_store
from mcore.testing.projects.coded_types import decoded
from mcore.testing.projects.tolerances import Inconclusive, Tolerance, beyond_rounding, judge
from mcore.testing.stores import Stores, first_marked, never_written


class Wanted(NamedTuple):
    expected: Array | None
    tolerance: Tolerance
    is_filled: bool
    """Whether the output has values before the launch, so that the kernel need not write it all."""
    flat: bool
    """Whether only the number of elements must agree, and not the shape."""
    dtype: str = ""
    """The tensor's type, for arrays that hold the codes of a small float."""


def compare(trial: Trial, wanted: Mapping[str, Wanted]) -> None:
    """Fill in the trial's `error`, `compared`, `remarks` and `warnings`."""
    require_memory(2 * sum(each.nbytes for each in trial.outputs.values()), "the comparison")
    has_reference = any(each.expected is not None for each in wanted.values())
    wrong = []
    for name, actual in trial.outputs.items():
        stores = trial.stores[name] = Stores(actual, trial.reports)
        unwritten = None if wanted[name].is_filled else stores.unwritten
        if wanted[name].expected is None:
            if has_reference and not wanted[name].is_filled:
                trial.remarks.append(f"the reference gives nothing for {name.partition('[')[0]}")
            if unwritten is not None:
                trial.warnings.append(_unwritten(name, unwritten, stores))
            continue
        try:
            if wanted[name].is_filled and stores.unwritten is not None:
                _check_left_alone(name, actual, wanted[name], stores.unwritten)
            if compare_one(name, actual, wanted[name], unwritten):
                trial.remarks.append(
                    f"a few elements of {name.partition('[')[0]} miss narrowly, which is allowed"
                )
            trial.compared += [name] * bool(actual.size)
        except Mismatch as mismatch:
            if _has_only_ones(wanted[name], unwritten):
                trial.remarks.append(
                    f"the reference has 1 wherever {name.partition('[')[0]} is never written, "
                    "so it may count on outputs that start as ones"
                )
            wrong.append(with_store(mismatch, stores) if actual.dtype.kind != "c" else mismatch)
        except Inconclusive as reason:
            trial.remarks.append(str(reason))
    if wrong:
        trial.error = joined(wrong)


def _has_only_ones(wanted: Wanted, unwritten: Array | None) -> bool:
    """Some goldens put 1 where a kernel is meant to write nothing."""
    expected = wanted.expected
    if unwritten is None or expected is None or expected.size != unwritten.size:
        return False
    return bool((expected.reshape(unwritten.shape)[unwritten] == 1).all())


def _check_left_alone(name: str, actual: Array, wanted: Wanted, unwritten: Array) -> None:
    """An update in place, such as an optimiser's step, may be smaller than the tolerance."""
    expected = wanted.expected
    if expected is not None and expected.size == actual.size:
        skipped = unwritten & beyond_rounding(actual, expected.reshape(actual.shape))
        if skipped.any():
            first = first_marked(skipped)
            raise Mismatch(
                f"{never_written(name, skipped)}\n  that one stays {actual[first]!s}, "
                f"and the reference has {expected.reshape(actual.shape)[first]!s}",
                first,
            )


def compare_one(name: str, actual: Array, wanted: Wanted, unwritten: Array | None = None) -> int:
    """Raise `Mismatch` or `Inconclusive`, or else return how many elements missed narrowly."""
    expected = wanted.expected
    assert expected is not None
    actual, expected = decoded(actual, wanted.dtype), decoded(expected, wanted.dtype)
    if expected.size == actual.size and (
        wanted.flat or expected.squeeze().shape == actual.squeeze().shape
    ):
        expected = expected.reshape(actual.shape)
    written = None if unwritten is None else ~unwritten
    if "c" in (actual.dtype.kind, expected.dtype.kind):
        actual, expected = _parts(actual), _parts(expected)
        written = None if written is None else np.stack([written, written], -1)
    actual, expected = (
        x.astype(np.int8) if x.dtype.name == "int4" else x for x in (actual, expected)
    )
    try:
        missed = judge(name, actual, expected, wanted.tolerance, written)
    except Inconclusive:
        if unwritten is None:
            raise
    if unwritten is not None:
        raise Mismatch(
            f"{never_written(name, unwritten)}\n  the memory happened to hold values that pass",
            first_marked(unwritten),
        )
    return missed


def _parts(array: Array) -> Array:
    """The real and imaginary parts, along a new last axis."""
    if array.dtype.name == "complex32":  # numpy does not know its parts.
        return array[..., None].view(np.float16)
    return np.stack([array.real, array.imag], -1)


def _unwritten(name: str, unwritten: Array, stores: Stores) -> Finding:
    before = None if unwritten.all() else stores.last(first_marked(~unwritten))
    return Finding(
        "uninitialised",
        f"{'not every' if before else 'no'} element of {name.partition('[')[0]} is written",
        (before,) if before else (),
        never_written(name, unwritten),
        "the caller gets whatever the memory held; write it, or give the output an InitValue",
    )


def changed_inputs(
    before: Mapping[str, Array],
    after: Mapping[str, Array],
    outputs: Sequence[Array],
    reports: Sequence[Report],
) -> Iterator[Finding]:
    """A warning for each input that the kernel has changed, although it is not also an output."""
    for name, old in before.items():
        new = after[name]
        if not any(np.may_share_memory(new, each) for each in outputs):
            changed = (old[..., None].view(np.uint8) != new[..., None].view(np.uint8)).any(axis=-1)
            if changed.any() and (site := Stores(new, reports).last(first_marked(changed))):
                yield Finding(
                    "state",
                    f"the kernel changes its input {name.partition('[')[0]}",
                    (site,),
                    help="if it works in place, give an output the input's name",
                )

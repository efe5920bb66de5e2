"""The one comparison of a result with its reference."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mcore.findings import Site
from mcore.numerics.host_arrays import as_array
from mcore.region import Array

if TYPE_CHECKING:
    from mcore.testing.stores import Place
    from mcore.testing.trail import Trail

TOLERANCES = {
    "bfloat16": (1.6e-2, 1e-3),
    "float16": (1e-3, 1e-3),
    "float32": (1e-5, 1e-5),
    "float64": (1e-7, 1e-7),
}
"""The default (rtol, atol) of each float type. Other types must be equal."""

Index = tuple[int, ...]


class Mismatch(AssertionError):
    """A result differs from its reference.

    Where they are known, `first` is the first wrong element and `site` the last store to it.
    `count` is the number of wrong elements. `Trial.explain` adds the `trail` of the first.
    """

    def __init__(
        self, message: str, first: Index | None = None, site: Site | None = None, count: int = 0
    ) -> None:
        super().__init__(message)
        self.first, self.site, self.count = first, site, count
        self.place: Place | None = None
        """Where a launch left `first`."""
        self.trail: Trail | None = None

    def __str__(self) -> str:
        return "\n\n".join(map(str, filter(None, [self.args[0], self.trail])))


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | Array | None = None,
    name: str = "the result",
    written: Array | None = None,
) -> None:
    """Raise `Mismatch` unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    Both are numpy arrays or CPU tensors of one shape. `expected` may have a wider type. The
    tolerances default by `actual`'s type, and `atol` may be an array with a bound for each element.
    A NaN matches a NaN, and the correctly rounded value always matches. With both tolerances zero,
    arrays of one type must have the same bits. `written` marks the elements that a kernel stored,
    so that the message can count the wrong ones that it did not.
    """
    __tracebackhide__ = True
    actual, expected = as_array(actual), as_array(expected)
    if actual.shape != expected.shape:
        raise Mismatch(f"{name} has shape {actual.shape}, but the reference has {expected.shape}")
    default = TOLERANCES.get(actual.dtype.name, (0.0, 0.0))
    rtol, atol = default[0] if rtol is None else rtol, default[1] if atol is None else atol
    wrong = _wrong(actual, expected, rtol, atol)
    if wrong.any():
        raise _mismatch(actual, expected, wrong, written, name, _describe(rtol, atol))


def _wrong(actual: Array, expected: Array, rtol: float, atol: float | Array) -> Array:
    if not rtol and not np.any(atol):
        if actual.dtype == expected.dtype and actual.itemsize <= 8:
            bits = f"u{actual.itemsize}"
            return np.asarray(actual.view(bits) != expected.view(bits))
        if actual.dtype.kind in "biu" and expected.dtype.kind in "biu":
            return np.asarray(actual != expected)
    wrong = np.empty(actual.shape, bool)
    rounds = actual.dtype.name in TOLERANCES
    with (
        np.errstate(all="ignore"),
        np.nditer(
            [actual, expected, atol, wrong],
            ["buffered", "external_loop", "zerosize_ok"],
            [["readonly"], ["readonly"], ["readonly"], ["writeonly"]],
            [np.float64, np.float64, np.float64, bool],
        ) as pieces,
    ):
        for got, wanted, slack, differs in pieces:
            close = (np.abs(got - wanted) <= slack + rtol * np.abs(wanted)) & np.isfinite(wanted)
            if not close.all():
                close |= got == (wanted.astype(actual.dtype) if rounds else wanted)
                close |= np.isnan(got) & np.isnan(wanted)
            differs[...] = ~close
    return wrong


def _describe(rtol: float, atol: float | Array) -> str:
    if not rtol and not np.any(atol):
        return "exact comparison"
    return f"rtol {rtol:.3g}, atol {'up to ' if np.ndim(atol) else ''}{np.max(atol):.3g}"


def _mismatch(
    actual: Array, expected: Array, wrong: Array, written: Array | None, name: str, tolerance: str
) -> Mismatch:
    places = np.flatnonzero(wrong)

    def index(place: Any) -> Index:
        return tuple(int(i) for i in np.unravel_index(place, actual.shape))

    def element(place: Any) -> str:
        at = index(place)
        got, wanted = str(actual[at]), str(expected[at])
        if got == wanted:
            got, wanted = (f"{got} (0x{x[at].tobytes()[::-1].hex()})" for x in (actual, expected))
        return f"{list(at)}: {got}, expected {wanted}"

    with np.errstate(all="ignore"):
        got, wanted = (each[wrong].astype(np.float64) for each in (actual, expected))
        error = np.nan_to_num(np.abs(got - wanted), nan=-1, posinf=np.inf)
    worst = error.argmax()
    lines = [
        f"{len(places):,} of {actual.size:,} elements of {name} differ ({tolerance})",
        f"first at {element(places[0])}",
    ]
    if error[worst] > 0:
        lines.append(f"worst at {element(places[worst])}, off by {error[worst]:.3g}")
    if nans := np.count_nonzero(np.isnan(got) & ~np.isnan(wanted)):
        lines.append(f"NaN where the reference has a number: {nans:,}")
    if written is not None and len(never := np.flatnonzero(wrong & ~written)):
        lines.append(f"never written: {len(never):,}, from {list(index(never[0]))}")
    return Mismatch("\n  ".join(lines), index(places[0]), count=len(places))

"""What the host and its workers say to each other."""

import copyreg
import io
import pickle
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from operator import attrgetter
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from mcore.check.trials import Verdict
from mcore.core.capture import Placed
from mcore.core.core import Options
from mcore.core.known import Input
from mcore.core.memory import Pointer
from mcore.core.tape.entries import Group
from mcore.core.unwritten import Unwritten
from mcore.findings import Finding, Stack
from mcore.grid import CoreId, Grid
from mcore.runtime.fabric.endless import MAX_STEPS, SPIN_SHARE
from mcore.runtime.fabric.probe import Probe
from mcore.trace import Trace

if TYPE_CHECKING:
    from mcore.core.provenance import Link, Query

inherited: dict[int, Any] = {}
"""In a worker: the host's kernels, classes and functions at the fork, by id."""

_IN_EVERY_WORKER = "mcore", "builtins", "copyreg", "numpy"
_DATA = {Pointer, int, float, bool, str, bytes, type(None)}
"""Arguments of these types lead to no class or function of the user's."""


Capture = dict[int, dict[int, list[Placed]]]
"""By actor and position among its GM accesses: the stores with which a store is compared."""


class Stop(NamedTuple):
    """Where a rerun opens the debugger: at a finding, a time in the trace or an exception."""

    actor: int
    finding: object
    """The `Finding.identity` to stop at."""
    time: int
    report: str


class Request(NamedTuple):
    """Run a kernel. The request is the same for every worker."""

    grid: Grid
    workers: int
    options: Options
    schedule: int | None
    debug_core: CoreId | None
    """The core that stops at breakpoints; if None, the first to reach one."""
    kernel: int = 0
    depends_on: tuple[int, ...] = ()
    """The ids of the kernel and of the classes and functions among its arguments."""
    arguments: bytes = b""
    max_steps: int = MAX_STEPS
    patience: int = MAX_STEPS // SPIN_SHARE
    """See `Fabric.patience`."""
    undo_budget: int = 0
    """The budget of each block's `UndoLog`."""
    muted: bool = False
    """Whether this is a rerun, whose output and breakpoints the user has already seen."""
    capture: Capture | None = None
    probe: Probe | None = None
    stop: Stop | None = None
    coverage: bool = False
    """Whether outcomes say which lines were newly reached."""
    queries: "dict[int, list[Query]] | None" = None
    """By actor, the stores to explain."""
    unwritten: tuple[Unwritten, ...] = ()
    known: tuple[Input, ...] = ()
    contested: tuple[Sequence[int], Sequence[int]] = (), ()
    """See `Core.contested`."""

    def again(self, **changes: Any) -> "Request":
        """The request for a rerun."""
        return self._replace(muted=True, undo_budget=0, **changes)


IN_ORDER = b" in order"
"""After a trace's digest: the same trace, on a core that the compiler makes run in order."""


class Ask(NamedTuple):
    """Apply `function` to the last launch's traces with these digests."""

    function: Callable[[Trace], Any]
    digests: list[bytes]


class AskUndo(NamedTuple):
    """Hand over the undo logs of the last launch's blocks, by actor."""


class RecordTape(NamedTuple):
    """Run blocks without their arithmetic, and keep that for a tape."""

    number: int
    """The number by which the host will ask for the tape."""
    launch: Request
    actors: list[range]
    """The actors that each worker records."""
    groups: list[Group]
    signals: bool
    """Whether the cores signal to one another, and so need the fabric."""
    most_steps: int


class Recorded(NamedTuple):
    """A worker's answer to `RecordTape`."""

    refusal: str = ""
    """Why there can be no tape."""
    digest: bytes = b""
    traces: Mapping[int, tuple[bytes, bytes]] = {}
    """By actor, its trace's digest and its GM addresses."""
    steering: frozenset[int] = frozenset()
    steered_flows: bool = False
    size: int = 0
    """Roughly how many bytes the tape will take."""


class Forget(NamedTuple):
    """Free the tapes of these numbers."""

    numbers: tuple[int, ...]


PLAY = b"tape... "
"""The start of a request to play a tape, which is too frequent to be worth a pickle. Words of
int64 follow: the tape's number, and the start of each group."""


def play(number: int, starts: list[int]) -> bytes:
    return PLAY + array("q", [number, *starts]).tobytes()


class Outcome(NamedTuple):
    """How one actor's run ended."""

    actor: int
    digest: bytes
    addresses: bytes
    stamps: bytes
    findings: list[Finding]
    stopped: tuple[str, Stack] | None = None
    """Why and where the actor was stopped, if it neither finished nor failed."""
    captured: dict[int, list[bytes]] | None = None
    """The digests for `Request.capture`."""
    looks: bytes = b""
    verdicts: dict[Stack, Verdict] | None = None
    made_auto: bool = False
    links: "list[Link | None] | None" = None
    """The answers to `Request.queries`."""
    reached: set[tuple[str, int]] | None = None
    posted: bytes = b""
    """See `Core.posted`."""


class _Decoder(pickle.Unpickler):
    # Going through the import system for each class would take most of a message's time.
    find_class = staticmethod(cache(lambda module, name: attrgetter(name)(import_module(module))))


def decode(message: bytes) -> Any:
    return _Decoder(io.BytesIO(message)).load()


def _inherited(key: int) -> Any:
    return inherited[key]


class _ArgumentPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, code: list[object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._code = code

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if not hasattr(kind, "__depends_on__"):
            if str(getattr(value, "__module__", "builtins")).partition(".")[0] in _IN_EVERY_WORKER:
                return NotImplemented
            if not isinstance(value, type | FunctionType):
                if kind in copyreg.dispatch_table:
                    return NotImplemented
                # An object that pickles as its name would be found in the worker, as it was then.
                if not isinstance(reduced := value.__reduce_ex__(pickle.HIGHEST_PROTOCOL), str):
                    return reduced
        self._code.append(value)
        return _inherited, (id(value),)


def pack_arguments(arguments: dict[str, Any]) -> tuple[bytes, list[object]]:
    """The pickled arguments, and the classes and functions among them.

    Those, and all else that pickles as a name, go by id, since workers inherit them. Data goes by
    value.
    """
    if _DATA.issuperset(map(type, arguments.values())):
        return pickle.dumps(arguments, pickle.HIGHEST_PROTOCOL), []
    file, code = io.BytesIO(), list[object]()
    try:
        _ArgumentPickler(file, code).dump(arguments)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"an argument cannot be copied to the cores: {error}") from None
    return file.getvalue(), code

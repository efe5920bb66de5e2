"""The four registers that raise an exception when a range of UB is touched."""

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.block_local import BlockLocal
from mcore.core.core import Core, running
from mcore.findings import Site
from mcore.numerics.formats import uint8
from mcore.operands.fields import U8, U32, Record, record, within
from mcore.region import Region
from mcore.trace import Kind, Step

__all__ = ["CheckLocalMemoryIAParam", "check_local_memory_ia"]

_UNITS = {Pipe.S: "scalar", Pipe.V: "vector"}


@record
class CheckLocalMemoryIAParam(Record):
    """Register `enable_bit` watches the blocks after `start_addr`, up to `end_addr` itself."""

    enable_bit: U8 = 0
    start_addr: U32 = 0
    end_addr: U32 = 0
    is_scalar_read: bool = False
    is_scalar_write: bool = False
    is_vector_read: bool = False
    is_vector_write: bool = False
    is_mte_read: bool = False
    is_mte_write: bool = False
    is_enable: bool = False


class _Watch:
    def __init__(self, core: Core, params: CheckLocalMemoryIAParam) -> None:
        self._core, self._wanted, self._site = core, dict(vars(params)), Site(core.stack())
        first, blocks = int(params.start_addr) + 1, int(params.end_addr) - int(params.start_addr)
        self._range = Region("UB", first * BLOCK, [max(blocks, 0) * BLOCK], None, uint8.storage)
        self._seen: set[tuple[Step, int]] = set()

    def on_step(self, step: Step) -> None:
        at = self._core.offsets[-1] if step.kind is Kind.SCALAR else 0
        if (step, at) not in self._seen:
            self._seen.add((step, at))
            self._check(step, "read", step.reads, at)
            self._check(step, "write", step.writes, at)

    def _check(self, step: Step, action: str, regions: tuple[Region, ...], at: int) -> None:
        if self._wanted[f"is_{_UNITS.get(step.pipe, 'mte')}_{action}"] and any(
            self._range.overlap(region.replace(offset=region.offset + at)) for region in regions
        ):
            message = f"a {action} touches bytes of UB that check_local_memory_ia watches"
            self._core.report("out-of-bounds", message, sites=(step.site(action), self._site))


_watches = BlockLocal(dict[int, _Watch])


def check_local_memory_ia(check_params: CheckLocalMemoryIAParam) -> None:
    """Start a watch, or with `is_enable` false end it. A hit is an `out-of-bounds` finding."""
    core = running.core
    within("enable_bit", check_params.enable_bit, 0, 3)
    watches, register = _watches.get(), int(check_params.enable_bit)
    if register in watches:
        core.unobserve(watches.pop(register).on_step)
    if check_params.is_enable:
        watches[register] = _Watch(core, check_params)
        core.observe(watches[register].on_step)

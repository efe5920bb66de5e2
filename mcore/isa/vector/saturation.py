"""The mode in which float16 overflows to its largest number, which is not emulated.

Kernels often switch to it as they end, so it is refused only once an instruction computes in it.
"""

from mcore.arch import Pipe
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.findings import Fault
from mcore.trace import Kind, Step

_saturates = BlockLocal(lambda: False)


def _refuse_arithmetic(step: Step) -> None:
    if step.name == "vector function":  # Register-level code saturates by itself.
        return
    if step.copies or not (step.reads or step.atomic):  # A copy or a fill computes nothing.
        return
    if step.kind is Kind.WORK and (step.pipe in (Pipe.V, Pipe.M, Pipe.FIX) or step.atomic):
        raise Fault("unsupported", f"{step.name} runs with saturation, which is not emulated")


def saturates() -> bool:
    return _saturates.get()


def set_saturation(on: bool) -> None:
    _saturates.set(on)
    running.core.unobserve(_refuse_arithmetic)
    if on:
        running.core.observe(_refuse_arithmetic)

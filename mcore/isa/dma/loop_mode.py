"""The 950's loop mode, which repeats every copy between GM and UB in two more loops."""

from enum import IntEnum
from operator import index as as_index

from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.findings import Fault
from mcore.isa.modes import must_undo
from mcore.isa.rules import require
from mcore.operands.fields import U32, U64, Record, record, within

__all__ = ["DataCopyMVType", "LoopModeParams", "reset_loop_mode_para", "set_loop_mode_para"]


class DataCopyMVType(IntEnum):
    UB_TO_OUT = 0
    OUT_TO_UB = 1


_REGISTERS = {DataCopyMVType.UB_TO_OUT: "store_loops", DataCopyMVType.OUT_TO_UB: "load_loops"}


@record
class LoopModeParams(Record):
    """Loop 1 is the inner one. Strides are pitches in bytes, and whole blocks on the side of UB."""

    loop1_size: U32 = 0
    loop2_size: U32 = 0
    loop1_src_stride: U64 = 0
    loop1_dst_stride: U64 = 0
    loop2_src_stride: U64 = 0
    loop2_dst_stride: U64 = 0


def set_loop_mode_para(loop_params: LoopModeParams, type: DataCopyMVType) -> None:
    """Repeat each later `data_copy` and `data_copy_pad` in one direction, until it is reset.

    Sizes and strides in UB are below 2**21, strides in GM below 2**40.
    """
    require(running.core.arch.loop_mode, "loop mode")
    gm_side = "src" if type == DataCopyMVType.OUT_TO_UB else "dst"
    fields = {name: as_index(value) for name, value in vars(loop_params).items()}
    for name, value in fields.items():
        within(name, value, 0, (1 << 40 if gm_side in name else 1 << 21) - 1)
        if "stride" in name and gm_side not in name and value % BLOCK:
            raise Fault("misaligned", f"{name} is {value}, which is not a multiple of {BLOCK}")
    loops = tuple(
        (fields[f"loop2_{name}"], fields[f"loop1_{name}"])
        for name in ("size", "dst_stride", "src_stride")
    )
    core, register = running.core, _REGISTERS[type]
    core.registers = core.registers.set(**{register: loops})
    must_undo(core, register, "loop mode", "reset_loop_mode_para")


def reset_loop_mode_para(type: DataCopyMVType) -> None:
    """Make copies in one direction run once again."""
    require(running.core.arch.loop_mode, "loop mode")
    running.core.registers = running.core.registers.set(**{_REGISTERS[type]: None})

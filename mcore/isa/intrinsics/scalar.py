"""The intrinsics of the scalar unit: synchronisation, the cache, and registers of control."""

from enum import IntEnum
from typing import Any

import numpy as np

from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.dry_run import refuse as refuse_dry_run
from mcore.core.special_registers import ACC_VAL, DEQSCALE, RSVD_CNT, VMS4_SR, SpecialRegister
from mcore.dispatch.operation import Planned
from mcore.findings import Fault
from mcore.grid import AIV
from mcore.isa.dma import atomic_mode
from mcore.isa.intrinsics.table import EVERYWHERE, Gm, Held, unpacked
from mcore.isa.modes import must_undo
from mcore.isa.reg import control
from mcore.isa.scalar import dcache, system
from mcore.isa.sync import flags
from mcore.isa.sync.cross_core import cross_core_set_flag, cross_core_wait_flag
from mcore.isa.vector.addressing import ones
from mcore.numerics.formats import bfloat16, float16, float32, int8, int16, int32, uint8
from mcore.operands.enums import CacheLine, DcciDst, MemDsbT, PipeID
from mcore.operands.fields import I64, U8, U16, U32, U64
from mcore.trace import Kind

row, intrinsic = EVERYWHERE.row, EVERYWHERE.intrinsic

Barrier = IntEnum("Barrier", [f"DSB_{each.name}" for each in MemDsbT], start=0)  # type: ignore[misc]


def _flag(source: PipeID, target: PipeID, event_id: U32, *, kind: Kind) -> Planned:
    return flags.flag_between(kind, flags.pipe_of(source), flags.pipe_of(target), event_id)


row("set_flag", _flag, kind=Kind.SET)
row("wait_flag", _flag, kind=Kind.WAIT)


@intrinsic
def pipe_barrier(pipe: PipeID) -> Planned:
    return flags.pipe_barrier.overloads[0](pipe)


@intrinsic
def dsb(kind: Barrier) -> Planned:
    return flags.data_sync_barrier.overloads[0](MemDsbT(kind))


@intrinsic
def ffts_cross_core_sync(pipe: U8, config: U64) -> None:
    _, mode, _, flag = unpacked(config, 4, 2, 2, 4)
    if pipe not in PipeID._value2member_map_:
        raise Fault("parameter", f"pipe cannot be {pipe}")
    cross_core_set_flag(flag, mode, PipeID(pipe))


@intrinsic
def wait_flag_dev(flag: I64) -> None:
    cross_core_wait_flag(flag)


def _wait_on_pipe(pipe: PipeID, flag: I64) -> None:
    cross_core_wait_flag(flag, 0, PipeID(pipe))


row("wait_flag_dev", _wait_on_pipe)


@intrinsic
def set_intra_block(pipe: PipeID, flag: U64) -> None:
    cross_core_set_flag(flag, 4, PipeID(pipe))


@intrinsic
def wait_intra_block(pipe: PipeID, flag: U64) -> None:
    cross_core_wait_flag(flag, 4, PipeID(pipe))


def _clean_cache(line: Gm, extent: CacheLine, scope: DcciDst = DcciDst.CACHELINE_ALL) -> None:
    dcache.data_cache_clean_and_invalid(CacheLine(extent), line, DcciDst(scope))


def _preload(start: Gm, offset: I64) -> None:
    dcache.data_cache_preload(start, offset)


row("dcci", _clean_cache, [uint8])
row("dc_preload", _preload, [uint8])


@intrinsic
def set_atomic_none() -> Planned:
    return running.core.registers.set(atomic=None)


def _set_atomic_mode(*, mode: str) -> None:
    core = running.core
    core.registers = core.registers.set(
        atomic=mode, atomic_type=core.registers.atomic_type or float32
    )
    must_undo(core, "atomic", "atomic mode", "set_atomic_none")


def _set_atomic_type(*, dtype: Any) -> None:
    atomic_mode.set_atomic_type(dtype)


for _mode in "add", "max", "min":
    row(f"set_atomic_{_mode}", _set_atomic_mode, mode=_mode)
for _name, _dtype in {
    "f16": float16,
    "bf16": bfloat16,
    "f32": float32,
    "s8": int8,
    "s16": int16,
    "s32": int32,
}.items():
    row(f"set_atomic_{_name}", _set_atomic_type, dtype=_dtype)


def _configure_stores(dtype: atomic_mode.AtomicDtype, operation: atomic_mode.AtomicOp) -> Planned:
    return running.core.registers.set(store_atomic=(int(dtype), int(operation)))


def _configure_stores_packed(config: U64) -> Planned:
    return running.core.registers.set(store_atomic=tuple(unpacked(config, 3, 2)))


row("set_st_atomic_cfg", _configure_stores)
row("set_st_atomic_cfg", _configure_stores_packed)


@intrinsic
def get_st_atomic_cfg() -> I64:
    dtype, operation = running.core.registers.store_atomic
    return dtype | operation << 3


def write_masks(mode: int, has_bits: int, high: int, low: int) -> None:
    """Take over what C++ has held back. See `Held`."""
    core, held = running.core, Held(mode, has_bits, high & ones(64), low & ones(64))
    if core.kind == AIV:
        registers = core.registers.with_mask(held.bits) if has_bits else core.registers
        core.registers = registers.set(counter_mode=held.counts)


intrinsic(control.get_ctrl)
intrinsic(control.set_ctrl)


def set_deqscale(word: int, is_half: bool) -> None:
    """A float16, a scale word, or the block of UB at which a table of scale words starts."""
    core, address = running.core, word * BLOCK & ones(32)
    DEQSCALE.write(np.array(word & ones(64), np.uint64))
    core.registers = core.registers.set(
        deq_form="scale" if is_half else "scale, offset, sign_mode",
        deq_table=address if address < core.chip.ub_bytes and not is_half else None,
    )


def _read(*, register: SpecialRegister) -> I64:
    if not running.core.options.arithmetic:
        refuse_dry_run()
    if register is ACC_VAL and register.undefined(np.uint16):
        fix = "sum initialised values into it first"
        message = "the accumulator is read, and holds no defined sum"
        running.core.report("uninitialised", message, help=fix)
    return int(register.read(np.uint64)[0])


row("get_acc_val", _read, register=ACC_VAL)
row("get_rsvd_cnt", _read, register=RSVD_CNT)
row("get_vms4_sr", _read, register=VMS4_SR)


@intrinsic
def get_arch_ver() -> I64:
    return int(system.get_arch_version()) << 32


@intrinsic
def get_coreid() -> I64:
    """Cube cores come first."""
    core = running.core
    return core.index + core.chip.cube_cores * (core.kind == AIV)


def _trap(code: U16 = 0) -> None:
    system.trap()


row("trap", _trap)
row("get_subblockid", system.get_sub_block_idx)
row("get_subblockdim", system.get_task_ratio)
row("get_sys_cnt", system.get_system_cycle)
row("get_pc", system.get_program_counter)
row("get_icache_prl_st", dcache.get_icache_preload_status)

"""The C++ declarations of the compiler's intrinsics, generated from the rows in isa/intrinsics."""

import re
from collections.abc import Container, Iterator
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from mcore.cpp.bindings.stub import UNWATCHED
from mcore.isa.dma.atomic_mode import AtomicDtype, AtomicOp
from mcore.isa.intrinsics import FORMS, copies, cube, moves, scalar, vector
from mcore.isa.intrinsics.table import (
    EVERYWHERE,
    ONLY_910B,
    ONLY_950,
    Blocks,
    Form,
    Held,
    Parameter,
)
from mcore.numerics.rounding import RoundMode
from mcore.operands.enums import CacheLine, DcciDst, TPosition
from mcore.operands.fields import Operand, Record
from mcore.operands.tensors import Tensor

ENUMS: dict[str, type[IntEnum]] = {
    "addr_cal_mode_t": cube.Direction,
    "atomic_op_t": AtomicOp,
    "atomic_type_t": AtomicDtype,
    "cache_line_t": CacheLine,
    "dcci_dst_t": DcciDst,
    "mem_dsb_t": scalar.Barrier,
    "Order_t": vector.Order,
    "pad_t": copies.Pad,
    "ub_addr8_t": moves.AddressRegister,
    "vpart_t": moves.Half,
}
"""The compiler's enumerations, besides `spelling.GLOBAL_ENUMS`."""

_SCALAR_CASTS = [("f16", "half", "o"), *(("s32", "int32_t", letter) for letter in "rfca")]

NOT_EMULATED = f"""
    copy_matrix_cbuf_to_cc copy_matrix_cc_to_cbuf_b4 img2colv2_cbuf_to_ub load_image_to_cbuf
    hset_flag hwait_flag set_l0_set_value_bf16 set_l0_set_value_h set_l0_set_value_ui set_l0a_2d
    set_l0b_2d set_l1_2d set_lrelu_alpha set_condition_flag set_lpcnt set_pcie_rd_ctrl vreduce
    vaddreluconv_vdeqs162b8 fake_overflow_status_1 get_condition_flag get_ffts_base_addr get_fpc
    get_l2_in_main get_l2_vaddr_base get_lpcnt get_max_min_cnt get_overflow_status get_para_base
    get_smmu_tag_ver get_stack_phy_base get_status get_sys_va_base get_thread_dim get_thread_id
    __get_entry_sys_cnt copy_ubuf_to_gm_align_v2
    {" ".join(f"set_aipp_spr_{number}" for number in range(25))}
    {" ".join(f"set_data_exp_{number}" for number in range(4))}
""".split()
"""They build, and are refused if they run."""


class _Stub:
    """The declaration of one form."""

    def __init__(self, form: Form, index: int) -> None:
        self._form, self._callee = form, f'"mcore.isa.intrinsics:{form.name}_{index}"'
        self._dtypes, self._positions = iter(form.dtypes), iter(form.positions)
        self._types: list[str] = []
        self._taken: list[str] = []
        self._operands: list[str] = []
        self._words: list[str] = []
        self._pointers: list[str] = []
        self._element, self._unit = "", ""
        for parameter in form.parameters():
            self._add(parameter)

    def _add(self, parameter: Parameter) -> None:
        name, kind, notes = f"{parameter.name}_", parameter.kind, parameter.notes
        words = self._words if self._form.is_planned else self._operands
        if issubclass(kind, Tensor):
            self._pointer(name, notes[0] if notes else next(self._positions), "uint64_t" in notes)
        elif kind is Operand:
            self._taken.append(f"std::type_identity_t<std::remove_cv_t<{self._element}>> {name}")
            self._operands.append(f"mcore::Operand({name})")
        elif kind is Held:
            words += [f"mcore::held.{field}" for field in Held._fields]
        elif kind is Blocks:
            self._taken.append(f"uint8_t {name}")
            self._unit, table = "vector", "mcore::address_registers"
            words.append(name)
            words += [f"~{table}[({name} & 7) + {i // 8}][{i % 8}]" for i in range(16)]
        elif issubclass(kind, Record):
            for field in parameter.fields():
                self._add(field)
        elif "upper" in notes:
            words.append(f"mcore::upper_half(uint64_t({self._pointers[-1]}))")
        elif "pattern" in notes:
            self._types.append(f"class {name}T")
            self._taken.append(f"{name}T {name}")
            words.append(f"mcore::pattern({name})")
        else:
            cpp = "bool" if kind is bool else notes[0] if notes else "mcore::Choice"
            self._taken.append(f"{cpp} {name}" + " = 0" * (parameter.default is not None))
            words.append(name if cpp == "uint64_t" else f"int64_t({name})")

    def _pointer(self, name: str, position: TPosition, is_integer: bool) -> None:
        fixed = next(self._dtypes, None)
        if fixed or is_integer:
            self._types += [f"class {name}T"] * is_integer
            self._taken.append(f"{f'{name}T' if is_integer else 'const volatile void*'} {name}")
            element = f'"{fixed}"' if fixed else f"mcore::type<{self._pointers[0]}T>.name"
        else:
            self._element, element = f"{name}T", f"mcore::type<{name}T>.name"
            self._types.append(f"class {name}T")
            self._taken.append(f"{name}T* {name}")
        self._pointers.append(name)
        if position == TPosition.GM:
            self._operands.append(f"mcore::in_gm({name}, {element})")
        else:
            self._unit = "vector" if position == TPosition.VECCALC else "cube"
            address = f"uint64_t({name}), {position.value}, {element}"
            self._operands.append(f"mcore::Address{{{address}}}")

    def __str__(self) -> str:
        form, sent = self._form, [self._callee, *self._operands]
        # The mark tells which kind of core a kernel needs, as MCORE_MENTION does.
        body = f'asm volatile("" ::"r"(&mcore_{self._unit}_buffer));' if self._unit else ""
        if form.name == "vld_va_reg":
            body += "for (auto& each : mcore::address_registers[register_.value & 7]) each = 0;"
        if form.is_planned:
            words = ", ".join(f"uint64_t({word})" for word in self._words)
            sent.append(f"mcore::Fields<{len(self._words)}>{{{{{words}}}}}")
            result, body = "void", f"{body} mcore::issue({', '.join(sent)});"
        else:
            result = "int64_t" if form.function.__annotations__["return"] else "void"
            body += f"return mcore::call<{result}>({', '.join(sent)});"
        head = f"template <{', '.join(self._types)}>" if self._types else "inline"
        return f"{head} {UNWATCHED} {result} {form.name}({', '.join(self._taken)}) {{ {body} }}"


def paragraphs(file: str) -> dict[str, str]:
    """Those of a C++ file beside this one, but its first, by the function that each defines."""
    _, *texts = Path(__file__).with_name(file).read_text().split("\n\n")
    return {re.findall(r"(\w+)\(", text)[0]: text for text in texts}


@cache
def _native() -> dict[str, str]:
    texts = paragraphs("native_intrinsics.h")
    modes = {letter: RoundMode[f"CAST_{name}"] for name, letter in vector.ROUNDINGS.items()}
    for short, cpp, letter in _SCALAR_CASTS:
        name = f"conv_f322{short}{letter}"
        sent = f"mcore::Operand(value), mcore::type<{cpp}>, int64_t({modes[letter].value})"
        call = f'mcore::call<{cpp}>("mcore.asc:scalar_cast", {sent})'
        texts[name] = f"inline {cpp} {name}(float value) {{ return {call}; }}"
    return texts


def _refusal(name: str, what: str) -> str:
    """An ellipsis is the last overload that any call takes. A call with no result must be void."""
    result = "int64_t" if re.match("_*get_|fake_", name) else "void"
    return (
        f'inline {result} {name}(...) {{ mcore::fail("unsupported", "{what} is not emulated"); }}'
    )


def _enum(name: str, kind: type[IntEnum]) -> str:
    return f"enum {name} {{ {', '.join(f'{each.name} = {each.value}' for each in kind)} }};"


def _functions(wanted: Container[str], used: set[Any]) -> Iterator[str]:
    """`used` receives the types of their parameters."""
    on_tensors = "mcore_tensor_intrinsics" in wanted
    on_this_chip = EVERYWHERE | (ONLY_910B if on_tensors else ONLY_950)
    for name, forms in FORMS.items():
        if name in wanted and name in on_this_chip:
            parameters = [form.parameters() for form in forms]
            used.update(parameter.kind for each in parameters for parameter in each)
            yield from (str(_Stub(form, index)) for index, form in enumerate(forms))
            if any(parameter.is_operand for parameter in parameters[0]):
                yield _refusal(name, f"this form of {name}")
    for name, text in _native().items():
        if name in wanted and (on_tensors or name not in FORMS):
            yield text.replace("inline ", f"inline {UNWATCHED} ")
    if on_tensors:
        yield from (_refusal(name, name) for name in NOT_EMULATED if name in wanted)


def declarations(named: Container[str], called: Container[str] = ()) -> list[str]:
    """Those of the intrinsics and enumerations that the source names, or that the C API calls.

    A member such as `dec` is a common word, so it takes more than that to declare an enumeration.
    """
    known = *FORMS, *_native(), *NOT_EMULATED, *ENUMS, "mcore_tensor_intrinsics"
    wanted, used = {name for name in known if name in named or name in called}, set[Any]()
    functions = list(_functions(wanted, used))
    if Blocks in used or "set_va_reg_sb" in wanted:
        used.add(moves.AddressRegister)
    if "inc" in wanted and "LoadData2dParams" in wanted:
        used.add(ENUMS["addr_cal_mode_t"])
    enums = [_enum(name, kind) for name, kind in ENUMS.items() if name in wanted or kind in used]
    return ["namespace __cce_scalar {", *enums, *functions, "}"]

"""The structs and enums that Python defines, and from which C++ headers are generated."""

import ctypes
from collections import defaultdict
from enum import IntEnum
from typing import Annotated

import numpy as np
import pytest

from mcore import cpp
from mcore.cpp.protocol import shared
from mcore.cpp.protocol.messages import Result, Tag
from mcore.cpp.protocol.shared import Bool, Int, in_header
from mcore.cpp.toolchain import build


@pytest.fixture(autouse=True)
def own_headers(monkeypatch):
    build.runtime()  # A process keeps its first runtime, which must be the true one.
    copy = defaultdict(list, {name: list(each) for name, each in shared.HEADERS.items()})
    monkeypatch.setattr(shared, "HEADERS", copy)


def test_a_new_definition_reaches_cpp_and_no_macro_collides_with_a_tag(a2, tmp_path):
    @in_header("new")
    class Colour(IntEnum):
        RED = 5

    @in_header("new")
    class Pixel(ctypes.Structure):
        lit: Bool
        colour: Int
        depth: Annotated[Int, -7]

    (tmp_path / "k.cpp").write_text("""
        #include "mcore/protocol/new.h"
        __global__ void k(__gm__ uint8_t* out) {
            mcore::Pixel pixel;
            pixel.lit = true, pixel.colour = int(mcore::Colour::RED);
            *(__gm__ mcore::Pixel*)out = pixel;
        }
    """)
    kernel = cpp.load(tmp_path / "k.cpp", defines={each.name: 1 for each in [*Tag, *Result]})
    a2.launch(kernel, 1, out := np.zeros(ctypes.sizeof(Pixel), np.uint8))
    pixel = Pixel.from_buffer(out)
    assert (pixel.lit, pixel.colour, pixel.depth) == (True, 5, -7)


def test_a_field_whose_two_types_differ_in_size_does_not_build(tmp_path):
    @in_header("new")
    class Skewed(ctypes.Structure):
        count: Annotated[int, "int32_t", ctypes.c_int64]

    (tmp_path / "k.cpp").write_text('#include "mcore/protocol/new.h"\n__global__ void k() {}')
    with pytest.raises(cpp.BuildError, match="static assertion failed"):
        cpp.load(tmp_path / "k.cpp")


def test_a_changed_protocol_builds_the_runtime_again():
    before = build._runtime_entry.__wrapped__()
    in_header("jobs")(IntEnum("Added", "FIRST"))
    assert build._runtime_entry.__wrapped__() != before

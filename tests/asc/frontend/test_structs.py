import struct

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import gm


class Tile(asc.Struct):
    length = asc.Field(asc.uint8, default=3)
    scale = asc.Field(asc.float32, default=0.5)


class Tiling(asc.Struct):
    total = asc.Field(asc.int16)
    tile = asc.StructField(Tile)
    strides = asc.ArrayField(asc.int64, 3)


@asc.jit
def read(out, tiling, index):
    result = gm(out + 16 * asc.get_block_idx())
    tiling.total += asc.get_block_idx()
    tiling.tile.length = 260
    local = asc.array(asc.int32, 3)
    local[0] = Tile(length=9).length
    filled = asc.array(asc.int32, 2, fill_value=4)
    values = tiling.total // 2, tiling.tile.length, tiling.strides[1], local[index], sum(filled)
    for i, value in enumerate([*values, tiling.strides[0].dtype.sizeof()]):
        result.set_value(i, value)


def test_each_core_edits_its_own_typed_copy(a2):
    out, tiling = np.zeros((2, 16), np.int32), Tiling(total=-4, strides=(5, 6))
    a2.launch(read, 2, out, tiling, 0)
    assert out[:, :6].tolist() == [[-2, 4, 6, 9, 8, 8], [-1, 4, 6, 9, 8, 8]]
    assert (tiling.total, tiling.tile.length) == (-4, 3)


def test_an_array_knows_its_bounds_and_what_was_set(a2):
    arguments = np.zeros(16, np.int32), Tiling(total=0)
    with pytest.warns(mcore.KernelWarning, match="element 1 of an array was never set"):
        a2.launch(read, 1, *arguments, 1)
    with pytest.raises(mcore.KernelError, match="index -1 is outside"):
        a2.launch(read, 1, *arguments, -1)


def test_the_bytes_are_those_of_the_c_struct():
    tile = Tile(length=7)
    tiling = Tiling(total=-2, tile=tile, strides=[1, -1])
    tile.length = 8
    assert tiling.pack() == struct.pack("<hxxBxxxfxxxxqqq", -2, 7, 0.5, 1, -1, 0)


def test_bad_fields_are_named():
    with pytest.raises(TypeError, match="needs a value for total"):
        Tiling()
    with pytest.raises(AttributeError, match="no field size"):
        Tile(size=1)
    with pytest.raises(TypeError, match="length is uint8"):
        Tile(length=1.5)
    with pytest.warns(mcore.KernelWarning, match="wraps to -32768"):
        Tiling(total=32768)

"""The program that test_debugger.py runs on a terminal: `debuggee.py KERNEL [DEVICE OPTIONS]`."""

import json
import sys
import time

import numpy as np

import mcore
import mcore.asc as asc
from tests.kit import gm, sync, ub


@asc.jit
def doubled(tile):
    asc.add(tile, tile, tile, 64)


@asc.jit
def stops(x):
    block, tile = asc.get_block_idx(), ub()
    asc.data_copy(tile, gm(x)[64 * block :], 64)
    sync("MTE2_V")
    breakpoint()
    doubled(tile)
    asc.sync_all()
    sync("V_MTE3")
    asc.data_copy(gm(x)[64 * block :], tile, 64)


@asc.jit
def others_count(x):
    counter = gm(x).get_phy_addr().reinterpret_cast(asc.int32)
    if asc.get_block_idx() == 1:
        for count in range(10**9):
            asc.write_gm_bypass_dcache(counter, count)
            time.sleep(0.001)
    while asc.get_block_idx() == 0 and asc.read_gm_bypass_dcache(counter) < 3:
        pass
    if asc.get_block_idx() == 0:
        breakpoint()


@asc.jit
def pipe_race(x):
    tile = ub()
    for turn in range(5):
        print("turn", turn)
        asc.data_copy(tile, gm(x)[64 * asc.get_block_idx() :], 64)
        sync("MTE2_V")
        doubled(tile)
        if turn != 3:
            sync("V_MTE3")
        asc.data_copy(gm(x)[64 * asc.get_block_idx() :], tile, 64)  # races
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def early_wait(x):
    """Block 1 waits for one count too few in turn 2."""
    count = gm(x).get_phy_addr().reinterpret_cast(asc.int32) + 128
    for turn in range(5):
        if asc.get_block_idx() == 0:
            asc.write_gm_bypass_dcache(x + turn, 1.0)
            asc.write_gm_bypass_dcache(count, turn + 1)
        elif asc.get_block_idx() == 1:
            while not turn - (turn == 2) < asc.read_gm_bypass_dcache(count) < 9:
                pass
            asc.read_gm_bypass_dcache(x + turn)


@asc.jit
def core_race(x):
    tile = ub()
    asc.duplicate(tile, asc.get_block_idx(), 64)
    sync("V_MTE3")
    for turn in range(4):
        at = 32 * asc.get_block_idx() + 8 * turn
        asc.data_copy(gm(x)[184 if turn == 2 and at > 32 else at :], tile, 8)


@asc.jit
def overrun(x):
    for turn in range(5):
        asc.duplicate(ub()[16 * turn], 0.0, 32)


@asc.jit
def overflow(x):
    tile = ub()
    asc.duplicate(tile, 1e37, 64)
    for turn in range(9):  # noqa: B007
        doubled(tile)


@asc.jit
def deadlock(x):
    for turn in range(1 + asc.get_block_idx() % 2):  # noqa: B007
        asc.sync_all()


@asc.jit
def spin(x):
    turn = 4
    while turn:
        pass


@asc.jit
def leak(x):
    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(queue, 1, 32)
    turn = (tile := queue.alloc_tensor(asc.float32)).get_size()  # noqa: F841
    queue.enque(tile)


if __name__ == "__main__":
    with mcore.Device(**json.loads(sys.argv[2])) as device:
        x = device.array(np.repeat(np.arange(3, dtype=np.float32), 64))
        try:
            device.launch(globals()[sys.argv[1]], 3, x)
            print("result", x[::64].tolist())
        except mcore.KernelError as error:
            print("raised", error.findings[0].kind, error.findings[0].message)

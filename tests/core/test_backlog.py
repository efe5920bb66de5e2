"""Waits that stall one pipe, against a model in which every pipe runs by itself."""

from collections import Counter, defaultdict, deque
from random import Random

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.asc import PipeID
from tests.bugs.catalogue import cube_tile
from tests.kit import findings, gm, kinds, source, sync, ub

JOBS = 3
mixed = asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)


def drawn(seed):
    """The steps of a cube core and its vector core, each as a pipe, an action and its object.

    The cube core delivers each job's tile to UB, and waits for an answer, in any order.
    """
    rng, cube, vector = Random(seed), [], []
    for job in range(JOBS):
        first, second = rng.choice([("V", "MTE3"), ("MTE3", "V")])
        steps = [(first, "wait", job), (first, "work", job)]
        if first == "V":
            steps += [("V", "raise", "V_MTE3"), ("MTE3", "lower", "V_MTE3"), (second, "work", job)]
        vector += [steps, [(rng.choice(["MTE2", "MTE2", "V", "MTE3"]), "set", 8 + job)]]
        cube += [[("MTE1", "work", job), ("MTE1", "set", job)]]
        cube += [[(rng.choice(["MTE1", "MTE1", "FIX", "S"]), "wait", 8 + job)]]
    for groups in cube, vector:
        rng.shuffle(groups)
    return [[step for group in groups for step in group] for groups in (cube, vector)]


def finishes(programs):
    queues, flags, programs = defaultdict(deque), Counter(), [*map(deque, programs)]
    for _ in range(100):
        for core, program in enumerate(programs):
            if program and not queues[core, "S"]:
                queues[core, program[0][0]].append(program.popleft())
        for (core, _), queue in queues.items():
            _, action, flag = queue[0] if queue else ("", "idle", None)
            if action in ("wait", "lower") and flags[core, flag]:
                flags[core, flag] -= 1
            elif action in ("set", "raise"):
                flags[1 - core if action == "set" else core, flag] += 1
            elif action != "work":
                continue
            queue.popleft()
    return not any(programs) and not any(queues.values())


@mixed
def interpreted(x, y, seed):
    l1, target = cube_tile("A1", asc.float32, 64 * JOBS), asc.GlobalTensor()
    if asc.ascend_is_aic():
        asc.data_copy(l1, gm(x), 64 * JOBS)
        sync("MTE2_MTE1")
    for pipe, action, what in drawn(int(seed))[bool(asc.ascend_is_aiv())]:
        if action in ("set", "wait"):
            call = asc.cross_core_set_flag if action == "set" else asc.cross_core_wait_flag
            call(what, 4, PipeID[f"PIPE_{pipe}"])
        elif action in ("raise", "lower"):
            (asc.set_flag if action == "raise" else asc.wait_flag)(asc.HardEvent[what], 0)
        elif pipe == "MTE1":
            asc.data_copy_l1_to_ub(ub(at=256 * what), l1[64 * what :], 64, 0)
        elif pipe == "V":
            asc.adds(ub(at=256 * what), ub(at=256 * what), what + 1.0, 64)
        else:
            target.set_global_buffer(y + 64 * what)
            asc.data_copy(target, ub(at=256 * what), 64)


def try_seeds(device, seeds):
    x, outcomes = np.arange(64 * JOBS, dtype=np.float32), set()
    for seed in seeds:
        y, programs = np.zeros_like(x), drawn(seed)
        found = kinds(findings(device, interpreted, 1, x, y, seed))
        outcomes.add(ends := finishes(programs))
        if not ends:
            assert found == [("deadlock", "error")], seed
        elif found != [("unsupported", "error")] or all(step[0] != "S" for step in programs[0]):
            added = [(job + 1) * (("V", "work", job) in programs[1]) for job in range(JOBS)]
            assert not found and (y == x + np.repeat(added, 64)).all(), seed
    assert outcomes == {False, True}


def test_kernels_finish_or_deadlock_as_with_independent_pipes(a5):
    try_seeds(a5, range(30))


def test_the_same_under_a_seeded_schedule():
    with mcore.Device("950", schedule=1) as device:
        try_seeds(device, range(10))


@mixed
def queued(x, y, answers, looks):
    """Both turns wait behind V for a flag that answers the last statement."""
    if asc.ascend_is_aic():
        asc.cross_core_wait_flag(1, 4)
        if answers:
            asc.cross_core_set_flag(0, 4, PipeID.PIPE_FIX)
        return
    pipe, results = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(results, 1, 256)
    asc.cross_core_wait_flag(0, 4, PipeID.PIPE_V)
    asc.set_atomic_add(asc.float32)
    for turn in range(2):
        tile = results.alloc_tensor(asc.float32)
        asc.duplicate(tile, turn + 1.0, 64)
        results.enque(tile)
        asc.data_copy(gm(y)[64 * turn :], tile := results.deque(asc.float32), 64)
        results.free_tensor(tile)
    asc.set_atomic_none()
    if looks:
        gm(x).get_value(0)
    asc.cross_core_set_flag(1, 4, PipeID.PIPE_MTE2)


def test_held_instructions_keep_their_modes_and_tensors():
    y = np.ones(128, np.float32)
    with mcore.Device("950", profile=True) as device:
        assert not device.launch(queued, 1, y.copy(), y, True, False).findings
    assert (y == np.repeat([2, 3], 64)).all()


@pytest.mark.parametrize(("answers", "kind"), [(False, "deadlock"), (True, "unsupported")])
def test_a_scalar_access_past_held_work_is_refused_only_if_the_wait_ends(a5, answers, kind):
    (finding,) = findings(a5, queued, 1, *np.ones((2, 128), np.float32), answers, True)
    assert finding.kind == kind and "cross_core_wait_flag(0" in source(finding.sites[0])
    assert ("the scalar unit at" in finding.detail) == answers

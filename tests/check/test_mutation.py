"""Each synchronisation of each shipped kernel is removed in turn, and the kernel launched again.

The checker must report every removal, unless brute force shows that all conflicting accesses are
still in order without it.
"""

from collections import defaultdict
from dataclasses import replace
from importlib import import_module

import pytest

import mcore
from tests.check.mutants import Mutation, Subject

RACES = {"pipe-race", "core-race"}

COPY = {"dtype": "float32", "tile_bytes": 256}
CONV = {
    "shape": (1, 32, 1, 5, 8),
    "weight_shape": (32, 32, 2, 1, 1),
    "padding": (1, 0, 0, 0, 0, 0),
    "dtype": "float16",
    "with_bias": True,
}
POINTWISE = CONV | {"weight_shape": (32, 32, 1, 1, 1), "padding": 0}
CONV_MODES = {
    "preload": CONV | {"preload": "both", "order": "m_first", "bias_full_load": False},
    "full_load": CONV | {"full_load": "both", "order": "n_first", "bias_full_load": True},
    "no_pingpong": CONV | {"l0_pingpong": "none", "full_load": "none", "preload": "none"},
    "input_pingpong": CONV | {"l0_pingpong": "input", "full_load": "input"},
    "weight_pingpong": CONV | {"l0_pingpong": "weight", "full_load": "weight"},
    "bypass": CONV | {"bypass": True},
    "bypass_no_pingpong": CONV | {"bypass": True, "l0_pingpong": "none"},
    "groups": CONV | {"groups": 4, "weight_shape": (32, 8, 2, 1, 1)},
    "pointwise": POINTWISE | {"preload": "both"},
}

# The operator, its device, its cores and a case in which every buffer is used again.
SUBJECTS = {
    "transpose": ("transpose", "a5", 2, COPY | {"shape": (6, 8, 9), "perm": (2, 0, 1)}),
    "broadcast_to": ("broadcast_to", "a5", 2, COPY | {"shape": (4, 1, 70), "to": (4, 2, 70)}),
    "strided_slice": (
        *("strided_slice", "a2", 2),
        COPY | {"shape": (8, 16), "begin": (0, 0), "end": (8, 16), "strides": (1, 2)},
    ),
    "softmax": ("softmax", "a2", 2, {"shape": (7, 20), "dtype": "float32", "tile_rows": 1}),
    "softmax-float16": ("softmax", "a5", 1, {"shape": (4, 9), "dtype": "float16", "tile_rows": 1}),
    "matmul": (
        *("matmul", "a2", 1),
        {"shape": (48, 16, 48), "dtype": "float16", "tile_m": 16, "tile_k": 16},
    ),
    "mamba2_chunk_state": (
        *("mamba2_chunk_state", "a2", 1),
        {"B": 1, "C": 5, "L": 2, "H": 1, "G": 1, "N": 16, "P": 16},
    ),
    "mamba2_chunk_state-two_steps": (
        *("mamba2_chunk_state", "a5", 1),
        {"B": 1, "C": 2, "L": 272, "H": 1, "G": 1, "N": 16, "P": 16},
    ),
    **{f"conv3d-{mode}": ("conv3d", "tiny", 1, case) for mode, case in CONV_MODES.items()},
}


@pytest.fixture(scope="module")
def tiny():
    """A chip whose tiles are single fractals, so that a short trace has many of them."""
    chip = replace(mcore.Chip(), l0a_bytes=1024, l0b_bytes=1024, l0c_bytes=2048)
    with mcore.Device(chip, timeout=120) as device:
        yield device


@pytest.fixture(scope="module")
def subjects(request, tmp_path_factory):
    made, mutables = {}, {}

    def subject(name):
        if name not in made:
            operator, device, cores, case = SUBJECTS[name]
            operator, log = (
                import_module(f"kernels.{operator}").OPERATOR,
                tmp_path_factory.mktemp(name),
            )
            made[name] = Subject(
                operator, case, request.getfixturevalue(device), cores, log, mutables
            )
        return made[name]

    return subject


def causes_a_race(subject, mutation, confirm):
    """Judge one mutant. With `confirm`, brute force must also agree with each reported race."""
    kinds = {finding.kind for finding in subject.findings(mutation.removed)}
    if not mutation.balanced:
        assert kinds & {"flag", "deadlock"}, f"a lone set or wait went unnoticed: {mutation.site}"
        return False
    assert kinds <= RACES, mutation.site
    if confirm or not kinds:
        assert bool(subject.races(mutation.removed)) == bool(kinds), mutation.site
    return bool(kinds)


@pytest.mark.parametrize("name", SUBJECTS)
def test_removing_a_source_line_is_reported_or_changes_no_order(subjects, name):
    subject = subjects(name)
    assert not subject.races(frozenset())
    mutations = subject.mutations()
    for mutation in mutations:
        causes_a_race(subject, mutation, confirm=False)
    # Neither judge is blind: with no synchronisation at all, both see a race.
    everything = frozenset().union(*(mutation.removed for mutation in mutations))
    assert causes_a_race(subject, Mutation(everything, True, ("all",)), confirm=True)


def test_conv3d_needs_each_of_its_synchronisations_in_some_mode(subjects):
    needed = defaultdict(bool)
    for mode in CONV_MODES:
        subject = subjects(f"conv3d-{mode}")
        for mutation in subject.mutations():
            stack, name, *event = mutation.site
            # The `TPipe`, made in kernel.py, and `fixpipe` bring their own.
            if mutation.balanced and stack[0].file.endswith(("buffers.py", "core.py")):
                line = stack[:2] if name == "queue" else stack[0], *event[1:]
                needed[line] = needed[line] or bool(subject.findings(mutation.removed))
    assert len(needed) > 10 and not [line for line in needed if not needed[line]]


@pytest.mark.soak
@pytest.mark.parametrize("name", SUBJECTS)
def test_removing_one_execution_is_judged_as_brute_force_does(subjects, name):
    subject = subjects(name)
    for mutation in subject.mutations() + subject.mutations(singly=True):
        causes_a_race(subject, mutation, confirm=True)

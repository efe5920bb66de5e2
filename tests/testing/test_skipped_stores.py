"""A kernel that skips a store fails whatever its output held, and honest prefilling passes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from mcore.runtime.gm.host_poison import poisoned_allocations
from mcore.testing import Problem
from mcore.testing.stores import Stores
from tests.kit import gm, sync, ub

CASE = {"row": {"shape": (64,), "dtype": "int32"}}


@asc.jit
def copy(x, y, spans, atomic: bool = False):
    tile = ub(x.dtype)
    if atomic:
        asc.set_atomic_add(x.dtype)
    for start, count in spans:
        burst = asc.DataCopyExtParams(1, count * x.dtype.sizeof())
        asc.data_copy_pad(tile, gm(x)[start:], burst, asc.DataCopyPadExtParams(x.dtype))
        sync("MTE2_MTE3")
        asc.data_copy_pad(gm(y)[start:], tile, burst)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.set_atomic_none()


def negation(allocate, finish=lambda y: y, **fields):
    def run(x, count):
        y = allocate(x)
        copy[1](-x, y, [(0, count)])
        return finish(y)

    return mcore.Operator(run, lambda x: -x, CASE, tunables={"count": int}, **fields)


def torch_empty(x):
    torch = pytest.importorskip("torch")
    return torch.empty(64, dtype=torch.int32)


@pytest.mark.parametrize("count", [0, 32, 63])
@pytest.mark.parametrize(
    ("allocate", "finish"),
    [
        (lambda x: np.empty_like(x), lambda y: y),
        (lambda x: np.empty(72, x.dtype), lambda y: y[:64].astype(np.int64)),
        (lambda x: mcore.current_device().empty(64, x.dtype), lambda y: y + 0.0),
        (torch_empty, lambda y: y.double()),
    ],
    ids=["argument", "padded", "device", "torch"],
)
def test_freed_memory_hides_nothing(a2, allocate, finish, count):
    allocate(np.zeros(64, np.int32))  # Only a torch that is already imported gets poison.
    operator, empty = negation(allocate, finish), np.empty
    for _ in range(3):
        assert Problem(operator).run(a2, count=64).ok
        error = Problem(operator).run(a2, count=count).error
        assert str(error).startswith(f"{64 - count} of 64") and error.first == (count,)
    assert np.empty is empty


@pytest.mark.parametrize("finish", [lambda y: y, np.copy], ids=["argument", "copy"])
def test_an_output_that_already_holds_the_answer_fails_unless_declared(a2, finish):
    error = Problem(negation(np.negative, finish)).run(a2, count=40).error
    assert "24 of 64 elements of y were never written, from [40]" in str(error)
    assert Problem(negation(np.negative, finish, prefilled="y")).run(a2, count=40).ok


def test_a_buffer_that_the_operator_keeps_hides_nothing(a2):
    y = a2.empty(64, np.int32)
    problem = Problem(negation(lambda x: y))
    assert problem.run(a2, count=64).ok
    assert "never written: 1, from [63]" in str(problem.run(a2, count=63).error)


def test_what_no_core_stored_is_still_there_for_the_next_run(a2):
    padded, table = np.zeros(72, np.int32), np.arange(64, dtype=np.int32)

    def run():
        copy[1](table, padded, [(0, 64)])
        return padded, table

    def reference():
        return np.pad(np.arange(64), (0, 8)), np.arange(64)

    operator = mcore.Operator(run, reference, CASE, outputs=("y", "table"), prefilled="table")
    for _ in range(2):
        operator.check(device=a2)


@pytest.mark.parametrize("own", [lambda x: x, np.copy], ids=["input", "copy"])
@pytest.mark.parametrize(
    "view",
    [lambda x: x[:32], lambda x: x[::-1], lambda x: x.reshape(8, 8).T],
    ids=["slice", "reversed", "transposed"],
)
def test_any_view_of_an_input_that_is_updated_in_part(a2, own, view):
    def run(x):
        copy[1](np.zeros(8, x.dtype), (y := own(x))[:16], [(0, 8)])
        return view(y)

    mcore.Operator(run, lambda x: view(x * (np.arange(64) >= 8)), CASE).check(device=a2)


@pytest.mark.parametrize(
    ("allocate", "ok"),
    [
        (lambda x: np.zeros_like(x), True),
        (lambda x: np.full_like(x, -1), True),
        (lambda x: x.copy(), True),
        (lambda x: np.empty_like(x), False),
    ],
    ids=["zeros", "minus_one", "input", "empty"],
)
@pytest.mark.filterwarnings("ignore:.*an atomic combines its values")
def test_atomics_on_part_of_an_output(a2, allocate, ok):
    def run(x):
        copy[1](x, y := allocate(x), [(8, 16)], True)
        return y

    def reference(x):
        y = allocate(x) if ok else np.zeros_like(x)
        y[8:24] += x[8:24]
        return y

    assert Problem(mcore.Operator(run, reference, CASE)).run(a2).ok == ok


def test_nothing_is_lost_without_the_checker():
    with mcore.Device(check="off") as device:
        problem = Problem(negation(np.negative))
        assert problem.run(device, count=64).ok and not problem.run(device, count=8).ok


def test_blocks_of_poison_may_end_in_any_order():
    empty, first, second = np.empty, poisoned_allocations(), poisoned_allocations()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert np.isnan(np.empty((3, 2), np.float16, order="F")).all()
        assert np.empty(2, object).tolist() == [None, None]
    assert np.empty is empty


def test_poison_leaves_other_kinds_of_array_alone():
    class Lazy:
        def __array_function__(self, *call):
            return self

    with poisoned_allocations():
        assert isinstance(np.empty_like(Lazy()), Lazy)


@pytest.mark.filterwarnings("ignore:.*(torch.jit|Sparse)")
def test_torch_gets_poison_and_otherwise_works_as_ever():
    torch = pytest.importorskip("torch")

    def copied(x):
        return torch.empty_like(x).copy_(x)

    x = torch.ones(2, 2)
    with poisoned_allocations():
        assert x.new_empty(3).isnan().all() and torch.empty_like(x).isnan().all()
        with torch.device("meta"):
            assert torch.empty(2).is_meta
        assert torch.vmap(copied)(x).equal(x) and torch.jit.script(copied)(x).equal(x)
        assert torch.empty_like(x.to_sparse_csr()).shape == x.shape
        torch.empty(2, out=x[0])
    assert (x == 1).all()


def test_a_mode_of_torch_that_begins_in_the_block_outlasts_it():
    torch = pytest.importorskip("torch")
    seen = []

    class Lasting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)

    with ExitStack() as stack:
        with poisoned_allocations():
            stack.enter_context(Lasting())
        torch.empty(1)
    torch.empty(1)
    assert seen == [torch.empty]


def test_poison_is_no_answer_even_where_nan_is(a2):
    def run(x):
        copy[1](x, y := np.empty_like(x), [])
        return y

    operator = mcore.Operator(run, lambda x: x * np.nan, {"row": {"shape": (8,)}})
    assert "were never written" in str(Problem(operator).run(a2).error)


def test_prefilled_names_an_output():
    with pytest.raises(ValueError, match="prefilled names z"):
        negation(np.negative, prefilled=["z"])


SPANS = st.lists(st.tuples(st.integers(0, 23), st.integers(1, 8)), max_size=6)


@given(
    SPANS, SPANS, st.sampled_from([np.s_[:], np.s_[::-1, 1:], np.s_[2:6, ::2], np.s_[3, 1, ...]])
)
def test_unwritten_elements_of_a_view_across_launches(a2, first, second, index):
    x, y, expected = np.ones(32, np.int32), np.zeros(64, np.int32), np.ones(64, bool)
    with a2.recording() as reports:
        for origin, spans in (0, first), (20, second):
            a2.launch(copy, 1, x, y[origin : origin + 32], spans)
            for start, count in spans:
                expected[origin + start :][:count] = False
    unwritten = Stores(y.reshape(8, 8)[index], reports).unwritten
    expected = expected.reshape(8, 8)[index]
    assert np.array_equal(unwritten, expected) if expected.any() else unwritten is None


def test_poison_does_not_depend_on_how_empty_is_reached():
    early = np.empty

    def allocate():
        return early(3), np.ndarray(1000, "f2"), early((1 << 20) + 1, "f4")

    with poisoned_allocations(), ThreadPoolExecutor(1) as threads:
        arrays = *allocate(), *threads.submit(allocate).result()
        assert not np.zeros(3).any()
    assert all(np.isnan(each).all() for each in arrays)
    assert np._core.multiarray.get_handler_name(early(3)) == "default_allocator"


def test_ctrl_c_in_the_allocator_is_still_ctrl_c(monkeypatch):
    def interrupt(address, size):
        raise KeyboardInterrupt

    monkeypatch.setattr("mcore.runtime.gm.host_poison.fill", interrupt)
    with pytest.raises(KeyboardInterrupt), poisoned_allocations():
        np.empty(3)

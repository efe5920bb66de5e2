"""Ways for a kernel to reach a value of the host's: each must see the value change."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest
from hypothesis import find

import mcore
import mcore.asc as asc
from launcher import operators
from tests.kit import gm

PRELUDE = """
import abc, array, builtins, collections, contextlib, contextvars, ctypes, dataclasses, decimal
import enum, fractions, functools, importlib, io, itertools, logging, operator, os, random, sys
import threading, types, typing, weakref
import numpy as np
import mcore.asc as asc
import probe_settings as mine
N = 1
def n(*_): return N
class Box: n = 1
"""
RAISE_N = "N = 2"

# name: (setup, an expression that gives 1, the change after which it gives 2)
WARM = {
    "row of a record array": ("r = np.ones(2, [('n', 'i4')])[0]", "r['n']", "r['n'] = 2"),
    "shape of an array": ("a = np.zeros((1, 2))", "len(a)", "a.shape = 2, 1"),
    "byte array": ("a = bytearray([1])", "a[0]", "a[0] = 2"),
    "enum method": (
        "class E(enum.Enum):\n A = 0\n def f(self): return N\ne = E.A",
        "e.f()",
        RAISE_N,
    ),
    "enum attribute": ("e = enum.IntEnum('E', 'A').A; e.n = 1", "e.n", "e.n = 2"),
    "int subclass": ("class I(int): pass\ni = I(); i.n = 1", "i.n", "i.n = 2"),
    "str subclass": ("class S(str):\n def f(self): return N\ns = S()", "s.f()", RAISE_N),
    "jit attribute": ("f = asc.jit(lambda: 0)", "getattr(f, 'n', 1)", "f.n = 2"),
    "function attribute": ("", "getattr(n, 'n', 1)", "n.__dict__ = {'n': 2}"),
    "module __getattr__": ("", "mine.lazy", "mine.hidden['lazy'] = 2"),
    "format": ("", "'{0.N}'.format(mine)", "mine.N = 2"),
    "module __dict__": ("", "mine.__dict__['N']", "mine.N = 2"),
    "module in a list": ("m = [mine]", "getattr(m[0], 'n'.upper())", "mine.N = 2"),
    "new module attribute": ("", "getattr(mine, 'M', 1)", "mine.M = 2"),
    "built-in name": ("builtins.PROBE = 1", "PROBE", "builtins.PROBE = 2"),
    "name in a library": ("np.PROBE = 1", "np.PROBE", "np.PROBE = 2"),
    "metaclass": ("class M(type): n = 1\nclass C(metaclass=M): pass", "C.n", "M.n = 2"),
    "renamed member": ("", "getattr(Box, 'n', 2)", "del Box.n; Box.m = 1"),
    "changed class": ("b = Box()\nclass B: n = 2", "b.n", "b.__class__ = B"),
    "changed base": ("class C(Box): pass\nclass B: n = 2", "C.n", "C.__bases__ = B,"),
    "slots": ("class C: __slots__ = 'n',\nc = C(); c.n = 1", "c.n", "c.n = 2"),
    "made dataclass": ("C = dataclasses.make_dataclass('C', []); C.n = 1", "C.n", "C.n = 2"),
    "class made by abc": ("C = abc.ABCMeta('C', (), {'n': 1})", "C.n", "C.n = 2"),
    "registered class": ("class A(abc.ABC): pass", "1 + issubclass(Box, A)", "A.register(Box)"),
    "property": ("class C: f = property(n)\nc = C()", "c.f", RAISE_N),
    "partial": ("f = functools.partial(dict, n=1)", "f()['n']", "f.keywords['n'] = 2"),
    "default factory": ("d = collections.defaultdict(n)", "d.default_factory()", RAISE_N),
    "order of a dict": ("d = {1: 0, 2: 0}", "next(iter(d))", "d[1] = d.pop(1)"),
    "ordered dict": ("d = collections.OrderedDict({1: 0, 2: 0})", "[*d][0]", "d.move_to_end(1)"),
    "chain map": ("d = collections.ChainMap({'n': 1})", "d['n']", "d['n'] = 2"),
    "namespace": ("s = types.SimpleNamespace(n=1)", "s.n", "s.n = 2"),
    "named tuple": ("t = collections.namedtuple('T', 'a')([1])", "t.a[0]", "t.a[0] = 2"),
    "slice": ("s = slice([1])", "s.stop[0]", "s.stop[0] = 2"),
    "generic alias": ("t = list[Box]", "t.__args__[0].n", "Box.n = 2"),
    "bound method": ("d = {'n': 1}; get = d.get", "get('n')", "d['n'] = 2"),
    "polynomial": ("p = np.poly1d([1])", "p(0)", "p[0] = 2"),
    "context manager": (
        "@contextlib.contextmanager\ndef c(): yield N",
        "c().__enter__()",
        RAISE_N,
    ),
    "print options": ("", "len(str(np.ones(1) / 3)) < 8 and 2 or 1", "np.set_printoptions(2)"),
}
COLD = {
    "import_module": ("", "importlib.import_module('probe_settings').N", "mine.N = 2"),
    "__import__": ("", "__import__('probe_settings').N", "mine.N = 2"),
    "sys.modules": ("", "sys.modules['probe_settings'].N", "mine.N = 2"),
    "globals": ("g = globals", "g()['N']", RAISE_N),
    "__globals__": ("f = lambda: 0", "f.__globals__['N']", RAISE_N),
    "eval": ("", "eval('N')", RAISE_N),
    "subclasses": ("", "1 + len(Box.__subclasses__())", "class C(Box): pass"),
    "annotations": ("class C: n: 1", "C.__annotations__['n']", "C.__annotations__['n'] = 2"),
    "singledispatch": ("f = functools.singledispatch(n)", "f('')", "f.register(str, lambda _: 2)"),
    "lru_cache": ("f = functools.cache(lambda: [1])", "f()[0]", "f()[0] = 2"),
    "expandvars": ("", "os.path.expandvars('$PROBE')", "os.environ['PROBE'] = '2'"),
    "context variable": ("v = contextvars.ContextVar('v', default=1)", "v.get()", "v.set(2)"),
    "thread local": ("t = threading.local(); t.n = 1", "t.n", "t.n = 2"),
    "weak reference": ("r = weakref.ref(Box)", "r().n", "Box.n = 2"),
    "iterator": ("c = itertools.count(1)", "next(c)", "next(c)"),
    "generator": ("g = (i for i in (1, 2))", "next(g)", "next(g)"),
    "dict view": ("d = {0: 1}; v = d.values()", "sum(v)", "d[0] = 2"),
    "memory view": ("m = memoryview(bytearray([1]))", "m[0]", "m[0] = 2"),
    "array module": ("a = array.array('i', [1])", "a[0]", "a[0] = 2"),
    "ctypes": ("c = ctypes.c_int(1)", "c.value", "c.value = 2"),
    "text stream": ("s = io.StringIO('1')", "s.getvalue()", "s.write('2')"),
    "object array": ("a = np.array([Box])", "a[0].n", "Box.n = 2"),
    "masked array": ("a = np.ma.array([1, 1], mask=[0, 1])", "a.sum()", "a.mask = False"),
    "frompyfunc": ("f = np.frompyfunc(n, 1, 1)", "f(0)", RAISE_N),
    "large array": ("a = np.ones(1 << 18)", "a[-1]", "a[-1] = 2"),
    "numpy's generator": ("np.random.seed(1)", "1 + (np.random.rand() > 0.5)", "np.random.seed(0)"),
    "random": ("r = random.Random(1)", "1 + (r.random() > 0.5)", "r.seed(0)"),
    "attrgetter": ("pick = operator.attrgetter('N')", "pick(mine)", "mine.N = 2"),
    "logger": (
        "logging.getLogger('probe').setLevel(1)",
        "logging.getLogger('probe').level",
        "logging.getLogger('probe').setLevel(2)",
    ),
}


@pytest.fixture
def space(tmp_path, monkeypatch):
    """The globals of a module of the user's, which has imported another as `mine`."""
    text = "N = 1\nhidden = {'lazy': 1}\ndef __getattr__(name):\n"
    text += "    if name in hidden: return hidden[name]\n    raise AttributeError(name)"
    (tmp_path / "probe_settings.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PROBE", "1")
    space = {"gm": gm, "__name__": "probe"}
    exec(PRELUDE, space)
    with np.printoptions():
        yield space
    del sys.modules["probe_settings"]
    for module in np, space["builtins"]:
        vars(module).pop("PROBE", None)


def run(device, kernel, *args):
    out = np.zeros(1, np.int32)
    pids = device.launch(kernel, 1, out, *args).pids
    return int(out[0]), pids


@pytest.mark.parametrize("probe", WARM | COLD)
def test_a_change_is_seen_and_listed_kinds_stay_warm(a2, space, probe):
    setup, expression, change = (WARM | COLD)[probe]
    exec(f"{setup}\ndef kernel(out): gm(out).set_value(0, int({expression}))", space)
    kernel = asc.jit(space["kernel"])
    (first, pids), (again, later_pids) = run(a2, kernel), run(a2, kernel)
    exec(change, space)
    assert (first, again, run(a2, kernel)[0]) == (1, 1, 2)
    assert (pids == later_pids) == (probe in WARM)


@pytest.mark.parametrize(
    "definition",
    [
        "def argument(module): return module.N",
        "@functools.lru_cache(0)\ndef argument(module): return module.N + 0 * N",
        "class argument(int):\n held = mine\n def __new__(cls, _): return cls.held.N",
    ],
    ids=["function", "pickled by name", "class"],
)
def test_a_change_is_seen_through_an_argument(a2, space, definition):
    exec(definition, space)
    exec("def kernel(out, read): gm(out).set_value(0, read(mine))", space)
    kernel = asc.jit(space["kernel"])
    assert run(a2, kernel, space["argument"])[0] == 1
    space["mine"].N = 2
    assert run(a2, kernel, space["argument"])[0] == 2


def test_a_module_with_a_standard_name_is_the_user_s(a2, tmp_path, monkeypatch):
    (tmp_path / "colorsys.py").write_text("N = 1\ndef n(): return N")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    mine = __import__("colorsys")
    kernel = asc.jit(lambda out: gm(out).set_value(0, mine.n()))
    first = run(a2, kernel)[0]
    mine.N = 2
    second = run(a2, kernel)[0]
    del sys.modules["colorsys"]
    assert (first, second) == (1, 2)


def test_a_kernel_sees_the_values_of_the_thread_that_launches_it(a2):
    class Local(threading.local):
        n = 1

    local = Local()
    kernel = asc.jit(lambda out: gm(out).set_value(0, local.n))

    def work():
        local.n = 2
        return run(a2, kernel)[0]

    with ThreadPoolExecutor(1) as threads:
        assert threads.submit(work).result() == 2


@pytest.mark.parametrize("name", operators.shipped())
def test_shipped_operators_stay_warm(name, request):
    operator = import_module(f"kernels.{name}").OPERATOR
    device = request.getfixturevalue("a5" if "950" in operator.chips[0] else "a2")
    problem = mcore.testing.Problem(operator, find(operator.examples(), lambda case: True))
    first, second = (problem.launch(device, 1).reports[-1].pids for _ in range(2))
    assert first == second

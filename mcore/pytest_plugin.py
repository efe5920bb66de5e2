"""The pytest plugin. It imports no more of mcore until a test asks for a device."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from mcore import Device

_WARM = 4
"""How many devices keep their processes."""
_PACKAGE = os.path.dirname(__file__) + os.sep


def _option(convert: Callable[[str], object]) -> Callable[[str], object]:
    """For `type=`: argparse would put its own message in place of a `ValueError`'s."""

    def converted(text: str) -> object:
        try:
            return convert(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return converted


def _chip(name: str) -> str:
    from mcore import Chip

    return Chip.of(name).name


def _counts(given: Any) -> list[str]:
    """Core counts, each a positive number or "all", from one, a sequence, or a list in a string."""
    text = (
        " ".join(map(str, given))
        if isinstance(given, Iterable) and not isinstance(given, str)
        else str(given)
    )
    counts = text.lower().replace(",", " ").split()
    if not counts or not all(n == "all" or (n.isdecimal() and int(n)) for n in counts):
        raise ValueError(f"core counts are positive numbers or all, as in 1,8,all, not {given!r}")
    return counts


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise ValueError(f"a timeout is a positive number of seconds, not {text!r}")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("mcore", "the mcore emulator").addoption
    add(
        "--mcore-chip", metavar="CHIP", type=_option(_chip), help="the chip of tests that name none"
    )
    add(
        "--mcore-cores",
        metavar="1,8,all",
        type=_option(_counts),
        help="core counts in place of the markers' own",
    )
    add("--mcore-timeout", metavar="SECONDS", type=_option(_seconds), help="limit on each launch")
    add(
        "--asc", action="store_true", help="make `import asc` mean mcore, and npu tensors the CPU's"
    )
    add("--asc-check", choices=("error", "warn", "off"), help="--asc, with this check mode")
    add("--asc-portable", action="store_true", help="--asc, warning of what pyasc would refuse")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may import asc."""
    option = early_config.known_args_namespace
    if not (option.asc or option.asc_check or option.asc_portable):
        return
    from mcore import Device
    from mcore.asc.compat import imports
    from mcore.runtime.current import defaults
    from mcore.runtime.gm.host_poison import poisoned_allocations

    class Poisoning:
        """Arrays stand for the chip's memory, which `empty` does not clear."""

        @pytest.fixture(autouse=True)
        def _mcore_poison(self) -> Iterator[None]:
            with poisoned_allocations():
                yield

    early_config.pluginmanager.register(Poisoning())
    imports.install()
    defaults.make = lambda chip: Device(
        option.mcore_chip or chip,
        option.asc_check or "error",
        option.mcore_timeout,
        portable=option.asc_portable,
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "mcore(cores=(1, 8, 'all'), chip=..., check=...): run the test for each core count, "
        "which it takes as `cores`, and give the other settings to its mcore_device",
    )


def _settings(node: Any) -> dict[str, Any]:
    """The options, overridden by the markers of the module, the class and the test in turn."""
    option = node.config.option
    given = {"chip": option.mcore_chip, "timeout": option.mcore_timeout}
    settings = {name: value for name, value in given.items() if value is not None}
    for marker in reversed(list(node.iter_markers("mcore"))):
        if marker.args:
            raise _bad_marker("it takes keywords only, as in cores=(1, 8)")
        settings |= marker.kwargs
    return settings


def _bad_marker(cause: object) -> BaseException:
    return pytest.fail.Exception(f"bad mcore marker: {cause}", pytrace=False)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    settings = _settings(metafunc.definition)
    if "cores" not in settings or "cores" not in metafunc.fixturenames:
        return
    from mcore import Chip

    try:
        counts = metafunc.config.option.mcore_cores or _counts(settings["cores"])
        every = Chip.of(settings.get("chip", Chip())).vector_cores
    except ValueError as error:
        raise _bad_marker(error) from None
    numbers = dict.fromkeys(every if count == "all" else int(count) for count in counts)
    metafunc.parametrize("cores", list(numbers), ids="{}cores".format)


@pytest.fixture(scope="session")
def _mcore_devices() -> Iterator[dict[frozenset[Any], "Device"]]:
    devices: dict[frozenset[Any], Device] = {}
    yield devices
    for device in devices.values():
        device.close()


@pytest.fixture
def mcore_device(
    request: pytest.FixtureRequest, _mcore_devices: dict[frozenset[Any], "Device"]
) -> Iterator["Device"]:
    """The current device during the test. Its processes stay warm for the next one.

    Meanwhile `np.empty` and the like return poison, and never an earlier test's result.
    """
    from mcore import Device
    from mcore.runtime.gm.host_poison import poisoned_allocations

    settings = {name: value for name, value in _settings(request.node).items() if name != "cores"}
    try:
        key = frozenset(settings.items())
        device = _mcore_devices.pop(key) if key in _mcore_devices else Device(**settings)
    except (TypeError, ValueError) as error:
        raise _bad_marker(error) from None
    _mcore_devices[key] = device
    if len(_mcore_devices) > _WARM:
        _mcore_devices.pop(next(iter(_mcore_devices))).close()
    with device.current(), poisoned_allocations() if device.arithmetic else nullcontext():
        yield device


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """Show findings under the test's own line, without the frames that carried them there."""
    findings, failure = sys.modules.get("mcore.findings"), call.excinfo
    if not (findings and failure) or item.config.option.fulltrace:
        return
    if failure.errisinstance((findings.KernelError, findings.KernelWarning)):
        entry = failure.tb
        while following := entry.tb_next:
            if following.tb_frame.f_code.co_filename.startswith(_PACKAGE):
                entry.tb_next = following.tb_next
            else:
                entry = following

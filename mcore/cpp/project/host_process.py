"""Running an operator's host functions, each in a new process, whose `main` is main.cpp."""

import json
import os
import signal
import struct
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcore.chip import Chip
from mcore.cpp.bindings.data_types import FORMATS, TYPES_BY_NAME
from mcore.cpp.bindings.platform import platform_entries
from mcore.cpp.project.definition import Attribute, Definition, Port
from mcore.cpp.project.host_build import UNDEFINED_AT, UNDEFINED_BYTES, HostProgram
from mcore.cpp.project.tensor_spec import Refused, TensorSpec, stored
from mcore.cpp.project.tiler_socket import tiler_socket
from mcore.cpp.toolchain import build, line_table
from mcore.findings import NOWHERE, Finding, Frame, KernelError, Site, Stack
from mcore.runtime.device import Device

TIME_LIMIT = 5.0
"""Seconds of processor time for one host function, unless the device's timeout is shorter."""

_DEVICE_AT, _DEVICE_BYTES = 0x100000, 0x4000
"""The host sees each input's GM at addresses of its own, where no memory is mapped."""

_FUNCTIONS = {
    "describe": "the operator's definition",
    "types": "the type inference",
    "shapes": "the shape inference",
    "tile": "the tiling function",
}
_SIGNALS = {
    signal.SIGSEGV: "a segmentation fault",
    signal.SIGBUS: "a bus error",
    signal.SIGFPE: "an integer division by zero",
    signal.SIGILL: "an illegal instruction",
    signal.SIGTRAP: "a trap",
    signal.SIGABRT: "a call of abort",
    0: "a call of exit",
}
_TOOLKIT_NAMESPACES = {"AscendC", "error_message", "fe", "ge", "gert", "op", "tuningtiling"}
_ITEMS = {"bool": np.bool_, "int": np.int64, "float": np.float32}

Tensors = Sequence[Sequence[TensorSpec]]
"""For each port, its tensors: none, one, or a dynamic port's many."""


def _idle_limit(limit: float) -> float:
    """The wall time after which a function that only waits is stopped."""
    return 6 * max(limit, 1)


def _words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def _counted(data: bytes) -> bytes:
    return _words(len(data)) + data


def _tensors(ports: Sequence[Port], tensors: Tensors, keeps_places: bool) -> Iterable[bytes]:
    yield _words(len(ports))
    for index, (port, specs) in enumerate(zip(ports, tensors, strict=True)):
        yield _words(-1 if keeps_places and port.kind == "optional" and not specs else len(specs))
        for spec in specs:
            form, origin = spec.format or "ND", spec.origin_shape or spec.shape
            yield _words(TYPES_BY_NAME[spec.dtype].number)
            yield _words(FORMATS.index(form), len(spec.shape), *spec.shape)
            yield _words(FORMATS.index(spec.origin_format or form), len(origin), *origin)
            if spec.view:
                yield _words(True, len(spec.shape), *spec.view.strides, spec.view.offset)
            else:
                yield _words(False)
            if not port.value_dependent or spec.in_gm:
                yield _words(False, _DEVICE_AT + _DEVICE_BYTES * index)
            elif spec.data is None:
                yield _words(False, 0)
            else:
                yield _words(True) + _counted(stored(spec.data).tobytes())


def _attribute(attribute: Attribute, value: Any) -> bytes:
    def packed(value: Any, depth: int) -> bytes:
        if depth > 1:
            return _words(len(value)) + b"".join(packed(item, depth - 1) for item in value)
        if attribute.item == "str":
            return _counted(value.encode())
        with np.errstate(over="ignore"):
            data = _counted(np.array(value, _ITEMS[attribute.item]).tobytes())
        return _words(len(value)) + data if depth else data

    return _words(attribute.depth) + packed(value, attribute.depth)


class _WantsContents(Exception):
    """A function read the contents of this input, and must be called again with them."""

    def __init__(self, index: int) -> None:
        self.index = index


class HostProcess:
    def __init__(
        self,
        program: HostProgram,
        failures: Sequence[build.BuildError] = (),
        has_own_aclnn: bool = False,
    ) -> None:
        """`failures` are the errors of borrowed units, which may be why a symbol is undefined.

        A hand-written aclnn layer may keep any input on the host, whatever the definition says.
        """
        self.program, self._failures, self._has_own_aclnn = program, failures, has_own_aclnn

    def describe(self, chip: Chip) -> dict[str, Any]:
        return self._run("describe", b"", chip, None, None)

    def call(
        self,
        function: str,
        definition: Definition,
        inputs: Tensors,
        outputs: Tensors,
        attributes: dict[str, Any],
        device: Device,
        chip: Chip | None = None,
        keeps_places: bool = False,
    ) -> dict[str, Any]:
        """Raises `Refused` if the function does not succeed, and `KernelError` if it dies."""
        request = [
            _counted(definition.name.encode()),
            *_tensors(definition.inputs, inputs, keeps_places),
            *_tensors(definition.outputs, outputs, keeps_places),
            _words(len(definition.attributes)),
            *(_attribute(each, attributes[each.name]) for each in definition.attributes),
            _words(device.deterministic),
        ]
        chip = chip or device.chip
        try:
            answer = self._run(function, b"".join(request), chip, device.timeout, definition)
        except _WantsContents as wanted:
            ports = list(definition.inputs)
            ports[wanted.index] = replace(ports[wanted.index], value_dependent=True)
            definition = replace(definition, inputs=tuple(ports))
            return self.call(
                function, definition, inputs, outputs, attributes, device, chip, keeps_places
            )
        if answer["status"]:
            said = "\n  ".join(["", *answer["log"]]) or " it logged nothing"
            message = f"{_FUNCTIONS[function]} of {definition.name} refused this case:{said}"
            raise Refused(message, answer["log"])
        return answer

    def _run(
        self,
        function: str,
        request: bytes,
        chip: Chip,
        timeout: float | None,
        definition: Definition | None,
    ) -> dict[str, Any]:
        limit = max(min(timeout or TIME_LIMIT, TIME_LIMIT), 1e-3)
        idle = _idle_limit(limit)
        command = [str(self.program.path), str(limit), str(idle), platform_entries(chip)]
        who = _FUNCTIONS[function]
        try:
            request = _counted(function.encode()) + request
            with tiler_socket() as tilers:
                done = subprocess.run(
                    command,
                    input=request,
                    capture_output=True,
                    timeout=2 * idle,
                    pass_fds=[tilers],
                    env=os.environ | {"MCORE_TILERS": str(tilers)},
                )
        except subprocess.TimeoutExpired:
            raise KernelError([Finding("deadlock", f"{who} does not end", fatal=True)]) from None
        printed = done.stderr.decode(errors="replace").splitlines()
        lines = done.stdout.decode(errors="replace").split("\n")[:-1]
        answers = [json.loads(line) for line in lines]
        log = [_logged(each) for each in answers if "log" in each]
        if not answers or "log" in answers[-1]:
            message = f"{who} ended its process with status {done.returncode}"
            raise KernelError([Finding("crash", message, detail="\n".join(printed), fatal=True)])
        answer: dict[str, Any] = answers[-1] | {"log": log}
        if "signal" in answer:
            raise self._crash_error(who, answer | {"log": log + printed[-10:]}, limit, definition)
        if answer.get("status"):
            log += printed
        elif printed:
            print(*printed, sep="\n", file=sys.stdout)
        return answer

    def _crash_error(
        self, who: str, answer: dict[str, Any], limit: float, definition: Definition | None
    ) -> Exception:
        number, address, stack = answer["signal"], answer["address"], self.stack(answer["calls"])
        kind, detail, fix = "crash", answer["log"], ""
        if number in (signal.SIGPROF, signal.SIGALRM):
            seconds = limit if number == signal.SIGPROF else _idle_limit(limit)
            kind, message = "deadlock", f"{who} was still running after {seconds:g} s"
        elif answer["thrown"]:
            message = f"{who} ended with an uncaught C++ exception: {answer['thrown']}"
        else:
            message = f"{who} ended with {_SIGNALS[number]}"
        if number == signal.SIGSEGV:
            symbols, inputs = self.program.undefined, definition.inputs if definition else ()
            if 0 <= (index := (address - UNDEFINED_AT) // UNDEFINED_BYTES) < len(symbols):
                return self._undefined(symbols[index], stack)
            if 0 <= (index := (address - _DEVICE_AT) // _DEVICE_BYTES) < len(inputs):
                if self._has_own_aclnn and not inputs[index].value_dependent:
                    return _WantsContents(index)
                message = f"{who} reads the contents of {inputs[index].name}, which are in GM"
                fix = "declare the input with ValueDepend, so that the host gets a copy"
                if inputs[index].host_array:
                    fix = "call the form of GetWorkspaceSize that takes this input as an array"
            elif address < UNDEFINED_AT:
                detail = [*detail, "through a null pointer"]
        finding = Finding(kind, message, (Site(stack, "host"),), "\n".join(detail), fix, fatal=True)
        return KernelError([finding])

    def _undefined(self, symbol: str, stack: Stack) -> build.BuildError:
        if symbol.partition("::")[0] in _TOOLKIT_NAMESPACES:
            return build.Unsupported({symbol.partition("(")[0]: "the toolkit's host libraries"})
        if self._failures:
            return _not_borrowed(symbol, self._failures)
        return build.BuildError(
            f"the source is wrong: {stack[0]}: undefined reference to {symbol}",
            "if it is defined outside op_host, give that file with sources=",
        )

    def stack(self, return_addresses: Sequence[int]) -> Stack:
        """The user's lines among these calls. It runs addr2line, so it is kept for findings."""
        calls = "".join(f"{address - 1:#x}\n" for address in return_addresses)
        answers = build.tool(["addr2line", "-fC", "-e", self.program.path], calls).splitlines()
        frames = (line_table.frame(*answer) for answer in zip(answers[::2], answers[1::2]))
        return tuple(Frame(*frame) for frame in frames if frame) or NOWHERE


def _not_borrowed(symbol: str, failures: Sequence[build.BuildError]) -> build.Unsupported:
    """mcore chose the files that failed, which the repository may build otherwise or not at all."""
    if isinstance(failures[0], build.Unsupported):
        return failures[0]
    name = symbol.partition("(")[0]
    advice = "give its file with sources=, and any macros that the file needs with defines="
    output = (
        f"{advice}\nof the files that mcore tried, this one did not build:\n{failures[0].output}"
    )
    return build.Unsupported({name: "host code from elsewhere in the repository"}, output)


def _logged(entry: dict[str, Any]) -> str:
    place = f"{os.path.basename(entry['file'])}:{entry['line']}: " if entry["file"] else ""
    return place + str(entry["log"]).strip()

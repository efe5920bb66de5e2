"""The streams and events of `torch.npu`, which order work as those of acl do."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from mcore.cpp.extension.host import DEFAULT_STREAM, TorchHost


def members(host: TorchHost) -> dict[str, Any]:
    """The classes and functions of `torch.npu` for streams and events, by name."""
    handles = count(DEFAULT_STREAM + 16, 16)

    class Event:
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self._handle = next(handles)

        def record(self, stream: "Stream | None" = None) -> None:
            with host.lock:
                host.record_event(self._handle, (stream or current_stream()).npu_stream)

        def wait(self, stream: "Stream | None" = None) -> None:
            with host.lock:
                host.wait_event((stream or current_stream()).npu_stream, self._handle)

        def synchronize(self) -> None:
            with host.lock:
                host.synchronise_event(self._handle)

        def query(self) -> bool:
            with host.lock:
                return not host.event_busy(self._handle)

        def elapsed_time(self, end_event: "Event") -> float:
            """The emulator's milliseconds, not the chip's."""
            return (host.event_time(end_event._handle) - host.event_time(self._handle)) / 1e6

    class Stream:
        def __init__(self, *args: Any, stream_ptr: int = 0, **kwargs: Any) -> None:
            self.npu_stream = stream_ptr or next(handles)

        def __eq__(self, other: object) -> bool:
            return isinstance(other, Stream) and other.npu_stream == self.npu_stream

        def __hash__(self) -> int:
            return self.npu_stream

        def record_event(self, event: Event | None = None) -> Event:
            (event := event or Event()).record(self)
            return event

        def wait_event(self, event: Event) -> None:
            event.wait(self)

        def wait_stream(self, other: "Stream") -> None:
            other.record_event().wait(self)

        def synchronize(self) -> None:
            with host.lock:
                host.synchronise_stream(self.npu_stream)

        def query(self) -> bool:
            with host.lock:
                return not host.stream_busy(self.npu_stream)

    def current_stream(device: Any = None) -> Stream:
        return Stream(stream_ptr=host.current.stream)

    def set_stream(stream: Stream) -> None:
        host.current.stream = stream.npu_stream

    @contextmanager
    def stream(stream: Stream | None) -> Iterator[None]:
        before = current_stream()
        set_stream(stream or before)
        try:
            yield
        finally:
            set_stream(before)

    def synchronize(device: Any = None) -> None:
        with host.lock:
            host.synchronise_device()

    def default_stream(device: Any = None) -> Stream:
        return Stream(stream_ptr=DEFAULT_STREAM)

    named = Event, Stream, current_stream, default_stream, set_stream, stream, synchronize
    return {each.__name__: each for each in named}

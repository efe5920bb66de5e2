"""Answering the routines' tilers for an operator's host process, while that runs."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from threading import Thread


def _serve(ours: socket.socket) -> None:
    with suppress(OSError):  # The host process may die at any time.
        while request := ours.recv(1 << 16):
            answer = import_module("mcore.cpp.bindings.tilers").answer(request.decode())
            ours.send(answer.encode() + b"\0")


@contextmanager
def tiler_socket() -> Iterator[int]:
    """The file descriptor that the process is to inherit."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    thread = Thread(target=_serve, args=[ours], daemon=True)
    thread.start()
    with ours, theirs:
        try:
            yield theirs.fileno()
        finally:
            ours.shutdown(socket.SHUT_RDWR)
            thread.join()

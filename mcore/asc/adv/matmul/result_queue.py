"""The results that a cube core computes ahead of its vector core, into the workspace."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from mcore.asc.adv.matmul.link import MAX_UNANSWERED, Link, whole_blocks
from mcore.asc.adv.matmul.requests import Request
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor


class Result(NamedTuple):
    requests: Sequence[Request]
    address: GlobalAddress
    size: int
    """In elements."""


class ResultQueue:
    """The results that are yet to be taken, oldest first."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.results: deque[Result] = deque()
        self.tickets: deque[int] = deque()
        """The message numbers of those whose requests have been sent."""

    def send(self, most: int = MAX_UNANSWERED, joint: bool = False) -> None:
        """Send requests, until `most` of the results have been asked for."""
        while len(self.tickets) < min(len(self.results), most):
            self.tickets.append(self._link.send(self.results[len(self.tickets)].requests, joint))

    def clear(self) -> None:
        """Forget the results. Those that were not taken are still computed."""
        self.send(len(self.results))
        self.results.clear()
        self.tickets.clear()

    def take(self, tensor: LocalTensor | None) -> GlobalTensor:
        """Wait for the oldest result, and start to copy it to the tensor in UB if there is one."""
        _, address, size = self.results.popleft()
        self._link.wait(self.tickets.popleft())
        self.send()
        if tensor is not None:
            self._link.fetch(tensor, address, min(whole_blocks(tensor), size))
        result = GlobalTensor()
        result.set_global_buffer(address, size)
        return result

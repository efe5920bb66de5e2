"""The settings that a vector core has gathered for its next request."""

from mcore.core.core import running


class UnsentSettings:
    """A vector core sends what it has set only when a product begins.

    On the 910B a few calls are sent at once, in the same message, and that loses what it held.
    """

    def __init__(self) -> None:
        self.operands: set[str] = set()
        """Those of "a", "b" and "bias" that were set since the last product began."""
        self._others: set[str] = set()
        """Likewise "the share" and "the scale", if they were given a new value."""
        self._lost: dict[str, str] = {}
        """Those of both that the library has lost, and the call that lost each."""

    def set_operand(self, role: str) -> None:
        self._lost.pop(role, None)
        self.operands.add(role)

    def drop_operand(self, role: str) -> None:
        self._lost.pop(role, None)
        self.operands.discard(role)

    def set_other(self, what: str, is_new: bool) -> None:
        self._lost.pop(what, None)
        if is_new:
            self._others.add(what)

    def lose(self, call: str) -> None:
        self._lost |= dict.fromkeys(self.operands | self._others, call)

    def send(self) -> None:
        """Begin a product, and report a setting that it lacks."""
        if self._lost:
            what, call = min(self._lost.items())
            running.core.report(
                "parameter",
                f"{call} came after {what} was set, and on a vector core that undoes the setting",
                help=f"call {call} before the calls that set tensors, the share and the scale",
            )
        self.operands, self._others, self._lost = set(), set(), {}

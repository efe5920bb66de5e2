"""The ends between which a queue can lead, and the events that hand its buffers over."""

from mcore.findings import Fault
from mcore.operands.enums import MEMORY_OF, HardEvent, TPosition

_P = TPosition

ENDS = {
    **{position: (_P.GM, position) for position in (_P.VECIN, _P.A1, _P.B1, _P.C1, _P.TSCM)},
    _P.VECOUT: (_P.VECOUT, _P.GM),
    _P.VECCALC: (_P.VECCALC, _P.VECCALC),
    _P.A2: (_P.A1, _P.A2),
    _P.B2: (_P.B1, _P.B2),
    _P.C2: (_P.C1, _P.C2),
    _P.CO1: (_P.CO1, _P.CO2),
    _P.C2PIPE2GM: (_P.B1, _P.C2PIPE2GM),
}
"""The two ends of a queue that is named by one position."""

_HANDOVER = {
    ("GM", "UB"): ("MTE2", "V"),
    ("UB", "GM"): ("V", "MTE3"),
    ("UB", "UB"): ("MTE2", "MTE3"),
    ("UB", "L1"): ("MTE3", "MTE1"),
    ("GM", "L1"): ("MTE2", "MTE1"),
    ("GM", "L0A"): ("MTE2", "M"),
    ("GM", "L0B"): ("MTE2", "M"),
    ("L1", "L0A"): ("MTE1", "M"),
    ("L1", "L0B"): ("MTE1", "M"),
    ("L1", "BT"): ("MTE1", "M"),
    ("L1", "FB"): ("MTE1", "FIX"),
    ("L0C", "GM"): ("M", "FIX"),
}
"""The pipes that fill and drain a queue's buffers. They depend on its ends alone."""

_EVENTS = {
    ends: (HardEvent[f"{fills}_{drains}"], HardEvent[f"{drains}_{fills}"])
    for ends, (fills, drains) in _HANDOVER.items()
}


def events_between(src: TPosition, dst: TPosition) -> tuple[HardEvent, HardEvent]:
    """The event that announces a filled buffer, and the one that announces an emptied one."""
    ends = MEMORY_OF.get(src, ""), MEMORY_OF.get(dst, "")
    if ends not in _EVENTS:
        raise Fault("parameter", f"no queue leads from {_P(src).name} to {_P(dst).name}")
    return _EVENTS[ends]

"""The figures of the timing model. docs/timing.md gives the source of each."""

from dataclasses import dataclass, replace
from math import isfinite

from mcore.arch import A2, A5
from mcore.chip import Chip

_DIVISORS = ("_bytes", "_per_cycle", "_requests", "_efficiency")


@dataclass(frozen=True)
class Timing:
    """How fast a chip is, beyond what `Chip` says. The defaults describe the 910B family.

    `Timing.of(chip)` gives a chip's figures, and `dataclasses.replace` makes variants.
    """

    warm_l2: bool = False
    """Whether an identical launch came just before. Otherwise L2 and the TLBs start empty."""

    launch_ns: float = 1280
    dispatch_ns: float = 15
    """The time to start one block on one core. Cores are started one after another."""
    cold_start_ns: float = 194
    """What each core adds to that without `warm_l2`, for its page tables and the kernel's code."""

    issue_cycles: float = 1.85
    """Scalar work for a flag or barrier. Other calls take a few times that, as `program` says."""
    scalar_cycles: float = 9.38
    """A scalar load that hits, with the arithmetic around it."""
    scalar_store_cycles: float = 4.7
    """The same for a store."""
    scalar_latency_cycles: float = 14.6
    """The wait for a scalar load. The loads of one turn of a loop wait together."""
    flag_cycles: float = 5
    signal_ns: float = 250
    """From a cross-core flag's last set to the end of its wait, plus `turn_ns` for each sender."""

    vector_latency_cycles: float = 22
    counter_mode_cycles: float = 23.6
    """What a count form on the 910B takes of V to turn counter mode on and off."""
    cube_issue_cycles: float = 10
    cube_latency_cycles: float = 52
    copy_latency_cycles: float = 40
    """The latency of a copy that stays inside the core."""
    l0a_bytes_per_cycle: float = 256
    l0b_bytes_per_cycle: float = 128
    table_bytes_per_cycle: float = 32
    """The rate of copies into BT and FB."""
    local_bytes_per_cycle: float = 256
    """The rate of any other copy or fill inside the core."""

    transfer_cycles: float = 21
    """The fewest cycles for which a transfer to or from GM occupies its pipe."""
    ub_load_bytes_per_cycle: float = 79.4
    l1_load_bytes_per_cycle: float = 120
    l1_contention: float = 0.658
    """The cycles that loads into L1 lose for each cycle in which MTE1 reads it."""
    store_bytes_per_cycle: float = 50.7
    fixpipe_bytes_per_cycle: float = 115
    vector_requests: float = 41.7
    """Requests that a pipe of a vector core keeps in flight."""
    cube_requests: float = 60
    request_bytes: int = 512
    """The most that one request moves. Cores take turns at the same aligned piece of this size."""
    hit_ns: float = 130
    ub_hit_ns: float = 83
    """What takes the place of `hit_ns` on a vector core."""
    miss_ns: float = 267
    store_ns: float = 90
    turn_ns: float = 11.8
    """What each further core adds when several use one address at once."""
    narrow_turn_ns: float = 51.3
    """For how long a store of less than a sector keeps its line from other cores.

    It reads and then writes the line. Such a load takes half as long.
    """

    line_bytes: int = 512
    """What a miss brings into L2."""
    refetch: float = 1.09
    """The further lines that HBM delivers for each burst that straddles one more than it must."""
    l2_bytes_per_cycle: float = 3230
    hbm_efficiency: float = 0.941
    """The rate that reads reach, over `Chip.hbm_gb_per_s`."""
    page_cost: float = 50.4
    """The cost of opening a page of HBM for a load, in bytes read."""
    turnaround: float = 0.626
    """The further cost of a byte written to HBM between reads, in bytes read."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            divisor = name.endswith(_DIVISORS)
            if not isfinite(value) or value < 0 or (divisor and not value):
                wanted = "positive" if divisor else "zero or more"
                raise ValueError(f"{name} must be {wanted}, not {value!r}")

    def cold_start(self, cores: int) -> float:
        """The nanoseconds that so many cores lose to empty caches at the start of a launch."""
        return 0 if self.warm_l2 else cores * self.cold_start_ns

    @staticmethod
    def of(chip: str | Chip) -> "Timing":
        return _BY_ARCH[Chip.of(chip).arch]


_BY_ARCH = {
    A2: Timing(),
    A5: replace(
        Timing(),
        launch_ns=1100,
        cold_start_ns=0,
        scalar_latency_cycles=7.55,
        ub_hit_ns=130,
        vector_latency_cycles=31,
        cube_issue_cycles=5,
        cube_latency_cycles=87,
        copy_latency_cycles=27,
        l0b_bytes_per_cycle=256,
        transfer_cycles=39,
        ub_load_bytes_per_cycle=93.4,
        l1_load_bytes_per_cycle=121,
        store_bytes_per_cycle=47,
        fixpipe_bytes_per_cycle=93,
        vector_requests=71,
        cube_requests=117,
        refetch=0.303,
        miss_ns=334,
        store_ns=168,
        turn_ns=1.42,
        line_bytes=128,
        l2_bytes_per_cycle=3190,
        hbm_efficiency=1.03,
        page_cost=14.7,
        turnaround=0.528,
        l1_contention=0.8,
    ),
}

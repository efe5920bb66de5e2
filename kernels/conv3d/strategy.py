"""Random convolutions for the stress test: small, awkward, and with some modes forced."""

from typing import Any

from kernels.conv3d.modes import CHOICES, Modes


def cases() -> Any:
    from hypothesis import strategies as st

    @st.composite
    def case(draw: st.DrawFn) -> dict[str, Any]:
        pointwise = draw(st.integers(0, 4)) == 4
        groups = 1 if pointwise else draw(st.sampled_from([1, 1, 2, 3, 9]))
        cin, cout = (draw(st.integers(1, 70 // groups)) for _ in range(2))
        axes = []
        for longest in (4, 12, 20):
            most = 1 if pointwise else 3
            taps, stride, dilation = (draw(st.integers(1, most)) for _ in range(3))
            before, after = (draw(st.integers(0, 2 * (most - 1))) for _ in range(2))
            least = max((taps - 1) * dilation + 1 - before - after, 1)
            size = draw(st.integers(least, max(least, longest)))
            axes.append((size, taps, stride, dilation, before, after))
        sizes, kernel, strides, dilations, befores, afters = zip(*axes)
        choices = {name: st.sampled_from(values) for name, values in CHOICES.items()}
        if not pointwise:
            del choices["pointwise"]
        return {
            "shape": (draw(st.integers(1, 3)), groups * cin, *sizes),
            "weight_shape": (groups * cout, cin, *kernel),
            "stride": strides,
            "padding": tuple(pad for pair in zip(befores, afters) for pad in pair),
            "dilation": dilations,
            "groups": groups,
            "with_bias": draw(st.booleans()),
            "dtype": draw(st.sampled_from(["float16", "bfloat16"])),
            **draw(st.fixed_dictionaries({}, optional=choices).filter(_compatible)),
        }

    return case()


def _compatible(modes: dict[str, Any]) -> bool:
    try:
        Modes(**modes)
    except ValueError:
        return False
    return True

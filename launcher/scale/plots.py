"""Figures of scaling studies. matplotlib is an extra, and loads only here."""

import io
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from launcher import files
from launcher.scale.study import Point

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ".png", ".svg", ".pdf"
_MARKERS = "osD^vP*X"
_PANELS = {
    "chip_us": "Chip time in microseconds, estimated",
    "speedup": "Speed-up on the chip, estimated",
    "host_seconds": "Host wall time in seconds, measured",
}


def check(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"{path}: a plot is one of {', '.join(_FORMATS)}")
    if not find_spec("matplotlib"):
        raise ValueError("a plot needs matplotlib: pip install 'mcore-emulator[plot]'")


def of_study(title: str, points: Sequence[Point]) -> "Figure":
    """Curves over the core count, or bars if there is only one count."""
    timed = [point for point in points if point.chip_us]
    if len({point.cores for point in timed}) > 1:
        series = defaultdict(list)
        for point in timed:
            series[point.setting].append(point)
        return curves(title, series, list(_PANELS))
    figure = _figure(title, 8, 1.5 + 0.3 * len(timed))
    axes = figure.subplots()
    bars = axes.barh(range(len(timed)), [point.chip_us or 0 for point in timed])
    axes.bar_label(bars, [f" {point.chip_us:,.1f}  {point.limit}" for point in timed])
    axes.set_yticks(range(len(timed)), [_literal(point.label) for point in timed])
    axes.set_xlabel(_PANELS["chip_us"])
    axes.margins(x=0.3)
    axes.invert_yaxis()
    return figure


def curves(title: str, series: Mapping[str, Sequence[Point]], panels: Sequence[str]) -> "Figure":
    """A panel for each of those fields of a point, with a curve for each series."""
    from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

    figure = _figure(title, 4.4 * len(panels), 4.2 + 0.25 * len(series) / len(panels))
    counts = sorted({point.cores for points in series.values() for point in points})
    ticks = [n for n, after in zip(counts, [*counts[1:], 0]) if not n < after < 1.2 * n]
    for axes, key in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels):
        for index, (name, points) in enumerate(series.items()):
            x, y = zip(*sorted((point.cores, vars(point)[key]) for point in points))
            marker = _MARKERS[index % len(_MARKERS)]
            axes.plot(x, y, marker=marker, markersize=4, label=_literal(name))
        if key == "speedup":
            ideal = [count / counts[0] for count in counts]
            axes.plot(counts, ideal, ":", color="gray", label="linear", zorder=1)
            figure.legend(
                *axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(panels)
            )
        axes.set_xscale("log")
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
        if key == "host_seconds":
            axes.set_ylim(bottom=0)
        else:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_minor_locator(NullLocator())
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.set_title(_PANELS[key], fontsize="medium")
        axes.set_xlabel("cores (blocks)")
        axes.grid(alpha=0.3)
    return figure


def save(figure: "Figure", path: Path) -> None:
    with files.replacing(path) as file:
        figure.savefig(file, format=path.suffix.lower()[1:], dpi=110)


def as_svg(figure: "Figure") -> bytes:
    """Text stays text, so the browser's fonts draw what matplotlib's lack, such as Chinese."""
    from matplotlib import rc_context

    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image := io.BytesIO(), format="svg")
    return image.getvalue()


def _figure(title: str, width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    figure.suptitle(_literal(title))
    return figure


def _literal(text: str) -> str:
    """matplotlib reads text between dollar signs as a formula."""
    return text.replace("$", r"\$")

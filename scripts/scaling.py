"""Run the scaling study for every operator, and draw the figure of docs/timing.md."""

import argparse
from pathlib import Path

import mcore
from launcher import console, operators
from launcher.scale import plots, study
from mcore.testing import Problem

FIGURE = Path(__file__).resolve().parent.parent / "docs" / "scaling.png"
CASES = {"conv3d": "r3d18_layer1"}
"""In place of a default case that is over in a few microseconds."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", default=operators.shipped())
    parser.add_argument("--plot", type=Path, default=FIGURE, help="by default, docs/scaling.png")
    args = parser.parse_args()
    plots.check(args.plot)
    series = {}
    for name, operator in map(operators.load, args.operators):
        chip = mcore.Chip.of(operator.chips[0])
        case = CASES.get(name, operator.default)
        points = [study.Point(cores) for cores in study.usual_counts(operator, chip)]
        with console.progress("run", name) as show, mcore.Device(chip, profile=True) as device:
            study.run(Problem(operator, case), device, points, show)
        if wrong := [point for point in points if point.status != study.OK]:
            print(f"{name} {wrong[0].status} with {wrong[0].label}: {wrong[0].detail}")
            return 1
        last = points[-1]
        print(f"{name}, {case} on {chip.name}")
        print("  " + "  ".join(f"{point.cores}: {point.chip_us:,.1f} us" for point in points))
        print(f"  {last.speedup:.1f} times as fast on {last.cores} cores. {last.detail}")
        family = chip.arch.name
        series[f"{name}, {family} (limit: {last.limit})"] = points
    title = "A realistic case of each operator, from one core to all"
    plots.save(plots.curves(title, series, ["chip_us", "speedup"]), args.plot)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())

"""The geometry of the page's charts. They are HTML, CSS and SVG, so their labels are escaped text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.pages.wording import relative

MOST_STEPS = 5
MOST_PATTERNS, MOST_LINES = 10, 18
OUTLIER = 3.0
WIDEST_COVERAGE = 0.3


@dataclass(frozen=True)
class Axis:
    """From `first` to `last` round steps."""

    first: int
    last: int
    step: float

    @classmethod
    def around(cls, values: Iterable[float], least: float = 0.01) -> "Axis":
        low, high = min(values := list(values)), max(values)
        rough = (max(high - low, least) or abs(high) or 1) / MOST_STEPS
        decade = 10 ** math.floor(math.log10(rough))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= rough * (1 - 1e-9))
        first = math.floor(low / step + 1e-9)
        return cls(first, max(math.ceil(high / step - 1e-9), first + 1), step)

    @property
    def ticks(self) -> list[float]:
        return [k * self.step for k in range(self.first, self.last + 1)]

    def holds(self, value: float) -> bool:
        return value <= self.last * self.step * (1 + 1e-9)

    def place(self, value: float) -> float:
        """In percent of the chart's width."""
        return round(100 * (value / self.step - self.first) / (self.last - self.first), 2)

    def at(self, value: float) -> float:
        """The `place`, stopping at the chart's edges."""
        return min(max(self.place(value), 0.0), 100.0)


def change_axis(differences: Sequence[Record], *, outliers: bool = True) -> Axis:
    """For relative changes in loss. Without `outliers`, the few far larger than the rest run off its end."""
    lows, highs = (
        [relative(line) + side * relative(line, "margin") for line in differences] for side in (-1, 1)
    )
    if not outliers:
        highs = [high for high in highs if high <= OUTLIER * median(map(abs, highs))]
    return Axis.around([min(0, *lows), max(0, *highs)])


def importance_axis(lines: Sequence[Record]) -> Axis:
    """A negative importance is noise, and stops at the edge."""
    return Axis.around([0, *(max(line["importance"] + (line["margin"] or 0), 0) for line in lines)])


def coverage_axis(lines: Sequence[Record], level: float) -> Axis:
    """The interval of a very few rows may run off it."""
    ends = [min(line["coverage"], max(line["lower"] or 1, level - WIDEST_COVERAGE)) for line in lines]
    return Axis.around([1, max(level - 0.1, 0), *ends])


def calibration_axis(bins: Sequence[Record], is_risk: bool) -> Axis:
    """For both sides. A wide interval may run off it."""
    values = [value for part in bins for value in (part["predicted"], part["observed"]["value"])]
    low, high = min(values), max(values)
    room = 0.1 * (high - low)
    return Axis.around(
        [0, min(high + room, 1)] if is_risk else [low - room * (low < 0 or low > room), high + room], 0
    )


def bin_coverage_axis(bins: Sequence[Record], level: float) -> Axis:
    return coverage_axis([part["coverage"] | {"coverage": part["coverage"]["value"]} for part in bins], level)


def decision_axes(curve: Record) -> tuple[Axis, Axis]:
    """No strategy's net benefit passes the share of events, and far below 0 it is of no interest."""
    events, points = curve["observed"], curve["decision"]
    lowest = max(min(-events / 10, *(point["model"] for point in points)), -events / 2)
    return Axis.around([0, points[-1]["threshold"]], 0), Axis.around([lowest, events], 0)


def polyline(x: Axis, y: Axis, points: Sequence[Record], x_key: str, y_key: str) -> str:
    return " ".join(f"{x.place(point[x_key])},{y.place(point[y_key])}" for point in points)


def by_subgroup(scores: Sequence[Record]) -> list[Record]:
    """A line for each subgroup, with its `metrics` by name."""
    lines: dict[tuple[str, str], Record] = {}
    for line in scores:
        lines.setdefault((line["by"], line["group"]), line | {"metrics": {}})["metrics"][line["metric"]] = (
            line
        )
    return list(lines.values())


def alike_columns(content: Record) -> list[Record]:
    """The columns with gaps. Those whose figures are all the same share a line, under their `names`."""
    alike: dict[tuple[object, ...], Record] = {}
    for line in content["columns"]:
        # Without the target's means, equal rates do not show that the gaps are the same.
        figures = (
            line["missing"],
            line["when_missing"],
            line["hides"],
            line["differs"] is None and line["column"],
        )
        alike.setdefault(figures, line | {"names": []})["names"].append(line["column"])
    return [line for line in alike.values() if line["missing"]]


class Grid(NamedTuple):
    """lines : columns that look alike in these patterns, and whether each pattern lacks them."""

    patterns: Sequence[Record]
    lines: list[tuple[list[str], tuple[bool, ...]]]
    n_hidden: int


def pattern_grid(content: Record) -> Grid:
    patterns = content["patterns"][:MOST_PATTERNS]
    lacking = [set(pattern["missing"]) for pattern in patterns]
    alike: dict[tuple[bool, ...], list[str]] = {}
    for name in (line["column"] for line in content["columns"]):
        alike.setdefault(tuple(name in missing for missing in lacking), []).append(name)
    lines = [(names, marks) for marks, names in alike.items() if any(marks)]
    return Grid(patterns, lines[:MOST_LINES], sum(len(names) for names, _ in lines[MOST_LINES:]))

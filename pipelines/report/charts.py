"""Where things go in the page's charts: F1 upwards, against something on a logarithmic axis."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from pipelines.report.rallies import Interval

_LINE_HEIGHT = 15
_LETTER_WIDTH = 7.5


class Series(NamedTuple):
    name: str
    points: list[tuple[float, float]]
    interval: Interval | None = None
    """Of the last point."""


class Label(NamedTuple):
    series: Series
    x: float
    y: float


@dataclass
class Chart:
    left: ClassVar = 56
    right: ClassVar = 820
    top: ClassVar = 28
    bottom: ClassVar = 330

    series: list[Series]
    marks: dict[str, float] = field(default_factory=dict)
    """Named places on the horizontal axis."""
    levels: dict[str, float] = field(default_factory=dict)
    """The F1 of models that have no place on that axis."""

    def __post_init__(self) -> None:
        xs, f1s = zip(*(point for series in self.series for point in series.points), strict=True)
        self.low, self.high = min([*xs, *self.marks.values()]) / 1.2, max([*xs, *self.marks.values()]) * 1.2
        lows = [series.interval[0] for series in self.series if series.interval]
        self.floor = max(math.floor((min([*f1s, *lows, *self.levels.values()]) - 0.02) * 10) / 10, 0)

    def x(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(self.left + share * (self.right - self.left), 1)

    def y(self, f1: float) -> float:
        return round(self.bottom - (f1 - self.floor) / (1 - self.floor) * (self.bottom - self.top), 1)

    def x_ticks(self) -> list[float]:
        steps: Iterable[float] = (1, 2, 5) if self.high / self.low > 10 else (1, 1.5, 2, 3, 4, 5, 7)
        ticks = (step * 10.0**power for power in range(-3, 6) for step in steps)
        return [tick for tick in ticks if self.low <= tick <= self.high]

    def y_ticks(self) -> list[float]:
        step = 10 if self.floor < 0.6 else 5
        return [percent / 100 for percent in range(round(self.floor * 100), 101, step)]

    def labels(self) -> list[Label]:
        """Each name beside its last point, moved down until it is clear of other names and points."""
        ends = [*self.series, *(Series(name, [(self.high, f1)]) for name, f1 in self.levels.items())]
        points = [(self.x(series.points[-1][0]), self.y(series.points[-1][1])) for series in ends]
        taken, placed = [(x - 5, x + 5, y) for x, y in points], []
        for series, (x, y) in sorted(zip(ends, points, strict=True), key=lambda end: end[1][1]):
            start, stop = x + 14, x + 14 + len(series.name) * _LETTER_WIDTH
            while any(
                left < stop and start < right and abs(y - at) < _LINE_HEIGHT for left, right, at in taken
            ):
                y += 1
            taken.append((start, stop, y))
            placed.append(Label(series, start, y))
        return placed

    def height(self) -> float:
        return max(self.bottom + 46, *(label.y + _LINE_HEIGHT for label in self.labels()))

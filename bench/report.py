"""Figures, and how they are printed."""

import math
import statistics
from dataclasses import dataclass


@dataclass
class Figure:
    name: str
    unit: str
    samples: list[float]
    floor: "Figure | None" = None
    # At most this: the ratio to the floor if there is one, or else the median.
    target: float | None = None
    # More is better, so the target is the least.
    is_rate: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def p90(self) -> float:
        return sorted(self.samples)[math.ceil(0.9 * len(self.samples)) - 1]

    @property
    def ratio(self) -> float | None:
        return self.median / self.floor.median if self.floor else None

    @property
    def meets_target(self) -> bool | None:
        if self.target is None:
            return None
        value = self.median if self.ratio is None else self.ratio
        return value >= self.target if self.is_rate else value <= self.target

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "unit": self.unit,
            "samples": len(self.samples),
            "median": round(self.median, 3),
            "p90": round(self.p90, 3),
            "floor": self.floor.name if self.floor else None,
            "ratio": None if self.ratio is None else round(self.ratio, 3),
            "target": self.target,
            "meets_target": self.meets_target,
        }

    def as_row(self) -> str:
        row = f"{self.name:<52}{self.median:>9.2f}{self.p90:>9.2f}  {self.unit:<13}"
        if self.ratio is not None:
            row += f"{self.ratio:.2f} of the floor  "
        if self.target is not None:
            bound = "at least" if self.is_rate else "at most"
            row += f"({bound} {self.target:g}: {'met' if self.meets_target else 'MISSED'})"
        return row.rstrip()


HEADING = f"{'':<52}{'median':>9}{'p90':>9}"

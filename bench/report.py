"""Figures: how they are timed, and printed."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

# The kernel goes on taking a deleted VM's namespaces apart after the delete has succeeded.
SETTLE_SECONDS = 0.2


def timed(action: Callable[[], object], rest_seconds: float = SETTLE_SECONDS) -> float:
    """In milliseconds."""
    time.sleep(rest_seconds)
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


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

    def percentile(self, rank: int) -> float:
        """Counted from the best sample, so that it is always the bad tail."""
        ordered = sorted(self.samples, reverse=self.is_rate)
        return ordered[math.ceil(rank * len(ordered) / 100) - 1]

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
            "p90": round(self.percentile(90), 3),
            "p99": round(self.percentile(99), 3),
            "floor": self.floor.name if self.floor else None,
            "ratio": None if self.ratio is None else round(self.ratio, 3),
            "target": self.target,
            "meets_target": self.meets_target,
        }

    def as_row(self) -> str:
        values = (self.median, self.percentile(90), self.percentile(99))
        row = f"{self.name:<52}{''.join(f'{value:>9.2f}' for value in values)}  {self.unit:<13}"
        if self.ratio is not None:
            row += f"{self.ratio:.2f} of the floor  "
        if self.target is not None:
            bound = "at least" if self.is_rate else "at most"
            row += f"({bound} {self.target:g}: {'met' if self.meets_target else 'MISSED'})"
        return row.rstrip()


HEADING = f"{'':<52}{'median':>9}{'p90':>9}{'p99':>9}"

"""Tells a real difference between groups of runs from noise.

A difference is real if its interval leaves out zero. The intervals are widened for the number of
comparisons (Bonferroni), so the chance that any noise at all is called real is at most about 5%.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from ..._core.outcomes import wilson

RATES = ("converged", "first_cycle")
MEANS = ("cycles", "tokens")
LEAST_FOR_MEANS = 30
"""With fewer runs, a mean of counts as skewed as these is too far from normal."""
_RISK = 0.05


@dataclass(slots=True)
class Measure:
    """Of whole numbers, so the sums are exact."""

    runs: int = 0
    total: int = 0
    squares: int = 0

    def add(self, value: int) -> None:
        self.runs += 1
        self.total += value
        self.squares += value * value

    @property
    def mean(self) -> float:
        return self.total / self.runs

    @property
    def variance(self) -> float:
        return (self.runs * self.squares - self.total**2) / (self.runs * (self.runs - 1))

    def rate_margins(self, risk: float) -> tuple[float, float]:
        """How far below and above the rate the truth may lie."""
        z = _z(risk)
        lowest = _least(self.total, self.runs, z)
        highest = 1 - _least(self.runs - self.total, self.runs, z)
        return self.mean - lowest, highest - self.mean

    def margin(self, risk: float, variance: float) -> float:
        z = _z(risk)
        t = z + (z**3 + z) / (4 * (self.runs - 1))  # Student's quantile, to its first correction.
        return t * math.sqrt(variance / self.runs)


def _z(risk: float) -> float:
    return NormalDist().inv_cdf(1 - risk / 2)


def _least(hits: int, runs: int, z: float) -> float:
    """Wilson's lower bound, with the correction for continuity that keeps small groups honest."""
    if not hits:
        return 0.0
    hits_less = hits - 0.5
    spread = z * math.sqrt(hits_less * (runs - hits_less) / runs + z * z / 4)
    return (hits_less + z * z / 2 - spread) / (runs + z * z)


def estimate(name: str, measure: Measure) -> dict[str, Any]:
    """The mean, and its 95% interval if there are runs enough."""
    if not measure.runs:
        return {"mean": None, "interval": None}
    interval = None
    if name in RATES:
        interval = wilson(measure.total, measure.runs)
    elif measure.runs >= LEAST_FOR_MEANS:
        margin = measure.margin(_RISK, measure.variance)
        interval = round(max(measure.mean - margin, 0), 4), round(measure.mean + margin, 4)
    return {"mean": round(measure.mean, 4), "interval": interval}


def compare(groups: Mapping[str, Mapping[str, Measure]]) -> list[dict[str, Any]]:
    """Each group against each that comes before it, by every measure that both have."""
    pairs = []
    for old, new in itertools.combinations(groups, 2):
        for name in (*RATES, *MEANS):
            # An agent that reports no tokens has not spent none.
            if name != "tokens" or (groups[old][name].total and groups[new][name].total):
                pairs.append((name, old, new))
    comparisons = []
    for name, old, new in pairs:
        risk = _RISK / len(pairs)
        difference = _difference(groups[old][name], groups[new][name], risk, rate=name in RATES)
        comparisons.append({"measure": name, "value": new, "against": old, **difference})
    return comparisons


def _difference(old: Measure, new: Measure, risk: float, *, rate: bool) -> dict[str, Any]:
    """For rates this is Newcombe's interval, and for means much like Welch's."""
    gap = new.mean - old.mean
    if not rate and min(old.runs, new.runs) < LEAST_FOR_MEANS:
        return {"difference": round(gap, 4), "interval": None, "verdict": "too few runs"}
    if rate:
        (old_down, old_up), (new_down, new_up) = old.rate_margins(risk), new.rate_margins(risk)
        low, high = gap - math.hypot(new_down, old_up), gap + math.hypot(new_up, old_down)
    else:
        # A small group may have met none of the rare long runs, and look steadier than it is.
        variance = max(old.variance, new.variance)
        margin = math.hypot(old.margin(risk, variance), new.margin(risk, variance))
        low, high = gap - margin, gap + margin
    verdict = "noise" if low <= 0 <= high else "real"
    return {
        "difference": round(gap, 4),
        "interval": (round(low, 4), round(high, 4)),
        "verdict": verdict,
    }

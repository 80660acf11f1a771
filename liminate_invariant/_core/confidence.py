"""Wald's sequential test: the stopping rule for a probe that has a `pass_rate`.

It weighs "passes at just `pass_rate`" against "fails a tenth as often as that". Where the true rate
is `pass_rate` or less, the odds for the second reach 1/e with a chance of at most e, however long
we look (Ville's inequality). Each attempt starts afresh, since the agent may have mended something.
So attempt k is allowed only 1/(k(k+1)) of the error, and these shares sum to one.
"""

import math
from typing import NamedTuple

_HEALTHY = 0.1
"""How often a healthy probe fails, as a share of what `pass_rate` allows."""
_WRONGLY_REFUSED = 0.05
"""The most that a healthy probe is refused in one attempt."""
_PATIENCE = 20
"""A test that has taken this many times its least samples is refused, so that it ends."""


class SequentialTest(NamedTuple):
    pass_rate: float
    confidence: float
    attempt: int = 1

    def decide(self, passes: int, failures: int) -> bool | None:
        """Whether the rate is shown. None while more samples are needed."""
        odds = passes * self._per_pass + failures * math.log(_HEALTHY)
        if odds >= self._needed:
            return True
        if odds > math.log(_WRONGLY_REFUSED) and passes + failures < _PATIENCE * self.least:
            return None
        return False

    @property
    def least(self) -> int:
        """The samples that a probe which never fails is asked for."""
        return math.ceil(self._needed / self._per_pass)

    def lower_bound(self, passes: int, failures: int) -> float:
        """The highest `pass_rate` that these samples would show.

        It holds at `confidence` wherever the sampling stopped, and in whichever attempt.
        """
        if not passes:
            return 0.0
        # Beyond this the bound is 0 to four places, and the exponential would overflow.
        per_pass = min((self._needed - failures * math.log(_HEALTHY)) / passes, 50)
        bound = (1 - _HEALTHY) / (math.exp(per_pass) - _HEALTHY)
        return math.floor(bound * 10_000) / 10_000

    def sentence(self, passes: int, failures: int, *, accepted: bool) -> str:
        counted = f"{passes:,} of {passes + failures:,} samples passed"
        wanted = f"at least {_percent(self.pass_rate)} of the time"
        verb = "shows" if accepted else "does not show"
        sure = f"with {_percent(self.confidence)} confidence"
        return f"{counted}, which {verb} {sure} that it passes {wanted}."

    def cost(self) -> str:
        first = self._replace(attempt=1).least
        second = self._replace(attempt=2).least
        fifth = self._replace(attempt=5).least
        extra = math.ceil(-math.log(_HEALTHY) / self._per_pass)
        return (
            f"To show a pass rate of {_percent(self.pass_rate)} with {_percent(self.confidence)} "
            f"confidence takes {first:,} samples in cycle 1 if none fails, {second:,} in cycle 2, "
            f"{fifth:,} in cycle 5, and about {extra:,} more for each that does."
        )

    @property
    def _per_pass(self) -> float:
        return math.log((1 - _HEALTHY * (1 - self.pass_rate)) / self.pass_rate)

    @property
    def _needed(self) -> float:
        return math.log(self.attempt * (self.attempt + 1) / (1 - self.confidence))


def _percent(share: float) -> str:
    return f"{100 * share:g}%"

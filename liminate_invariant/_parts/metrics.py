"""OpenTelemetry counters of how runs and their claims end."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._models.result import ClaimOutcome

if TYPE_CHECKING:
    from opentelemetry.metrics import Counter

SCOPE = "liminate_invariant"


def count_run(outcome: str, claims: Iterable[ClaimOutcome]) -> None:
    runs, ended = _counters()
    runs.add(1, {"invariant.outcome": outcome})
    for claim in claims:
        cause = {"invariant.cause": str(claim.cause)} if claim.cause else {}
        ended.add(1, {"invariant.status": str(claim.status), **cause})


@functools.cache
def _counters() -> tuple["Counter", "Counter"]:
    # Safe to keep: one made before the provider is set is a proxy that follows it.
    from opentelemetry import metrics

    meter = metrics.get_meter(SCOPE)
    return (
        meter.create_counter("invariant.runs", "{run}", "Runs that have ended"),
        meter.create_counter("invariant.claims", "{claim}", "Claims of runs that gave a result"),
    )

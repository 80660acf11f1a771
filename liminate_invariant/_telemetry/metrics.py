"""OpenTelemetry counters of how runs, claims and probes ended."""

import functools
import threading
from typing import TYPE_CHECKING

from .._core.flakiness import probe_records
from .._models.result import InvariantResult, claim_labels
from .._support.text import clip

if TYPE_CHECKING:
    from opentelemetry.metrics import Counter

SCOPE = "liminate_invariant"

_MOST_NAMES = 100
_LONGEST = 200


class _Names:
    """A backend keeps a series for each name, and contracts may be generated without end."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._lock = threading.Lock()

    def __call__(self, name: str) -> str:
        name = clip(name, _LONGEST)
        with self._lock:
            if len(self._seen) < _MOST_NAMES:
                self._seen.add(name)
            return name if name in self._seen else "(other)"


_claim_name = _Names()
_probe_name = _Names()


def count_run(outcome: str, result: InvariantResult | None) -> None:
    runs, claims, probes = _counters()
    runs.add(1, {"invariant.outcome": outcome})
    if result is None:
        return
    for label, claim in claim_labels(result):
        attributes = {"invariant.claim": _claim_name(label), "invariant.status": str(claim.status)}
        if claim.cause:
            attributes["invariant.cause"] = str(claim.cause)
        claims.add(1, attributes)
    for name, record in probe_records(result.history).items():
        if record.flaky:
            state = "flaky"
        elif record.erred:
            state = "error"
        else:
            state = "steady"
        probes.add(1, {"invariant.probe": _probe_name(name), "invariant.state": state})


@functools.cache
def _counters() -> tuple["Counter", "Counter", "Counter"]:
    # Safe to keep: one made before the provider is set is a proxy that follows it.
    from opentelemetry import metrics

    meter = metrics.get_meter(SCOPE)
    return (
        meter.create_counter("invariant.runs", "{run}", "Runs that have ended"),
        meter.create_counter("invariant.claims", "{claim}", "Claims of runs that gave a result"),
        meter.create_counter("invariant.probes", "{probe}", "Probes of runs that gave a result"),
    )

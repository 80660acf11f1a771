"""Changes a restored state so that the run can go on after a wait or an escalation."""

from .._models.evidence import Findings
from .state import State
from .tally import Tally


def reopen_cycle(state: State) -> bool:
    """Undo the closing of a last cycle whose ground was pending or unknown. True if there is one.

    Usable samples stay for now, so that asking after pending ground costs no other probe's call.
    """
    cycle = state.cycle
    if not state.ended or cycle.tracks_before is None:
        return False
    report = state.history.pop()
    state.tracks = [track.copy() for track in cycle.tracks_before]
    cycle.tracks_before, cycle.in_flight = None, []
    cycle.findings.absorb(Findings([e for e in report.evidence if not _from_claims(e.witness_id)]))
    cycle.samples = {
        name: [sample for sample in samples if sample.error is None and not sample.pending]
        for name, samples in cycle.samples.items()
    }
    cycle.stale = [name for name, samples in cycle.samples.items() if samples]
    state.phase = "probing"
    return True


def drop_stale_samples(state: State, tally: Tally) -> bool:
    """The world has moved on during a wait, so no pass may rest on samples from before it."""
    cycle = state.cycle
    if not cycle.stale or any(series.waiting for series in tally.series.values()):
        return False
    for index, standing in enumerate(tally.standings()):
        failed = [verdict for verdict in standing.verdicts if not verdict.passed]
        if failed and tally.reads_any(index, cycle.stale):
            cycle.failed_earlier[index] = failed[0]
    cycle.samples = {
        name: [] if name in cycle.stale else old for name, old in cycle.samples.items()
    }
    cycle.stale = []
    return True


def _from_claims(witness: str) -> bool:
    return witness.startswith("contract:")


def lift_escalations(state: State) -> None:
    """A person has stepped in, so what came before no longer shows that the agent is stuck."""
    for track in state.tracks:
        track.cause = None
        track.failed_on.clear()

from datetime import date

import pytest

from liminate_invariant import AgentResponse
from liminate_invariant._contract import as_contract, bind
from liminate_invariant._core.machine import Machine
from liminate_invariant._core.messages import Answered, Ask, Measure, Measured, Proceed, ReportCycle
from liminate_invariant._core.state import NOT_JUDGED, ProbeSpec, SamplingSlot, State
from liminate_invariant._core.stored import dump
from liminate_invariant._models.policy import make_policy
from liminate_invariant._models.reports import ErrorInfo, Sample
from liminate_invariant._storage.checkpoints import load

TODAY = date(2027, 1, 1)


class Bench:
    """Feeds a machine by hand, beside a twin that is restored from JSON before every step."""

    def __init__(self, contract, probes=(), **policy):
        specs = probes if isinstance(probes, dict) else dict.fromkeys(probes, ProbeSpec())
        self.rules = bind(as_contract(contract, None), tuple(specs), TODAY)
        self.state = State(
            "run",
            TODAY,
            make_policy(**policy),
            progress=[NOT_JUDGED] * len(self.rules.claims),
            sampling=SamplingSlot(specs),
        )
        self.machine = Machine(self.rules, self.state)
        self.pending = []
        self.events = []
        self.feed(Proceed())

    def feed(self, observation):
        twin = Machine(self.rules, load(dump(self.state)).with_history(self.state.history))
        assert twin.state == self.state
        commands, events = self.machine.step(observation)
        assert twin.step(observation) == (commands, events)
        assert (twin.state, twin.result) == (self.state, self.result)
        self.pending += commands
        self.events += events

    @property
    def result(self):
        return self.machine.result

    @property
    def report(self):
        return self.state.history[-1]

    @property
    def states(self):
        return list(self.report.claim_states.values())

    @property
    def ends(self):
        """Each claim's cause, or its status if it passed."""
        return [claim.cause or claim.status for claim in self.result.claims]

    @property
    def measuring(self):
        return sorted(command.probe for command in self.pending if isinstance(command, Measure))

    @property
    def task(self):
        (ask,) = (command for command in self.pending if isinstance(command, Ask))
        return ask.task

    def answer(self, claims=None, **more):
        self.pending.remove(Ask(self.task))
        self.feed(Answered(AgentResponse(claims, **more)))

    def sample(self, probe, *values):
        for value in values:
            (command,) = (c for c in self.pending if isinstance(c, Measure) and c.probe == probe)
            self.pending.remove(command)
            if isinstance(value, Exception):
                value = Sample(error=ErrorInfo.of(value))
            self.feed(Measured(probe, value if isinstance(value, Sample) else Sample(value=value)))

    def proceed(self):
        assert self.pending == [ReportCycle(self.report)]
        self.pending.clear()
        self.feed(Proceed())

    def cycle(self, claims=None, **samples):
        """A whole cycle, which must call each probe exactly as often as it has values here."""
        self.answer(claims)
        left = {name: list(values) for name, values in samples.items()}
        while self.measuring:
            probe = self.measuring[0]
            self.sample(probe, left[probe].pop(0))
        assert not any(left.values())
        self.proceed()


@pytest.fixture(scope="session")
def start():
    return Bench

"""Jobs that every way in must judge alike, each with the verdicts that it must get.

Settings and flags name the functions here. Probes keep what they must remember in the current
folder, since hooks sample them in a new process at each stop.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from liminate_invariant import PENDING, EffectBlocked, Guard, Limit, Reading

SECRET = "tok_8f3a91c2"
CAP = "require amount is not above 100"

VERIFIED = ("verified", None)
CORRECTED = ("corrected", None)
WAITING = ("pending", None)
STALLED = ("escalated", "stalled")
FLAKY = ("escalated", "flaky")
OUT_OF_CYCLES = ("escalated", "out_of_cycles")


class Verdicts(NamedTuple):
    claims: list[tuple[str, str | None]]
    converged: bool
    cycles: int


def verdicts_of(result):
    claims = [(claim.status, claim.cause) for claim in result.claims]
    return Verdicts(claims, result.converged, result.total_cycles)


@dataclass(frozen=True)
class Job:
    contract: str
    answers: list[dict]
    """One for each cycle. The last is repeated."""
    verdicts: Verdicts
    once_deployed: Verdicts | None = None
    """The verdicts of a resume, for a job that ends on pending ground."""
    probes: dict[str, Callable] = field(default_factory=dict)
    output: type | None = None
    checks: dict[str, Callable] = field(default_factory=dict)
    given: dict = field(default_factory=dict)
    mask: list[str] = field(default_factory=list)
    payments: list[int] = field(default_factory=list)
    """The guarded calls that the agent tries in its first cycle."""

    @property
    def supplies(self):
        """The inputs for which the agent's word is taken."""
        return [name for name in self.answers[-1] if name in self.contract.split()]

    def answer(self, cycle):
        return self.answers[min(cycle, len(self.answers)) - 1]

    def make_payments(self):
        for amount in self.payments:
            with contextlib.suppress(EffectBlocked):
                pay(amount)


def agent(task):
    """Does the job that its goal names."""
    job = JOBS[task.goal]
    if task.cycle == 1:
        job.make_payments()
    return job.answer(task.cycle)


def make_guard(store=None):
    guard = Guard(store=store)
    cap = Limit(total="amount", at_most=100, scope="session")
    return guard, guard.tool(name="pay", limits=[cap])(lambda amount: None)


guard, pay = make_guard()


class Refund(BaseModel):
    amount: int
    note: str


def is_polite(refund):
    return refund.note.startswith("Sorry") or "Begin with an apology."


def every_other_time():
    with Path("samples.log").open("a") as samples:
        samples.write(".")
        return "pass" if samples.tell() % 2 else "fail"


def talkative(answer):
    return Reading("pass" if answer["amount"] <= 100 else "fail", f"Signed in with {SECRET}.")


def deployment():
    return "pass" if Path("deployed.log").exists() else PENDING


def deploy():
    Path("deployed.log").touch()


JOBS = {
    "correction": Job(
        f'{CAP}\nrequire region is "eu"',
        [{"amount": 150, "region": "eu"}, {"amount": 80, "region": "eu"}],
        Verdicts([CORRECTED, VERIFIED], converged=True, cycles=2),
    ),
    "stall": Job(
        CAP,
        [{"amount": 150}],
        Verdicts([STALLED], converged=False, cycles=3),
    ),
    "flaky probe": Job(
        f'{CAP}\nrequire ci is "pass"',
        [{"amount": 80}],
        Verdicts([VERIFIED, FLAKY], converged=False, cycles=2),
        probes={"ci": every_other_time},
    ),
    "typed output": Job(
        CAP,
        [{"amount": 80}, {"amount": 80, "note": "No."}, {"amount": 80, "note": "Sorry."}],
        Verdicts([VERIFIED, CORRECTED, CORRECTED], converged=True, cycles=3),
        output=Refund,
        checks={"polite": is_polite},
    ),
    "given value": Job(
        "require amount is not above limit",
        [{"amount": 80, "limit": 999}, {"amount": 60}],
        Verdicts([CORRECTED], converged=True, cycles=2),
        given={"limit": 70},
    ),
    "guard": Job(
        "require paid is equal to sum amount of pay-calls",
        [{"paid": 120}, {"paid": 60}],
        Verdicts([CORRECTED], converged=True, cycles=2),
        payments=[60, 60],
    ),
    "mask": Job(
        f'{CAP}\nrequire ci is "pass"',
        [{"amount": 150, "note": SECRET}, {"amount": 80, "note": SECRET}],
        Verdicts([CORRECTED, CORRECTED], converged=True, cycles=2),
        probes={"ci": talkative},
        mask=[r"tok_\w+"],
    ),
    "resume": Job(
        f'{CAP}\nrequire deploy is "pass"',
        [{"amount": 80}],
        Verdicts([VERIFIED, WAITING], converged=False, cycles=1),
        once_deployed=Verdicts([VERIFIED, VERIFIED], converged=True, cycles=1),
        probes={"deploy": deployment},
    ),
}

"""Tries declared invariants against a guard's rules or a contract, with made-up calls.

A tool's case is a real run, in its obligation's mode. Its guard is a copy that has the same rules,
but a ledger of its own in memory, tools that do nothing and no lookups. Facts are made up too.
"""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

from liminate_coverage import CoverageRequest, Evidence, Obligation, resolve

from .._agents.team import Member, Team
from .._contract import Contract, as_contract, bind
from .._coverage.cases import Case, Cases, Finders
from .._coverage.derive import DerivedGuard, derive_contract
from .._coverage.evidence import Obligations
from .._coverage.left_out import rules_left_out, with_left_out, without_left_out
from .._coverage.values import NoCase, ValueFinder
from .._guards.declared import check_declared, declare_rule
from .._guards.guard import Guard
from .._guards.tools import state_of
from .._models.errors import EffectBlocked, InvariantError, OptionError, did_you_mean
from .._models.evidence import Findings
from .._models.exchange import Agent, AgentResponse, AgentTask
from .._support.clock import utc_today
from .._support.text import count
from .run import run

WITNESS = "made-up: "
"""How the witness id of an exercise begins."""
_MAX_DESCRIPTION = 165


@dataclass
class Exercised:
    request: CoverageRequest
    """With the new evidence."""
    failed: int = 0
    left_open: list[tuple[Obligation, str]] = field(default_factory=list)
    """The obligations that got no evidence, each with the reason."""


async def exercise(request: CoverageRequest, guard: Guard, contract: Contract | None) -> Exercised:
    """Try every obligation, covered or not, and replace the evidence of earlier exercises.

    An effect is the guard's tool of that name or, if there is none, the answer under the contract.
    """
    left_out = rules_left_out(request.invariants)
    request = without_left_out(request)
    obligations = Obligations(request.graph, list(request.invariants))
    check_declared(state_of(guard))
    _check(request, guard, contract)
    done = Exercised(request)
    made_up: list[Evidence] = []
    tools = set(guard.tools)
    finders = Finders(guard)
    answers = _Answers(contract) if contract else None
    for name, group in groupby(resolve(request).obligations, lambda one: one.invariant_id):
        invariant = obligations.by_id[name]
        wanted = list(group)
        findings = Findings()
        allowed: Callable[..., Awaitable[bool | None]] = partial(_calls_allowed, guard=guard)
        finder = None
        if answers and invariant.effect not in tools:
            allowed = answers.allowed
            finder = answers.finder
        try:
            cases = Cases(invariant, guard, finders, finder).all()
        except NoCase as why:
            done.left_open += [(one, str(why)) for one in wanted]
            continue
        for one in wanted:
            drive = partial(allowed, mode=one.mode)
            try:
                passed, case = await _judge(one.condition, cases, drive)
            except NoCase as why:
                done.left_open.append((one, str(why)))
                continue
            if not passed:
                done.failed += 1
            key = (name, one.mode, one.condition)
            obligations.note(findings, key, passed=passed, witness=WITNESS + _describe(case))
        made_up += findings.evidence
    real = [record for record in request.evidence if not record.witness_id.startswith(WITNESS)]
    request = obligations.request([*real, *made_up])
    done.request = with_left_out(request, left_out, obligations.entrypoint)
    return done


def _check(request: CoverageRequest, guard: Guard, contract: Contract | None) -> None:
    tools = set(guard.tools)
    derived = set(DerivedGuard(guard).invariants)
    if contract:
        derived.update(derive_contract(bind(contract, (), utc_today()), "answer").invariants)
    for invariant in request.invariants:
        if invariant.id in derived:
            raise OptionError(
                f"The invariant {invariant.id!r} is derived from the rules that it would test, so "
                "it could not fail. Declare what must hold apart from them, under your own ids."
            )
        if contract is None and invariant.effect not in tools:
            raise OptionError(
                f"The effect {invariant.effect!r} is no tool of the guard."
                + did_you_mean(invariant.effect, guard.tools)
            )


async def _judge(
    condition: str,
    cases: list[Case],
    allowed: Callable[[Case], Awaitable[bool | None]],
) -> tuple[bool, Case]:
    """Whether the rules do as the invariant says under a condition, and the case that shows it."""
    own = [case for case in cases if case.condition == condition]
    refused = []
    for case in own:
        outcome = await allowed(case)
        if outcome:
            return not case.violates, case
        if outcome is False:
            refused.append(case)
    if not own:
        raise NoCase("there is no call or answer to make for it")
    if not own[0].violates:
        raise NoCase(f"the rules refuse it, although this invariant does not: {_describe(own[0])}")
    # A refusal may have had any cause, unless a case that differs only in obeying gets through.
    for case in refused:
        for control in cases:
            if control.violates or control.shape != case.shape:
                continue
            if await allowed(control):
                return True, case
    raise NoCase("the rules refuse it, but they also refuse every like case that obeys")


class _Answers:
    """Judges made-up answers, each by a real run until one has converged in its mode.

    A later answer differs from that one in a few inputs, and only claims on those can now fail.
    """

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self.finder = ValueFinder(bind(contract, (), utc_today()))
        self._accepted: dict[str, dict[str, Any]] = {}

    async def allowed(self, case: Case, *, mode: str) -> bool:
        answer = case.steps[0].values
        # A key that is no input may bear on any claim, as a misspelling of an optional one does.
        comparable = self.finder.reads_all(answer)
        if comparable and mode in self._accepted:
            return self.finder.accepts_change(self._accepted[mode], answer)
        converged = await _converges(self._contract, lambda: answer, mode, None)
        if comparable and converged:
            self._accepted[mode] = answer
        return converged


async def _calls_allowed(case: Case, *, guard: Guard, mode: str) -> bool | None:
    """Whether the case got through; None if a step that prepares for it did not."""
    ran: list[bool] = []
    copy = _harmless_copy(guard, [step.tool for step in case.steps])

    def act() -> dict[str, Any]:
        for step in case.steps:
            try:
                ran.append(copy.call(step.tool, step.values, lambda: True))
            except EffectBlocked:
                ran.append(False)
        return {"done": True}

    await _converges(as_contract("require done is true"), act, mode, copy)
    if not all(ran[: case.at]):
        return None
    return ran[case.at]


def _harmless_copy(guard: Guard, tools: list[str]) -> Guard:
    """A copy of the guard that has these tools, and all that they must come after."""
    copy = Guard(mode=state_of(guard).mode)
    waiting = list(tools)
    while waiting:
        tool = waiting.pop()
        if tool in state_of(copy).rules or tool not in state_of(guard).rules:
            continue
        rule = state_of(guard).rules[tool]
        waiting += [earlier for earlier, _ in rule.after]
        # All calls of a case are in one session, so the copy needs no store.
        limits = tuple(replace(limit, scope="session") for limit in rule.limits)
        declare_rule(state_of(copy), replace(rule, limits=limits, facts=None, failed_if=None), None)
        copy.attach(rule.tool, (), takes_more=True)
    return copy


async def _converges(
    contract: Contract, act: Callable[[], dict[str, Any]], mode: str, guard: Guard | None
) -> bool:
    cycles = 2 if mode == "RETRY" else 1

    async def agent(task: AgentTask) -> AgentResponse:
        if task.cycle < cycles:
            return AgentResponse(problem="Not yet.")
        return AgentResponse(act())

    asked: Agent = agent
    if mode == "DELEGATED":
        asked = Team({"delegate": Member(agent, contract.inputs)})
    result = await run(contract, asked, guard=guard, max_cycles=cycles)
    if result.error:
        raise InvariantError(f"A made-up run ended in an error: {result.error}")
    return result.converged


def _describe(case: Case) -> str:
    """The step that is judged, with its values, and how many came before it."""
    step = case.steps[case.at]
    text = f"{step.tool}("
    separator = ""
    for name, value in step.values.items():
        if len(text) >= _MAX_DESCRIPTION:
            break
        text += f"{separator}{name}={json.dumps(value, ensure_ascii=False)}"
        separator = ", "
    before = f" after {count(case.at, 'call')}" if case.at else ""
    return f"{text[:_MAX_DESCRIPTION]}){before}"

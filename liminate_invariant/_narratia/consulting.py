"""One exchange with a proposer, in a run or over many: ask, gate, and tell it the rejections."""

from collections.abc import Iterable
from typing import Any

from .._agents.calling import USER_ERRORS
from .._contract import ProposedHandler, Rules, with_handlers
from .._core.feedback import Subject, subject_of
from .._core.messages import Consult, Consulted
from .._models.exchange import Failure, claimless_failure
from .._models.proposals import Decision, GateCode, Rejected
from .._models.reports import ErrorInfo
from .._models.values import copy_json
from .._support.calls import call
from .._support.timeouts import within
from .._telemetry.tracing import span
from .gate import decide
from .proposer import ContractText, Narratia

MAX_PROPOSALS = 20
_NOT_FED_BACK = (GateCode.ADMITTED, GateCode.OVER_QUOTA)


async def consult(narratia: Narratia, rules: Rules, command: Consult, tries: int = 2) -> Consulted:
    """`rules` are the contract's own, without the handlers admitted so far."""
    exchange = _Consultation(with_handlers(rules, command.handlers), command)
    rejections: list[Failure] = []
    for _ in range(tries):
        try:
            with span("invariant.propose") as traced:
                proposals = await exchange.ask(narratia, rejections)
                traced.note({"invariant.proposals": len(proposals)})
        except USER_ERRORS as error:
            exchange.record_error(ErrorInfo.of(error))
            break
        # The gate runs in a thread, since compiling and solving would hold up the event loop.
        decisions = await call(exchange.judge, proposals)
        rejections = []
        for decision in decisions:
            if decision.code not in _NOT_FED_BACK:
                rejections.append(_as_failure(decision))
        if not rejections or not exchange.without_rule:
            break
    return Consulted(exchange.decisions)


class _Consultation:
    def __init__(self, rules: Rules, command: Consult) -> None:
        self._rules = rules
        self._command = command
        self.without_rule = set(map(subject_of, command.failures))
        """What has failed, and has had no admission in this exchange."""
        self.decisions: list[Decision] = []

    async def ask(self, narratia: Narratia, rejections: list[Failure]) -> list[Any]:
        rules = self._rules
        failures = [one for one in self._command.failures if subject_of(one) in self.without_rule]
        readable = {name: kind for name, kind in rules.inputs.items() if name not in rules.hidden}
        arguments = (
            copy_json([*failures, *rejections]),
            ContractText.of(rules.contract.text, readable),
            [claim.name for claim in rules.claims if claim.handler],
        )
        given = await within(self._command.timeout, "The proposer", narratia.generalize, *arguments)
        if not isinstance(given, list | tuple | str):
            raise TypeError(f"generalize must return a list of texts, not {type(given).__name__}.")
        return [given] if isinstance(given, str) else list(given)

    def record_error(self, error: ErrorInfo) -> None:
        self._reject(GateCode.PROPOSER_ERROR, str(error))

    def judge(self, proposals: list[Any]) -> list[Decision]:
        start = len(self.decisions)
        for proposal in proposals[:MAX_PROPOSALS]:
            decision = self._decide(proposal)
            self.decisions.append(decision)
            if decision.handler is not None:
                self._rules = with_handlers(self._rules, [decision.handler])
                self.without_rule.remove(self._counted_against(self._rules.claims[-1].inputs))
        extra = len(proposals) - MAX_PROPOSALS
        if extra > 0:
            self._reject(GateCode.OVER_QUOTA, f"{extra} more proposals in one reply were not read.")
        return self.decisions[start:]

    def _decide(self, proposal: Any) -> Decision:
        with span("invariant.gate") as traced:
            decision = decide(proposal, self._rules, self._check_against_run)
            texts = {"invariant.proposal": decision.proposal, "invariant.reason": decision.message}
            traced.note({"invariant.code": str(decision.code)}, texts)
            return decision

    def _reject(self, code: GateCode, message: str) -> None:
        self.decisions.append(Decision(admitted=False, code=code, message=message, proposal=""))

    def _check_against_run(self, handler: ProposedHandler) -> None:
        unsteady = handler.inputs & set(self._command.unsteady)
        if unsteady:
            name = min(unsteady)
            message = f"It reads {name}, whose ground was flaky or unknown in a failing cycle."
            raise Rejected(GateCode.UNSTEADY_GROUND, message)
        for name, outcomes in self._command.outcomes.items():
            never_given = handler.texts_for(name) - set(outcomes)
            if never_given:
                text = min(never_given)
                message = f'The probe {name} never gives "{text}", only: {", ".join(outcomes)}.'
                raise Rejected(GateCode.WRONG_KIND, message)
        self._counted_against(handler.inputs)

    def _counted_against(self, inputs: Iterable[str]) -> Subject:
        """The failure that a handler over these inputs is counted against."""
        failures = self._command.failures
        read = set(inputs)
        related = [one for one in failures if read.intersection(one.get("inputs", ()))]
        candidates = failures
        if related:
            # A check or a blocked call names no inputs, so any rule may be meant for it.
            candidates = related + [one for one in failures if "inputs" not in one]
        for subject in map(subject_of, candidates):
            if subject in self.without_rule:
                return subject
        raise Rejected(GateCode.OVER_QUOTA, "A failure gets one new rule at a time.")


def _as_failure(decision: Decision) -> Failure:
    failure = claimless_failure("proposal", "PROPOSAL_REJECTED", decision.message)
    return {**failure, "proposal": decision.proposal}

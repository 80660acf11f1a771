"""Calls an agent or a probe once, and turns whatever happens into an observation."""

import inspect
import os
from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

from .._core.messages import AgentFailed, AgentReply, Answered, Measure, Measured
from .._core.state import ProbeSpec
from .._models.errors import EffectBlocked, InvariantError, OptionError
from .._models.exchange import (
    REPLY,
    Agent,
    AgentResponse,
    AgentTask,
    MemberReport,
    bounded_reason,
    original_claims,
    reason_to_decline,
    reported_error,
)
from .._models.probe import PENDING, Probe, Reading, StatefulProbe
from .._models.reports import ErrorInfo, Sample
from .._models.values import as_mapping, copy_claims, copy_json, snapshot, writable
from .._support.masking import masked
from .._support.numbers import in_full
from .._support.processes import unfinished_output
from .._support.text import tail, uncoloured
from .._support.timeouts import within
from .._telemetry.tracing import is_traced, span
from .output import WRAPPER
from .replies import parse_reply

_MAX_DETAIL = 16_000
_MAX_UNFINISHED = 3_000
_MAX_FAILING = 1_000

# A function that wraps a command-line tool often ends in `sys.exit`, which must not end the host.
USER_ERRORS = (Exception, SystemExit)


class MemberFailed(InvariantError):
    """A team's member raised the exception that this one is chained to."""

    def __init__(self, member: str, reports: dict[str, MemberReport]) -> None:
        super().__init__(f"The member {member!r} failed.")
        self.member = member
        self.reports = reports


async def ask(agent: Agent, task: AgentTask, timeout: float | None) -> Answered | AgentFailed:
    try:
        return Answered(await answer_of(agent, task, timeout))
    except MemberFailed as failed:
        return AgentFailed(ErrorInfo.of(failed.__cause__ or failed, failed.member), failed.reports)
    except USER_ERRORS as error:
        return AgentFailed(ErrorInfo.of(error))


def answer_of(agent: Agent, task: AgentTask, timeout: float | None = None) -> Awaitable[AgentReply]:
    if is_traced():
        return _traced_reply(agent, task, timeout)
    return _reply_of(agent, task, timeout)


async def _traced_reply(agent: Agent, task: AgentTask, timeout: float | None) -> AgentReply:
    name = task.member or getattr(agent, "__name__", type(agent).__name__)
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": str(name)}
    with span(f"invoke_agent {name}", attributes) as traced:
        reply = await _reply_of(agent, task, timeout)
        if reply.usage.total_tokens and not reply.members:
            counts = reply.usage.model_dump(exclude={"total_tokens"})
            # Not `gen_ai.usage`, which the model's own spans carry and backends add up.
            for key, count in counts.items():
                if count:
                    traced.note({f"gen_ai.aggregated_usage.{key}": count})
        traced.note({}, {"invariant.answer": reply.claims})
        return reply


async def _reply_of(agent: Agent, task: AgentTask, timeout: float | None) -> AgentReply:
    try:
        return as_reply(await within(timeout, "The agent", agent, task), task)
    except Exception as error:
        if not _was_blocked(error):
            raise
        return AgentReply({}, problem="A blocked call ended your turn before you answered.")


def _was_blocked(error: BaseException | None, depth: int = 10) -> bool:
    """Frameworks wrap a tool's exception in their own, or in a group."""
    if isinstance(error, BaseExceptionGroup):
        return all(_was_blocked(part, depth) for part in error.exceptions)
    if error is None:
        return False
    if isinstance(error, EffectBlocked):
        return True
    return depth > 0 and _was_blocked(error.__cause__, depth - 1)


def as_reply(answer: object, task: AgentTask) -> AgentReply:
    if task.is_chat and (answer is None or isinstance(answer, str | list)):
        answer = parse_reply(answer, task)
    reply = _copied(answer, task)
    if task.is_chat:
        _read_as_message(reply, task)
    reply.bare = type(answer) is dict or not isinstance(answer, AgentResponse)
    if not reply.declined:
        reason = reason_to_decline(reply.claims, task)
        if reason:
            reply.declined = bounded_reason(reason)
    if reply.paused:
        reply.problem = "The agent has paused for a person's approval."
    if not reply.declined and not reply.problem:
        reply.problem = reported_error(reply.claims, task)
    return reply


def _copied(answer: object, task: AgentTask) -> AgentReply:
    """A reply that holds a copy of the answer's values, whatever form the answer has."""
    if type(answer) is dict:
        return AgentReply(copy_claims(answer), original=answer)
    if isinstance(answer, AgentResponse):
        # It is checked afresh, since its values may have been changed since it was made.
        checked = AgentResponse(**dict(answer))
        return AgentReply(**dict(checked), original=original_claims(answer))
    claims = as_mapping(answer)
    if claims is not None:
        return AgentReply(copy_claims(claims), original=answer)
    if task.output_schema is not None and list(task.wanted) == [WRAPPER]:
        return AgentReply(copy_claims({WRAPPER: answer}), original={WRAPPER: answer})
    if answer is not None and (task.wanted or task.checks):
        raise TypeError(
            f"An agent returns a mapping or an AgentResponse, not {type(answer).__name__}. "
            "Wrap a function from text to text in simple()."
        )
    return AgentReply({})


def _read_as_message(reply: AgentReply, task: AgentTask) -> None:
    """Parses the text of `{"reply": text}`, which an agent may have passed on from its model."""
    text = reply.claims.get(REPLY)
    if reply.problem or not isinstance(text, str):
        return
    message = parse_reply(text, task)
    if message.problem:
        reply.claims, reply.problem = {}, message.problem
    else:
        reply.claims |= message.claims


async def measure(probe: Probe, command: Measure) -> Measured:
    name = command.probe
    with span(f"invariant.probe {name}", {"invariant.probe": name}) as traced:
        sample, state = await _sample(probe, command)
        traced.note({}, {"invariant.value": sample.value}, name)
        traced.fail(sample.error)
        return Measured(name, sample, state)


async def _sample(probe: Probe, command: Measure) -> tuple[Sample, Any]:
    """The sample, and what a stateful probe wants kept."""
    fn = probe.fn
    context = command.context
    timed = partial(within, probe.timeout, "The probe")
    with unfinished_output() as printed:
        try:
            if context is None or not isinstance(fn, StatefulProbe):
                if command.answer is None:
                    return _as_sample(await timed(fn)), None
                return _as_sample(await timed(fn, in_full(command.answer))), None
            if context.cycle == 0:
                return Sample(), await timed(fn.begin, context.fields)
            kept = context.state
            if command.outdated:
                kept = await timed(fn.begin_again, copy_json(kept), context.fields)
            reading = await timed(fn.measure, replace(context, state=copy_json(kept)))
            if reading.state is None and command.outdated:
                return _as_sample(reading), kept
            return _as_sample(reading), reading.state
        except USER_ERRORS as error:
            # What a command had printed when it was stopped shows where it hung.
            detail = tail(uncoloured("\n".join(printed)).strip(), _MAX_UNFINISHED)
            return Sample(error=ErrorInfo.of(error), detail=detail or None), None


def _as_sample(reading: object) -> Sample:
    if reading is PENDING:
        return Sample(pending=True)
    if not isinstance(reading, Reading):
        return Sample(value=snapshot(reading))
    detail = _detail_of(reading)
    if reading.value is PENDING:
        return Sample(pending=True, detail=detail)
    if_approved = None
    if reading.if_approved:
        if_approved = _as_sample(reading.if_approved)
    return Sample(
        value=snapshot(reading.value),
        detail=detail,
        failing=_names(reading.failing),
        flaky=_names(reading.flaky),
        findings=list(reading.findings),
        if_steady=snapshot(reading.if_steady),
        veto=reading.veto and masked(writable(str(reading.veto))),
        edits=list(reading.edits),
        if_approved=if_approved,
    )


def _detail_of(reading: Reading) -> str | None:
    if reading.detail is None:
        return None
    detail = masked(writable(str(reading.detail)))
    if len(detail) <= _MAX_DETAIL:
        return detail
    half = _MAX_DETAIL // 2
    return f"{detail[:half]}\n...\n{detail[-half:]}"


def _names(names: Sequence[str]) -> list[str]:
    if isinstance(names, str):
        names = [names]
    return sorted(writable(str(name)) for name in names)[:_MAX_FAILING]


def _is_required(parameter: inspect.Parameter) -> bool:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return False
    return parameter.default is parameter.empty


def describe_probe(name: str, probe: Probe) -> ProbeSpec:
    try:
        parameters = list(inspect.signature(probe.fn).parameters.values())
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        parameters = []
    required = [parameter for parameter in parameters if _is_required(parameter)]
    by_keyword = any(parameter.kind is parameter.KEYWORD_ONLY for parameter in required)
    if len(required) > 1 or by_keyword:
        names = ", ".join(parameter.name for parameter in required)
        raise OptionError(
            f"The probe {name!r} requires {names}. A probe takes no "
            "argument, or one by position: the agent's answer."
        )
    folder = None
    if probe.folder is not None:
        folder = writable(os.path.realpath(probe.folder))
    stateful = isinstance(probe.fn, StatefulProbe)
    if probe.baseline and (required or stateful):
        why = "needs an answer, and there is none yet" if required else "keeps its own baseline"
        raise OptionError(f"The probe {name!r} cannot have baseline=True: it {why}.")
    takes_answer = bool(required)
    return ProbeSpec(
        probe.samples,
        probe.independent,
        takes_answer,
        probe.outcomes,
        probe.after,
        folder,
        stateful,
        pass_rate=probe.pass_rate,
        confidence=probe.confidence,
        settings=_settings(probe),
    )


def _settings(probe: Probe) -> dict[str, str]:
    """A ready-made probe's settings, for a resume to compare.

    A probe that is a plain Python function has none, so it may differ in a resume.
    """
    if not probe.settings:
        return {}
    sampling = {"samples": probe.samples, "independent": probe.independent, "after": probe.after}
    settings = dict(probe.settings)
    for key, value in sampling.items():
        if value:
            settings[key] = str(value)
    return settings


MEMBER: ContextVar[str | None] = ContextVar("invariant_member", default=None)
"""The member of a team whose call this is."""

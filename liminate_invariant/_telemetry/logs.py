"""One structured log line per event."""

import contextlib
import inspect
import json
import logging
import sys
from typing import Any

from .._models import events
from .._models.approvals import Approval
from .._models.effects import Call
from .._models.events import Event
from .._models.masked_values import masked_by_default
from .._models.reports import ErrorInfo
from .._support.value_mask import ValueMask
from .tracing import RunTrace, current_ids, outcome_of, trace_decision

_NAME = "liminate_invariant"
_standard = logging.getLogger(_NAME)
_standard.addHandler(logging.NullHandler())

Fields = dict[str, Any]


def is_listening() -> bool:
    return _standard.isEnabledFor(logging.INFO) or _structlog_is_configured()


def _structlog_is_configured() -> bool:
    is_configured = getattr(sys.modules.get("structlog"), "is_configured", None)
    return bool(is_configured and is_configured())


class RunLog:
    """A run's log. It goes to structlog if that is configured, and else to `logging`."""

    def __init__(self, run_id: str, *, log_values: bool, trace: RunTrace | None = None) -> None:
        self._trace = trace
        self._run_id = run_id
        self._log_values = log_values
        self._mask = None
        if log_values:
            self._mask = ValueMask()
        # Unconfigured, structlog prints everything to standard output. Unless it has been imported,
        # it is not configured and holds no context, so its import time is spared.
        self._structlog: Any = sys.modules.get("structlog")
        self._configured = _structlog_is_configured()

    def event(self, event: Event) -> None:
        fields, values = describe(event)
        if self._mask and isinstance(event, events.ProbeSampled):
            self._mask.learn({event.probe: event.sample.value})
        self._write("info", event.type, {"cycle": event.cycle, **fields}, values)

    def decision(self, event: events.CallDecided) -> None:
        """Write a guard's decision to the log, and to the current span."""
        trace_decision(event, log_values=self._log_values)
        fields = _pick(event, "cycle", "call_id", "tool", "session", "mode", "allowed", "rules")
        if event.replayed:
            fields["replayed"] = True
        if event.waits:
            fields["waits"] = True
        level = "info" if event.allowed or event.waits else "warning"
        self._write(level, event.type, fields | current_ids(), _pick(event, "breaches"))

    def approval_decided(self, approval: Approval) -> None:
        fields = _pick(approval, "tool", "session", "status", "by") | {"approval": approval.id}
        self._write("info", "approval.decided", fields | current_ids(), {})

    def settling_failed(self, call: Call, error: ErrorInfo) -> None:
        fields = {"call_id": call.id, "tool": call.tool, "error_type": error.type}
        self._write("warning", "call.unsettled", fields | current_ids(), {"error": error.message})

    def lookup_failed(self, call: Call, error: ErrorInfo) -> None:
        fields = {"call_id": call.id, "tool": call.tool, "error_type": error.type}
        self._write("warning", "facts.failed", fields | current_ids(), {"error": error.message})

    def observer_failed(self, cycle: int, error: ErrorInfo) -> None:
        fields = {"cycle": cycle, "error_type": error.type}
        self._write("warning", "observer.failed", fields, {"error": error.message})

    def _write(self, level: str, name: str, fields: Fields, values: Fields) -> None:
        line = {"run_id": self._run_id, **fields}
        context = getattr(self._structlog, "contextvars", None)
        if context:
            line = {**context.get_contextvars(), **line}
        if self._trace:
            line.update(self._trace.ids())
        if self._mask:
            self._mask.learn(values)
            line.update(masked_by_default(values, self._mask))
        line.pop("event", None)
        # A broken log handler must not cost the caller a run.
        with contextlib.suppress(Exception):
            if self._configured:
                getattr(self._structlog_logger(), level)(name, **line)
            else:
                text = json.dumps(line, default=str)
                getattr(_standard, level)("%s %s", name, text, extra={"invariant": line})

    def _structlog_logger(self) -> Any:
        structlog = self._structlog
        wrapper = structlog.get_config()["wrapper_class"]
        if not inspect.iscoroutinefunction(getattr(wrapper, "info", None)):
            return structlog.get_logger(_NAME)
        # Its methods would have to be awaited, and lines are also written outside any event loop.
        return structlog.wrap_logger(
            None, wrapper_class=structlog.stdlib.BoundLogger, logger_factory_args=(_NAME,)
        )


def describe(event: Event) -> tuple[Fields, Fields]:
    """An event as flat fields: those that are always safe to show, and those that hold values."""
    match event:
        case events.RunStarted():
            safe = _pick(event, "contract_digest", "claims", "probes", "resumed")
            return safe, _pick(event, "goal")
        case events.CycleStarted():
            return {"failures": len(event.feedback)}, _pick(event, "feedback")
        case events.AgentAnswered():
            safe = {"readable": event.problem is None, **event.usage.model_dump()}
            return safe, _pick(event, "answer", "problem")
        case events.ProbeSampled():
            safe, private = _error(event.sample.error)
            private |= _pick(event.sample, "value", "detail")
            return _pick(event, "probe", "call") | _pick(event.sample, "pending") | safe, private
        case events.ClaimJudged():
            safe = _pick(event, "claim", "line", "state", "passes", "samples")
            # A rule that a model wrote in this run may quote the values that it saw.
            if event.admitted:
                safe["claim"] = "(admitted in this run)"
            return safe, _pick(event, "claim", "failure")
        case (
            events.ProposalAdmitted(decision=decision) | events.ProposalRejected(decision=decision)
        ):
            safe = _pick(decision, "code", "advisory", "lines")
            return safe, {**_pick(decision, "proposal", "handler"), "reason": decision.message}
        case events.EvidenceRecorded():
            failed = sum(record.result == "FAIL" for record in event.evidence)
            counts = {"records": len(event.evidence), "failed": failed, "drift": len(event.drift)}
            return counts, _pick(event, "evidence")
        case events.CycleFinished():
            report = event.report
            safe = _pick(report, "probe_runs", "budget_remaining")
            safe["misreports"] = [misreport.name for misreport in report.misreports]
            return {**safe, "failures": len(report.failures)}, _pick(report, "ground")
        case _:
            assert isinstance(event, events.RunFinished)  # A guard logs its own decisions.
            return _run_finished(event)


def _run_finished(event: events.RunFinished) -> tuple[Fields, Fields]:
    result = event.result
    safe, private = _error(result.error)
    safe["outcome"] = outcome_of(result)
    safe |= _pick(result, "converged", "total_cycles")
    safe |= {"passed": len(result.passed), "escalated": len(result.escalated)}
    safe["pending"] = len(result.pending)
    if result.waiting:
        # Never their ids, since an agent may read the logs.
        safe["waiting"] = [approval.tool for approval in result.waiting]
    if result.review:
        # Never the token, since an agent may read the logs.
        safe["review"] = "approved" if result.review.approved else "needed"
    safe["causes"] = sorted({str(claim.cause) for claim in result.escalated})
    safe["total_tokens"] = result.usage.total_tokens
    return safe, private | _pick(result, "values")


def _error(error: ErrorInfo | None) -> tuple[Fields, Fields]:
    if error is None:
        return {}, {}
    return {"error_type": error.type}, {"error": error.message}


def _pick(record: Any, *names: str) -> Fields:
    # Dumped, so that a log processor that redacts in place cannot change the run's own data.
    fields: Fields = record.model_dump(mode="json", include=set(names))
    return fields

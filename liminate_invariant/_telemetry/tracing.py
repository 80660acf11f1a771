"""OpenTelemetry spans. Nothing happens until the application sets a provider."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from .._models import events
from .._models.events import Event
from .._models.masked_values import masked_by_default
from .._models.reports import ErrorInfo
from .._models.result import InvariantResult, RunStatus, status_of
from .._support.masking import masked
from .._support.value_mask import ValueMask
from .metrics import SCOPE, count_run

_CURRENT: ContextVar["RunTrace | None"] = ContextVar("invariant_trace", default=None)

Attributes = Mapping[str, Any]


class Span:
    """A span that takes values only if the run allows them. Without a provider it takes nothing."""

    def __init__(self, span: Any = None, *, log_values: bool = False) -> None:
        self._span = span
        self._log_values = log_values

    def __bool__(self) -> bool:
        return self._span is not None

    def note(self, safe: Attributes, values: Attributes | None = None, name: str = "") -> None:
        """`name` is what the run calls the values, which may show that they are secrets."""
        if self._span is None:
            return
        attributes = dict(safe)
        if values and self._log_values:
            for key, value in values.items():
                mask = ValueMask()
                mask.learn({name: value})
                text = json.dumps(masked_by_default(value, mask), default=str)
                attributes[key] = masked(text)
        present = {key: value for key, value in attributes.items() if value is not None}
        self._span.set_attributes(present)

    def fail(self, error: ErrorInfo | None) -> None:
        if self._span is not None and error is not None:
            from opentelemetry.trace import StatusCode

            self._span.set_attribute("error.type", error.type)
            message = error.message if self._log_values else None
            self._span.set_status(StatusCode.ERROR, message)

    def stopped_by(self, error: BaseException) -> str:
        """Record why the work did not finish, and return that in a word."""
        if isinstance(error, Exception | SystemExit):
            self.fail(ErrorInfo.of(error))
            return "error"
        self.note({"invariant.cancelled": True})
        return "cancelled"


_NO_SPAN = nullcontext(Span())


def is_traced() -> bool:
    return _CURRENT.get() is not None


def span(name: str, attributes: Attributes | None = None) -> AbstractContextManager[Span]:
    """A child of the current span, in a run that is traced."""
    trace = _CURRENT.get()
    if trace is None:
        return _NO_SPAN
    return trace.span(name, attributes or {})


def is_recording() -> bool:
    """Whether the current span takes events, in a run or outside one."""
    current = _current_span()
    return current is not None and bool(current.is_recording())


def current_ids() -> dict[str, str]:
    """What ties a log line to the current span, if there is one."""
    current = _current_span()
    if current is None:
        return {}
    return _ids_of(current)


def trace_decision(event: events.CallDecided, *, log_values: bool) -> None:
    """Put a guard's decision on the current span, which may be the application's own."""
    if not is_recording():
        return
    attributes: dict[str, Any] = {
        "gen_ai.tool.name": event.tool,
        "invariant.call_id": event.call_id,
        "invariant.session": masked(event.session),
        "invariant.mode": event.mode,
        "invariant.allowed": event.allowed,
        "invariant.replayed": event.replayed,
    }
    if event.waits:
        attributes["invariant.waits"] = True
    if event.breaches:
        attributes["invariant.rules"] = [masked(rule) for rule in event.rules]
        if log_values:
            attributes["invariant.reasons"] = [masked(one.message) for one in event.breaches]
    _current_span().add_event("invariant.call.decided", attributes)


def _current_span() -> Any:
    # There can be no span unless the API is imported, so we never import it first.
    getter = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if getter is None:
        return None
    return getter()


def _ids_of(started: Any) -> dict[str, str]:
    context = started.get_span_context()
    if not context.is_valid:
        return {}
    return {"trace_id": f"{context.trace_id:032x}", "span_id": f"{context.span_id:016x}"}


def start_trace(run_id: str, *, log_values: bool) -> "RunTrace | None":
    # A provider cannot have been set unless the API is imported, so we never import it first.
    if "opentelemetry" not in sys.modules:
        return None
    for signal, getter in (("trace", "get_tracer_provider"), ("metrics", "get_meter_provider")):
        api = f"opentelemetry.{signal}"
        provider = getattr(sys.modules.get(api), getter, None)
        # The API's own providers are the ones that do nothing.
        if provider is not None and not type(provider()).__module__.startswith(api):
            return RunTrace(run_id, log_values=log_values)
    return None


class RunTrace:
    """One run's spans. Those of the run and its cycles follow its events."""

    def __init__(self, run_id: str, *, log_values: bool) -> None:
        from opentelemetry import trace

        self._api = trace
        self._tracer = trace.get_tracer(SCOPE)
        self._run_id = run_id
        self._log_values = log_values
        self._run: Any = trace.INVALID_SPAN
        self._cycle: Any = None
        self._result: InvariantResult | None = None

    @contextmanager
    def span(self, name: str, attributes: Attributes) -> Iterator[Span]:
        started = self._tracer.start_span(name, attributes=attributes)
        wrapped = self._wrap(started)
        try:
            with self._use(started):
                yield wrapped
        except BaseException as error:
            wrapped.stopped_by(error)
            raise
        finally:
            started.end()

    @contextmanager
    def whole_run(self) -> Iterator[None]:
        named = {"invariant.run_id": self._run_id}
        self._run = self._tracer.start_span("invariant.run", attributes=named)
        token = _CURRENT.set(self)
        stopped = "error"
        try:
            with self._use(self._run):
                yield
        except BaseException as error:
            # A reader who leaves on the last event cancels a run that already has its result.
            if self._result is None:
                self._wrap(self._cycle).stopped_by(error)
                stopped = self._wrap(self._run).stopped_by(error)
            raise
        finally:
            self._close(stopped)
            _CURRENT.reset(token)

    def in_cycle(self) -> AbstractContextManager[Any]:
        if self._cycle is None:
            return nullcontext()
        return self._use(self._cycle)

    def ids(self) -> dict[str, str]:
        """What ties a log line to its span."""
        if self._cycle is None:
            return _ids_of(self._run)
        return _ids_of(self._cycle)

    def event(self, event: Event) -> None:
        match event:
            case events.RunStarted():
                self._run.set_attribute("invariant.contract_digest", event.contract_digest)
            case events.CycleStarted():
                self._end_cycle()
                parent = self._api.set_span_in_context(self._run)
                number = {"invariant.cycle": event.cycle}
                self._cycle = self._tracer.start_span("invariant.cycle", parent, attributes=number)
            case events.ClaimJudged() if self._cycle is not None:
                self._cycle.add_event("gen_ai.evaluation.result", self._evaluation(event))
            case events.RunFinished():
                self._end_cycle()
                self._result = event.result

    def _use(self, started: Any) -> AbstractContextManager[Any]:
        # Left to itself, the API records an exception's text, which may hold a secret.
        return self._api.use_span(started, record_exception=False, set_status_on_exception=False)

    def _wrap(self, started: Any) -> Span:
        return Span(started, log_values=self._log_values)

    def _evaluation(self, event: events.ClaimJudged) -> dict[str, Any]:
        # A rule that a model wrote in this run may quote the values that it saw.
        name = event.claim
        if event.admitted and not self._log_values:
            name = f"line {event.line}"
        found = {
            "gen_ai.evaluation.name": name,
            "gen_ai.evaluation.score.label": str(event.state),
        }
        if event.failure and self._log_values:
            mask = ValueMask()
            mask.learn(event.failure.get("values"))
            found["gen_ai.evaluation.explanation"] = mask(event.failure["message"])
        return found

    def _end_cycle(self) -> None:
        if self._cycle is not None:
            self._cycle.end()
            self._cycle = None

    def _close(self, outcome: str) -> None:
        """`outcome` stands only for a run that gave no result."""
        self._end_cycle()
        run = self._wrap(self._run)
        result = self._result
        if result is not None:
            outcome = outcome_of(result)
            run.note({"invariant.cycles": result.total_cycles}, {"invariant.values": result.values})
            if result.waiting:
                run.note({"invariant.waiting": [approval.tool for approval in result.waiting]})
            run.fail(result.error)
        run.note({"invariant.outcome": outcome})
        self._run.end()
        count_run(outcome, result)


def outcome_of(result: InvariantResult) -> str:
    """A run's status, in the word that logs, traces and metrics use."""
    status = status_of(result)
    return "escalated" if status is RunStatus.NOT_CONVERGED else status.value

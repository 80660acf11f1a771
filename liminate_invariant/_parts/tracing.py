"""OpenTelemetry spans and metrics. Nothing happens until the application sets a provider."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from .._models import events
from .._models.events import Event
from .._models.reports import ErrorInfo
from .._models.result import InvariantResult

_SCOPE = "liminate_invariant"
_IDLE = ("Proxy", "_Proxy", "NoOp")

_CURRENT: ContextVar["RunTrace | None"] = ContextVar("invariant_trace", default=None)

Attributes = Mapping[str, Any]


class Span:
    """A span that takes values only if the run allows them. Without a provider it takes nothing."""

    def __init__(self, span: Any = None, *, log_values: bool = False) -> None:
        self._span = span
        self._log_values = log_values

    def __bool__(self) -> bool:
        return self._span is not None

    def note(self, safe: Attributes, values: Attributes | None = None) -> None:
        if self._span is None:
            return
        shown = {key: json.dumps(v) for key, v in (values or {}).items() if self._log_values}
        self._span.set_attributes({k: v for k, v in {**safe, **shown}.items() if v is not None})

    def fail(self, error: ErrorInfo | None) -> None:
        if self._span is not None and error is not None:
            from opentelemetry.trace import StatusCode

            self._span.set_attribute("error.type", error.type)
            self._span.set_status(StatusCode.ERROR, error.message if self._log_values else None)


_NO_SPAN = nullcontext(Span())


def span(name: str, attributes: Attributes | None = None) -> AbstractContextManager[Span]:
    """A child of the current span, in a run that is traced."""
    trace = _CURRENT.get()
    return _NO_SPAN if trace is None else trace.span(name, attributes or {})


def start_trace(run_id: str, *, log_values: bool) -> "RunTrace | None":
    # A provider cannot have been set unless the API is imported, so we never import it first.
    for module, getter in (("trace", "get_tracer_provider"), ("metrics", "get_meter_provider")):
        provider = getattr(sys.modules.get(f"opentelemetry.{module}"), getter, None)
        if provider is not None and not type(provider()).__name__.startswith(_IDLE):
            return RunTrace(run_id, log_values=log_values)
    return None


class RunTrace:
    def __init__(self, run_id: str, *, log_values: bool) -> None:
        from opentelemetry import trace

        self._api = trace
        self._tracer = trace.get_tracer(_SCOPE)
        self._run_id = run_id
        self._log_values = log_values
        self._run: Any = trace.INVALID_SPAN
        self._cycle: Any = trace.INVALID_SPAN

    @contextmanager
    def span(self, name: str, attributes: Attributes) -> Iterator[Span]:
        started = self._tracer.start_span(name, attributes=dict(attributes))
        wrapped = Span(started, log_values=self._log_values)
        with self._use(started, end=True):
            try:
                yield wrapped
            except Exception as error:
                wrapped.fail(ErrorInfo.of(error))
                raise

    def _use(self, started: Any, *, end: bool) -> AbstractContextManager[Any]:
        # Left to itself, the API records an exception's text, which may hold a secret.
        return self._api.use_span(
            started, end, record_exception=False, set_status_on_exception=False
        )

    @contextmanager
    def whole_run(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        with self.span("invariant.run", {"invariant.run_id": self._run_id}):
            self._run = self._api.get_current_span()
            try:
                yield
            finally:
                self._cycle.end()
                _CURRENT.reset(token)

    def in_cycle(self) -> AbstractContextManager[Any]:
        return self._use(self._cycle, end=False) if self._cycle.is_recording() else nullcontext()

    def ids(self) -> dict[str, str]:
        """What ties a log line to its span."""
        context = (self._cycle if self._cycle.is_recording() else self._run).get_span_context()
        if not context.is_valid:
            return {}
        return {"trace_id": f"{context.trace_id:032x}", "span_id": f"{context.span_id:016x}"}

    def event(self, event: Event) -> None:
        match event:
            case events.RunStarted():
                self._run.set_attribute("invariant.contract_digest", event.contract_digest)
            case events.CycleStarted():
                self._cycle.end()
                parent = self._api.set_span_in_context(self._run)
                number = {"invariant.cycle": event.cycle}
                self._cycle = self._tracer.start_span("invariant.cycle", parent, attributes=number)
            case events.ClaimJudged():
                self._cycle.add_event("gen_ai.evaluation.result", self._evaluation(event))
            case events.RunFinished():
                self._cycle.end()
                self._cycle = self._api.INVALID_SPAN
                self._finish(event.result)

    def _evaluation(self, event: events.ClaimJudged) -> dict[str, Any]:
        hidden = event.admitted and not self._log_values
        found = {
            "gen_ai.evaluation.name": f"line {event.line}" if hidden else event.claim,
            "gen_ai.evaluation.score.label": str(event.state),
        }
        if event.failure and self._log_values:
            found["gen_ai.evaluation.explanation"] = event.failure["message"]
        return found

    def _finish(self, result: InvariantResult) -> None:
        from opentelemetry import metrics

        run = Span(self._run, log_values=self._log_values)
        outcome = {"invariant.converged": result.converged}
        run.note(
            {**outcome, "invariant.cycles": result.total_cycles},
            {"invariant.values": result.values},
        )
        run.fail(result.error)
        meter = metrics.get_meter(_SCOPE)
        meter.create_counter("invariant.runs", "{run}", "Finished runs").add(1, outcome)
        claims = meter.create_counter("invariant.claims", "{claim}", "Claims of finished runs")
        for claim in result.claims:
            cause = {"invariant.cause": str(claim.cause)} if claim.cause else {}
            claims.add(1, {"invariant.status": str(claim.status), **cause})

"""Runs with structured logs or tracing turned on."""

import functools
import io
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import liminate_invariant as invariant

from ..scene import Way, Work, scene
from .loop import assert_corrected, correcting, form


@scene("a run, with structured logs", Way.PYTHON, 100, "claims")
def logged(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    import structlog

    text, wrong, right = form(size, draw)
    contract, log = invariant.Contract(text), io.StringIO()

    def work() -> None:
        assert_corrected(invariant.run_sync(contract, correcting(wrong, right), log_values=True))
        assert log.getvalue().count("claim.judged") == 2 * size

    renderer = structlog.processors.JSONRenderer()
    structlog.configure([renderer], logger_factory=structlog.WriteLoggerFactory(log))
    try:
        yield work
    finally:
        structlog.reset_defaults()


@functools.cache
def exporter() -> Any:
    """A process can set its provider only once."""
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    return spans


@scene("a run, with tracing", Way.PYTHON, 200, "claims")
def traced(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    text, wrong, right = form(size, draw)
    contract, spans = invariant.Contract(text), exporter()
    spans.clear()

    def work() -> None:
        assert_corrected(invariant.run_sync(contract, correcting(wrong, right), log_values=True))
        assert [span.name for span in spans.get_finished_spans()].count("invariant.cycle") == 2

    yield work

"""Logs as JSON lines on standard error, and spans as JSON lines in a file."""

import logging

import structlog
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from structlog.stdlib import ProcessorFormatter


def configure_logs() -> None:
    structlog.configure(
        processors=[ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    processors = [
        ProcessorFormatter.remove_processors_meta,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    handler = logging.StreamHandler()
    handler.setFormatter(ProcessorFormatter(processors=processors))
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    # uvicorn has given these plain-text handlers of its own.
    for name in ("uvicorn", "uvicorn.access"):
        logging.getLogger(name).handlers.clear()
        logging.getLogger(name).propagate = True


def configure_spans() -> None:
    """In production, use an `OTLPSpanExporter` in a `BatchSpanProcessor`."""
    file = open("spans.jsonl", "a", encoding="utf-8")  # noqa: SIM115  It lasts as long as we do.
    exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(None) + "\n")
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)

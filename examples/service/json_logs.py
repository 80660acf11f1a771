"""One JSON object per line on standard error, from structlog and `logging` alike."""

import logging

import structlog
from structlog.stdlib import ProcessorFormatter


def configure_logs() -> None:
    structlog.configure(
        processors=[ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    processors = [
        ProcessorFormatter.remove_processors_meta,
        structlog.contextvars.merge_contextvars,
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

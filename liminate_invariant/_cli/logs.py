"""The options that turn on log lines."""

import sys
from dataclasses import dataclass
from typing import Annotated

from .exits import InputError
from .options import option


@dataclass(frozen=True)
class LogFlags:
    log_json: Annotated[
        bool, option("--log-json", "", "Log each event as JSON on standard error.", "Output")
    ] = False
    log_values: Annotated[
        bool, option("--log-values", "", "Let logs hold values and error texts.", "Output")
    ] = False

    def configure(self) -> None:
        """Call this after importing the user's modules, which may configure structlog too."""
        import structlog

        if self.log_json:
            structlog.configure(
                processors=[
                    structlog.contextvars.merge_contextvars,
                    structlog.processors.add_log_level,
                    structlog.processors.TimeStamper(fmt="iso", utc=True),
                    structlog.processors.format_exc_info,
                    structlog.processors.JSONRenderer(),
                ],
                wrapper_class=structlog.make_filtering_bound_logger(0),
                logger_factory=structlog.WriteLoggerFactory(sys.stderr),
            )
        elif self.log_values and not structlog.is_configured():
            raise InputError("--log-values needs --log-json: without it nothing is logged.")

"""The options that decide what a run prints, logs and saves."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..._models.errors import InputError
from ..._support.text import no_ci_commands_in_json
from .common import JsonFlag, ProgressFlag, option

if TYPE_CHECKING:
    from ..._contract import Rules


@dataclass(frozen=True)
class LogFlags:
    log_json: Annotated[
        bool, option("--log-json", "", "Log each event as JSON on standard error.", "Output")
    ] = False
    log_values: Annotated[
        bool, option("--log-values", "", "Let logs hold values and error texts.", "Output")
    ] = False

    def wants_progress(self, typed: bool | None) -> bool:
        if typed is None:
            return not self.log_json
        return typed

    def warn(self, message: str) -> None:
        """Say something that must not go unsaid, whatever form standard error has."""
        from ..._reports.console import warn

        if self.log_json:
            import structlog

            structlog.get_logger().warning("cli.warning", message=message)
        else:
            warn(message)

    def warn_of_text(self, rules: "Rules") -> None:
        if self.log_json:  # These quote the contract, which logs do not hold.
            return
        remarks = list(rules.notes)
        for word, line in rules.text_words:
            remark = f'{word} is read as text. Write "{word}", or declare it with --input.'
            remarks.append((line, remark))
        for line, remark in sorted(remarks):
            self.warn(f"line {line}: {remark}")

    def configure(self) -> None:
        """Call this after importing the user's modules, which may configure structlog too."""
        if not (self.log_json or self.log_values):
            return
        import structlog

        if self.log_json:
            structlog.configure(
                processors=[
                    structlog.contextvars.merge_contextvars,
                    structlog.processors.add_log_level,
                    structlog.processors.TimeStamper(fmt="iso", utc=True),
                    structlog.processors.format_exc_info,
                    structlog.processors.JSONRenderer(),
                    lambda _, __, line: no_ci_commands_in_json(str(line)),
                ],
                wrapper_class=structlog.make_filtering_bound_logger(0),
                logger_factory=structlog.WriteLoggerFactory(sys.stderr),
            )
        elif not structlog.is_configured():
            raise InputError("--log-values needs --log-json: without it nothing is logged.")


@dataclass(frozen=True)
class OutputFlags:
    json: JsonFlag = False
    save: Annotated[
        Path | None, option("--save", "FILE", "Also write the result to FILE, as JSON.", "Output")
    ] = None
    progress: ProgressFlag = None

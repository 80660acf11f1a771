"""The options that write a report as a page, as Markdown or as JUnit XML."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..._models.errors import InputError
from ..._support.text import no_ci_commands
from .common import option

if TYPE_CHECKING:
    from ..._reports.document import Document

_STDOUT = Path("-")


@dataclass(frozen=True)
class FormatFlags:
    html: Annotated[Path | None, option("--html", "OUT", "Write one self-contained page.")] = None
    markdown: Annotated[
        Path | None, option("--markdown", "OUT", "Write Markdown for a pull request.")
    ] = None
    junit: Annotated[Path | None, option("--junit", "OUT", "Write JUnit XML for CI.")] = None

    @property
    def targets(self) -> list[Path]:
        return [path for path in (self.html, self.markdown, self.junit) if path is not None]

    @property
    def prints(self) -> bool:
        return _STDOUT in self.targets

    def check(self, sources: list[Path]) -> None:
        """Refuse, before any work, what could not be written or would replace a source."""
        from ..._settings.files import STDIN
        from ..._storage.writing import check_writable

        if len({os.path.realpath(path) for path in self.targets}) < len(self.targets):
            raise InputError("two formats would go to one place. Give each its own file.")
        if sources.count(STDIN) > 1:
            raise InputError("standard input can be read only once: give - for one file.")
        for path in self.targets:
            if path != _STDOUT:
                check_writable(path, keep=sources)

    def write(self, report: "Document") -> None:
        from ..._reports.writers import to_html, to_junit, to_markdown

        formats = (self.html, to_html), (self.markdown, to_markdown), (self.junit, to_junit)
        # All are made before any is written, so that a failure leaves no set half written.
        texts = {path: write(report) for path, write in formats if path is not None}
        for path, text in texts.items():
            write_report(path, text)


def write_report(path: Path, text: str) -> None:
    from ..._storage.writing import write_file

    if path == _STDOUT:
        # UTF-8 as declared, whatever the locale.
        sys.stdout.buffer.write(no_ci_commands(text).encode())
    else:
        write_file(path, text.encode())

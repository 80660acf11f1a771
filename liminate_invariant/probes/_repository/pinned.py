"""Files that judge the agent's work and cannot be put back for it, so that a change is an error."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._models.errors import OptionError
from ..._models.probe import ProbeContext, Reading, StatefulProbe
from ..._models.probing import ProbeError
from ..._support.calls import call
from ..._support.processes import StrPath
from ..._worktree.paths import Ignores, Matcher, Survey, shown

Measure = Callable[[], Awaitable[Reading]]


def digests(files: Iterable[StrPath]) -> dict[str, str]:
    return {os.fspath(file): _digest(Path(file)) for file in files}


def changed_files(pinned: Mapping[str, str]) -> list[str]:
    return [file for file, digest in pinned.items() if _digest(Path(file)) != digest]


def unknown_content(files: Iterable[str]) -> OptionError:
    """The refusal to protect, in the middle of a run, files that the agent may have changed."""
    return OptionError(
        "The new settings protect files whose content before the agent's work is not known: "
        f"{', '.join(sorted(files)[:20])}. Start a new run."
    )


def _digest(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def protecting(measure: Measure, patterns: Sequence[str] | None, cwd: StrPath | None) -> Measure:
    """A command probe's function, which measures only while these files are as they were."""
    return _Protecting(measure, list(patterns), cwd) if patterns else measure


@dataclass(frozen=True)
class _Protecting(StatefulProbe):
    guards_judge = True
    self_contained = False

    inner: Measure
    patterns: list[str] = field(hash=False)
    cwd: StrPath | None

    async def begin(self, fields: frozenset[str] | None) -> Any:
        if not (found := await call(self._digests)):
            raise OptionError(f"protect={self.patterns!r} matches no file.")
        return found

    async def begin_again(self, state: Any, fields: frozenset[str] | None) -> Any:
        return await call(self._still_protected, state or {})

    async def measure(self, context: ProbeContext) -> Reading:
        await call(self._check, context.state)
        reading = await self.inner()
        await call(self._check, context.state)
        return reading

    async def __call__(self) -> Reading:
        """For `baseline=True`: no agent has run yet."""
        return await self.inner()

    def _still_protected(self, pinned: dict[str, str]) -> dict[str, str]:
        if unknown := self._digests().keys() - pinned.keys():
            raise unknown_content(unknown)
        # The patterns pick them, and not the folder, so that a deleted file is still missed.
        matches = Matcher(self.patterns, Path(self.cwd or "").resolve(), "")
        kept = {}
        for path, digest in pinned.items():
            if path in self.patterns or matches(path):
                kept[path] = digest
        if not kept:
            raise OptionError(f"protect={self.patterns!r} matches no file. Start a new run.")
        return kept

    def _check(self, pinned: dict[str, str]) -> None:
        found = self._digests()
        if changed := sorted({path for path, _ in found.items() ^ pinned.items()}):
            raise ProbeError(
                f"These files judge your work, and you changed them: {', '.join(changed[:20])}. "
                "Put them back as they were."
            )

    def _digests(self) -> dict[str, str]:
        folder = Path(self.cwd or "").resolve()
        paths = protected_files(self.patterns, folder)
        return {shown(path, ""): _digest(folder / path) for path in paths}


def protected_files(patterns: list[str], folder: Path) -> list[str]:
    survey = Survey(folder, Ignores({}), deep=False)
    survey.visit("")
    paths = list(filter(Matcher(patterns, folder, ""), survey.files))
    # A file that is named outright may lie anywhere.
    return paths + [path for path in patterns if os.path.isfile(folder / path)]

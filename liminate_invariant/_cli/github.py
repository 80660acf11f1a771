"""On GitHub Actions, shows a run in the step's summary, and marks the claims that failed."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from .._models.result import InvariantResult
from .._reports.change import EDITED, OWN, unreviewed
from .._reports.review import NEEDS_A_PERSON, open_review
from .._reports.waiting import WAITS, is_waiting, name_of
from .._support.text import clip, inert

_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in "%\r\n"}
_PROPERTY_ESCAPES = _ESCAPES | {ord(":"): "%3A", ord(","): "%2C"}
_LONGEST = 2_000


def publish(result: InvariantResult, contract: Path, warn: Callable[[str], None]) -> None:
    """Does nothing elsewhere. `contract` is absolute."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        _annotate(result, contract)
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary:
        from .._reports.run import describe_run
        from .._reports.writers import to_markdown

        try:
            # Appended and not replaced: the step's other commands write to it too.
            with open(summary, "a", encoding="utf-8") as file:
                file.write(f"\n{to_markdown(describe_run(result))}")
        except OSError as error:
            warn(f"cannot write the step summary {summary}: {error.strerror}.")


def _annotate(result: InvariantResult, contract: Path) -> None:
    if is_waiting(result):
        for approval in result.waiting:
            _command("warning", {"title": WAITS}, name_of(approval))
        return
    review = open_review(result)
    if review:
        for edit in review.edits:
            _command("warning", {"title": NEEDS_A_PERSON}, f"{edit.path}: {' '.join(edit.reasons)}")
        return
    root = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    path = contract.resolve()
    if path.is_relative_to(root):
        path = path.relative_to(root)
    for level, claims in ("error", result.escalated), ("notice", result.pending):
        for claim in claims:
            place = {}
            if claim.line:
                place = {"file": path.as_posix(), "line": str(claim.line)}
            place["title"] = clip(claim.name, 200)
            _command(level, place, claim.message or str(claim.cause))
    for failure in result.effect_failures:
        title = "The change failed" if result.change else "The run did not converge"
        _command("error", {"title": title}, failure["message"])
    if result.change:
        for title, paths in (EDITED, unreviewed(result, result.change)), (OWN, result.change.own):
            for name in paths:
                _command("warning", {"title": title}, name)
    if result.error:
        _command("error", {"title": "The run ended on an error"}, str(result.error))


def _command(level: str, properties: dict[str, str], message: str) -> None:
    # The runner reads both streams, and standard output is the result's alone.
    pairs = []
    for name, value in properties.items():
        pairs.append(f"{name}={inert(value).translate(_PROPERTY_ESCAPES)}")
    listed = ",".join(pairs)
    text = inert(clip(message, _LONGEST)).translate(_ESCAPES)
    print(f"::{level} {listed}::{text}", file=sys.stderr)

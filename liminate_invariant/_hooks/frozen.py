"""Finds edits to files that were frozen when the hook session began.

The session pins the Python code that judges, and the files of hidden values, by their digests. It
also keeps the wiring: the parts of the coding tool's settings that decide whether our hooks run.
The run itself reports edits to the contract and to our own settings.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._agents.coding.base import CodingAgent
from .._core.messages import JudgeChanged
from .._models.review import Edit
from .._runtime.driver import Driver, Feature
from .._runtime.features.files import AT_WORK
from .._runtime.judge_edits import judge_edit
from .._runtime.judge_files import changed, digest_of
from .._support.diffs import as_text, hunks
from .._support.digests import long_digest
from .install import wiring
from .sessions import Session

_CODE_REASON = "It decides how work is judged, and this work was judged with the edit in place."
_HIDDEN_REASON = "It holds hidden values, so it is not shown."
_WIRING_REASON = "It decides whether the checks run. Only the parts that do so are shown."
_VALUES_REASON = "The values of variables may be secret, so read them in the file."
_UNREAD_REASON = (
    "It decides whether the checks run. It is or was not plain JSON, so it is not shown."
)


class FrozenFiles(Feature):
    """Tells the run of each such edit, so that it cannot pass without a person's approval."""

    def __init__(self, tool: CodingAgent, session: Session) -> None:
        self._edits = [*_pinned_edits(session), *_wiring_edits(tool, session)]

    def before_step(self, driver: Driver) -> None:
        if driver.state.phase in AT_WORK:
            for edit in self._edits:
                driver.tell(JudgeChanged(edit, f"{edit.path} holds the rules, and has changed."))


def _pinned_edits(session: Session) -> Iterator[Edit]:
    for file in changed(session.pinned):
        digests = session.pinned[file], digest_of(file)
        if file in session.code:
            yield judge_edit(file, _CODE_REASON, digests, session.code[file].encode())
        elif file not in map(os.path.abspath, session.texts):
            yield _secret_edit(session, file, digests, [_HIDDEN_REASON])


def _wiring_edits(tool: CodingAgent, session: Session) -> Iterator[Edit]:
    for file, now in wiring(tool, session.wiring).items():
        before = session.wiring[file]
        if now == before:
            continue
        # `wiring` gives a list of values only for a file that it could parse.
        if not (isinstance(before, list) and isinstance(now, list)):
            yield _secret_edit(session, file, (before, now), [_UNREAD_REASON])
            continue
        keys = ("hooks", *tool.switches)
        old = dict(zip(keys, before, strict=True))
        new = dict(zip(keys, now, strict=True))
        reasons = [_WIRING_REASON]
        if old.get("env") != new.get("env"):
            reasons.append(_VALUES_REASON)
        diff = as_text(hunks(_shown(old, old), _shown(new, old)))
        yield _secret_edit(session, file, (before, now), reasons, diff)


def _shown(settings: dict[str, Any], earlier: dict[str, Any]) -> bytes:
    """Return the settings as JSON, with the values of environment variables hidden.

    A value that is not the same in `earlier` is marked as new.
    """
    shown = {key: value for key, value in settings.items() if value is not None}
    if "env" in shown:
        known = _variables(earlier)
        shown["env"] = {}
        for name, value in _variables(settings).items():
            shown["env"][name] = "(hidden)" if (name, value) in known.items() else "(hidden, new)"
    return json.dumps(shown, indent=2, sort_keys=True).encode()


def _variables(settings: dict[str, Any]) -> dict[str, Any]:
    variables = settings.get("env")
    return variables if isinstance(variables, dict) else {}


def _secret_edit(
    session: Session, file: str, versions: tuple[Any, Any], reasons: list[str], diff: str = ""
) -> Edit:
    # The digest may be stored. The baseline's name is mixed in as a salt, so that the digest alone
    # cannot be used to check a guess at a secret.
    digest = long_digest([session.baseline, file, *versions])
    path = Path(file)
    if path.is_relative_to(session.root):
        path = path.relative_to(session.root)
    return Edit(path=path.as_posix(), reasons=reasons, diff=diff, digest=digest)

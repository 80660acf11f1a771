"""`approvals`: the calls in a store that wait for a person, and deciding on them."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from ..._models.errors import InputError
from ..._support.signals import run_until_stopped
from ..._support.text import inert_line, no_ci_commands_in_json
from ..exits import PASSED
from ..options.common import option
from .ledger import StoreArgument

if TYPE_CHECKING:
    from ..._guards.guard import Guard
    from ..._models.approvals import Approval

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="As `approvals list` shows it.")]
ByOption = Annotated[str, option("--by", "NAME", "Who decides. It is only recorded.")]
NoteOption = Annotated[str | None, option("--note", "TEXT", "Tell the agent this.")]


def list_waiting(
    store: StoreArgument,
    session: Annotated[str | None, option("--session", "NAME", "Only this session's.")] = None,
    as_json: Annotated[bool, option("--json", "", "Print JSON Lines.")] = False,
) -> int:
    """List the calls that wait for a person's decision, oldest first."""
    from ..._reports.console import console_for, say

    if session == "":
        raise InputError("--session must be some text.")
    with _guard_on(store) as guard:
        waiting = run_until_stopped(lambda: guard.waiting(session))
    for approval in waiting:
        if as_json:
            print(no_ci_commands_in_json(json.dumps(approval.model_dump(mode="json"))))
        else:
            _show(approval)
    if not waiting and not as_json:
        say(console_for(sys.stdout), "No call waits for approval.")
    return PASSED


def approve(
    store: StoreArgument, approval_id: IdArgument, by: ByOption, note: NoteOption = None
) -> int:
    """Let the call run once, when its agent makes it again. This command runs nothing."""
    _check_name(by)
    with _guard_on(store) as guard:
        _show(run_until_stopped(lambda: guard.approve(approval_id, by=by, note=note)))
    return PASSED


def deny(
    store: StoreArgument, approval_id: IdArgument, by: ByOption, note: NoteOption = None
) -> int:
    """Block the call until its request expires. An unused approval can still be denied."""
    _check_name(by)
    with _guard_on(store) as guard:
        _show(run_until_stopped(lambda: guard.deny(approval_id, by=by, note=note)))
    return PASSED


def _check_name(by: str) -> None:
    if not (by.strip() and by.isprintable()):
        raise InputError("--by must be a person's name, on one line.")


@contextmanager
def _guard_on(store: str) -> Iterator["Guard"]:
    """A decision needs no rules, so any guard on the store will do."""
    from ..._guards.guard import Guard
    from ..._runtime.store import Store

    with closing(Store(store, create=False)) as opened:
        yield Guard(store=opened)


def _show(approval: "Approval") -> None:
    from ..._reports.console import console_for, say
    from ..._reports.waiting import details_of, name_of

    console = console_for(sys.stdout)
    status = f"{approval.status} by {approval.by}" if approval.by else approval.status
    say(console, inert_line(f"{approval.id}  {name_of(approval)}  {status}"), "bold")
    for line in details_of(approval):
        say(console, line, indent=2)
    if approval.note:
        say(console, inert_line(f"note: {approval.note}"), indent=2)

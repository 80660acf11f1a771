"""`ledger`: the guarded calls in a store whose outcome nobody knows, and settling them."""

import dataclasses
import json
import sys
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ..._support.signals import run_until_stopped
from ..._support.text import no_ci_commands_in_json, one_line
from ..exits import PASSED

if TYPE_CHECKING:
    from rich.console import Console

    from ..._models.effects import StoredCall

StoreArgument = Annotated[
    str, typer.Argument(metavar="STORE", help="A SQLite file, or a postgresql:// URL.")
]


def list_calls(
    store: StoreArgument,
    every: Annotated[bool, typer.Option("--all", help="List the settled calls too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> int:
    """List the calls that may or may not have happened, and so count towards their limits."""
    from ..._reports.console import console_for, say
    from ..._runtime.store import Store

    console = console_for(sys.stdout)
    outcome: Literal["unknown"] | None = None if every else "unknown"
    is_empty = True
    with closing(Store(store, create=False)) as opened:
        for call in opened.calls(outcome=outcome):
            is_empty = False
            if as_json:
                record = dataclasses.asdict(call) | {"at": call.at.isoformat()}
                print(no_ci_commands_in_json(json.dumps(record)))
            else:
                _show(console, call)
    if is_empty and not as_json:
        nothing = "There are no calls." if every else "Every call is settled."
        say(console, nothing)
    return PASSED


def _show(console: "Console", call: "StoredCall") -> None:
    from ..._reports.console import say

    when = f"{call.at:%Y-%m-%d %H:%M:%S} UTC"
    say(console, f"{call.id}  {when}  {one_line(call.tool)}  {call.outcome}", "bold")
    note = call.reason
    if not note and call.outcome == "unknown":
        note = "It has not ended."
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    facts = {"arguments": arguments, "session": call.session, "run": call.run_id, "note": note}
    for name, text in facts.items():
        if text:
            say(console, f"{name}: {one_line(text, 500)}", indent=2)


def settle(
    store: StoreArgument,
    call_id: Annotated[str, typer.Argument(metavar="ID", help="As `ledger list` shows it.")],
    outcome: Annotated[str, typer.Argument(metavar="OUTCOME", help="succeeded, or failed.")],
) -> int:
    """Say how such a call ended. One that failed stops counting."""
    from ..._runtime.store import Store

    found: Any = outcome
    with closing(Store(store, create=False)) as opened:
        run_until_stopped(lambda: opened.settle(call_id, found))
    print(f"The call {call_id} is settled: it {outcome}.")
    return PASSED

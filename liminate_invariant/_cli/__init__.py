"""The `liminate-invariant` command. Its subcommands are in `commands/`, and are registered here.

`--help` must be quick, so this module, `commands/` and `options/` import the rest of the package
only inside the functions that use it.
"""

import sys
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from .commands import approvals, ledger, runs
from .commands.audit import audit
from .commands.batch import batch
from .commands.contract import check
from .commands.coverage import coverage, serve
from .commands.hook import hook
from .commands.learn import adopt, learn
from .commands.project import init, verify
from .commands.proxy import proxy
from .commands.replay import replay
from .commands.report import report
from .commands.run import resume, run
from .exits import exit_status
from .options.common import ARGUMENTS, expand_groups
from .streams import open_streams

PROGRAM = "liminate-invariant"


class _Command(TyperCommand):
    """Its help groups the options by panel, as typer's does with rich, which is slow to import."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            default = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if row := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or default
                panels.setdefault(title, []).append(row)
        for title, rows in panels.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=32)


app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
_COMMANDS = (
    init,
    verify,
    run,
    resume,
    batch,
    replay,
    check,
    learn,
    adopt,
    audit,
    coverage,
    report,
    serve,
)
for _command in (*_COMMANDS, proxy):
    app.command(cls=_Command)(expand_groups(_command))

_runs = typer.Typer(help="List, show, sum up and prune the runs in a store or a file of results.")
_runs.command("list", cls=_Command)(expand_groups(runs.list_runs))
for _look in (runs.show, runs.stats, runs.prune):
    _runs.command(cls=_Command)(expand_groups(_look))
app.add_typer(_runs, name="runs")

_ledger = typer.Typer(help="List and settle a store's guarded calls whose outcome is unknown.")
_ledger.command("list", cls=_Command)(ledger.list_calls)
_ledger.command(cls=_Command)(ledger.settle)
app.add_typer(hook, name="hook")
app.add_typer(_ledger, name="ledger")

_approvals = typer.Typer(help="List, approve and deny a store's calls that wait for a person.")
_approvals.command("list", cls=_Command)(approvals.list_waiting)
for _decide in (approvals.approve, approvals.deny):
    _approvals.command(cls=_Command)(_decide)
app.add_typer(_approvals, name="approvals")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Hold AI agents to their word."""


def main(args: Sequence[str] | None = None) -> NoReturn:
    open_streams()
    ARGUMENTS.set(sys.argv[1:] if args is None else args)
    sys.exit(exit_status(lambda: app(args, prog_name=PROGRAM, standalone_mode=False)))

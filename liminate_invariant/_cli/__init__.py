"""The `liminate-invariant` command. Its subcommands are in `commands/`, and are registered here.

`--help` must be quick, so this module, `commands/` and `options/` import the rest of the package
only inside the functions that use it.
"""

import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from .commands.batch import batch
from .commands.contract import adopt, check
from .commands.coverage import coverage, serve
from .commands.replay import replay
from .commands.report import report
from .commands.run import resume, run
from .exits import exit_status
from .options.common import ARGUMENTS, expand_groups
from .streams import open_streams

PROGRAM = "liminate-invariant"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for _command in (run, resume, batch, replay, check, adopt, coverage, report, serve):
    app.command()(expand_groups(_command))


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

"""The `liminate-invariant` command. Its subcommands are in `commands/`, and are listed here.

Every command must start quickly, so only the one that is named is imported. `commands/` and
`options/` import the rest of the package only inside the functions that use it, for `--help`.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from .exits import exit_status
from .options.common import ARGUMENTS, expand_groups
from .streams import open_streams

PROGRAM = "liminate-invariant"


_COMMANDS = {
    "init": "project:init",
    "verify": "project:verify",
    "run": "run:run",
    "resume": "run:resume",
    "batch": "batch:batch",
    "replay": "replay:replay",
    "check": "contract:check",
    "learn": "learn:learn",
    "adopt": "learn:adopt",
    "audit": "audit:audit",
    "coverage": "coverage:coverage",
    "report": "report:report",
    "serve": "coverage:serve",
    "proxy": "proxy:proxy",
    "runs list": "runs:list_runs",
    "runs show": "runs:show",
    "runs stats": "runs:stats",
    "runs prune": "runs:prune",
    "hook install": "hook:install",
    "hook uninstall": "hook:uninstall",
    "hook run": "hook:run",
    "ledger list": "ledger:list_calls",
    "ledger settle": "ledger:settle",
    "approvals list": "approvals:list_waiting",
    "approvals approve": "approvals:approve",
    "approvals deny": "approvals:deny",
}
"""Each command as it is typed, and its module and function in `commands/`."""

_GROUPS = {
    "runs": "List, show, sum up and prune the runs in a store or a file of results.",
    "hook": "Check a coding agent's work whenever it stops.",
    "ledger": "List and settle a store's guarded calls whose outcome is unknown.",
    "approvals": "List, approve and deny a store's calls that wait for a person.",
}
_LAYOUT = {"max_content_width": 120}


class _Command(TyperCommand):
    """Its help groups the options by panel, as typer's does with rich, which is slow to import."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            default = "Arguments" if parameter.param_type_name == "argument" else "Options"
            row = parameter.get_help_record(ctx)
            if row:
                title = getattr(parameter, "rich_help_panel", None) or default
                panels.setdefault(title, []).append(row)
        for title, rows in panels.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=32)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Hold AI agents to their word."""


def _new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _function_of(command: str) -> Callable[..., int]:
    module, _, name = _COMMANDS[command].partition(":")
    home = importlib.import_module(f"{__name__}.commands.{module}")
    function: Callable[..., int] = getattr(home, name)
    return function


def _add(app: typer.Typer, command: str) -> None:
    register = app.command(command.split()[-1], cls=_Command, context_settings=_LAYOUT)
    register(expand_groups(_function_of(command)))


def whole_app() -> typer.Typer:
    """Every command with its options. It is slow to build, so `main` avoids it where it can."""
    app = _new_app()
    app.callback(context_settings=_LAYOUT)(_root)
    groups = {"": app}
    for name, text in _GROUPS.items():
        groups[name] = typer.Typer(help=text)
        app.add_typer(groups[name], name=name)
    for command in _COMMANDS:
        group, _, _ = command.rpartition(" ")
        _add(groups[group], command)
    return app


def _overview(group: str) -> typer.Typer:
    """The name and help of each command in the group, which is "" for the program itself."""
    app = _new_app()
    if group:
        app.callback(help=_GROUPS[group], context_settings=_LAYOUT)(lambda: None)
    else:
        app.callback(context_settings=_LAYOUT)(_root)
    for command in _COMMANDS:
        its_group, _, name = command.rpartition(" ")
        if its_group == group:
            app.command(name, help=_function_of(command).__doc__)(lambda: None)
    if not group:
        for name, text in _GROUPS.items():
            app.command(name, help=text)(lambda: None)
    return app


def _app_for(args: list[str]) -> tuple[typer.Typer, list[str]]:
    """The part of the command line that the arguments need, and the words that lead to it."""
    for command in _COMMANDS:
        words = command.split()
        if args[: len(words)] == words:
            app = _new_app()
            _add(app, command)
            return app, words
    if args in (["--help"], ["--version"]):
        return _overview(""), []
    if args[1:] == ["--help"] and args[0] in _GROUPS:
        return _overview(args[0]), args[:1]
    return whole_app(), []


def main(args: Sequence[str] | None = None) -> NoReturn:
    open_streams()
    if args is None:
        args = sys.argv[1:]
    typed = list(args)
    ARGUMENTS.set(typed)
    app, words = _app_for(typed)
    name = " ".join([PROGRAM, *words])
    sys.exit(exit_status(lambda: app(typed[len(words) :], prog_name=name, standalone_mode=False)))

"""`hook`: gates a coding agent while a person works with it."""

import contextlib
import os
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..._models.errors import InputError
from ..options.common import option

hook = typer.Typer(help="Check a coding agent's work whenever it stops.", rich_markup_mode=None)


class _Name(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"
    GEMINI = "gemini"


_Tool = Annotated[_Name, typer.Argument(metavar="TOOL", help="claude, codex or gemini.")]
_Store = Annotated[str | None, option("--store", "FILE|URL", "Keep each prompt's run there.")]


@hook.command()
def install(tool: _Tool, store: _Store = None) -> None:
    """Add our hooks to the tool's settings for this project."""
    from ..._hooks.install import install
    from ..._hooks.tools import TOOLS
    from ..._runtime.store import Store
    from ..._settings.run import load_probes, load_rules
    from ..._settings.settings import find_config

    config = find_config(Path.cwd())
    if config is None or config._file is None:
        raise InputError("there are no settings to check by.\nhint: run `liminate-invariant init`.")
    load_rules(config, load_probes(config, config._workdir()), config._options({}))
    if store is not None:
        Store(store)  # It checks the address, and opens nothing.
        store = store if "://" in store else os.path.abspath(store)
    with _editing(path := config._file.parent / TOOLS[tool].file):
        added = install(TOOLS[tool], config._file.parent, store)
    print(f"{'Added the hooks to' if added else 'The hooks are already in'} {path}.")
    print(TOOLS[tool].then)
    print(f"To undo this: liminate-invariant hook uninstall {tool}")


@hook.command()
def uninstall(tool: _Tool) -> None:
    """Take our hooks out of the tool's settings."""
    from ..._hooks.install import uninstall
    from ..._hooks.sessions import repository_of
    from ..._hooks.tools import TOOLS

    # Not by way of our own settings, which may be broken or gone.
    here = Path.cwd()
    for folder in (here, *here.parents):
        with _editing(path := folder / TOOLS[tool].file):
            if uninstall(TOOLS[tool], folder):
                print(f"Removed the hooks from {path}.")
                return
        if folder == (repository_of(here) or here):
            break
    print(f"This project has no hooks of ours for {tool}.")


@hook.command()
def run(tool: _Tool, store: _Store = None) -> int:
    """Answer the tool's event on standard input. The tool calls this, and you need not."""
    from ..._hooks.gate import respond

    return respond(tool.value, store)


@contextlib.contextmanager
def _editing(path: Path) -> Iterator[None]:
    from ..._hooks.tools import Fault
    from ..._storage.writing import writing

    try:
        with writing(path):
            yield
    except Fault as fault:
        raise InputError(f"{fault} It was left as it is.") from None

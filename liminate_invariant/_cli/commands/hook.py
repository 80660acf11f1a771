"""`hook`: gates a coding agent while a person works with it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..._agents.coding.base import CodingAgent
from ..._agents.coding.known import CODING_AGENTS
from ..._models.errors import InputError
from ..options.common import option

_NAMES = ", ".join(CODING_AGENTS)
_Tool = Annotated[str, typer.Argument(metavar="TOOL", help=f"One of {_NAMES}.")]
_Store = Annotated[str | None, option("--store", "FILE|URL", "Keep each prompt's run there.")]


def install(tool: _Tool, store: _Store = None) -> None:
    """Add our hooks to the tool's settings for this project.

    All else in that file is kept. A file that could not be written back whole, such as one with
    comments, is refused. On Windows, the hooks are written for the tool's shell, and a pass is
    never reused.
    """
    from ..._hooks.install import install
    from ..._settings.run import load_probes, load_rules
    from ..._settings.settings import find_config

    agent = _named(tool)
    config = find_config(Path.cwd())
    if config is None or config.file is None:
        raise InputError("there are no settings to check by.\nhint: run `liminate-invariant init`.")
    load_rules(config, load_probes(config, config.workdir()), config.run_options({}))
    if store is not None:
        store = _fit_to_write(store)
    path = config.file.parent / agent.hooks_file
    with _editing(path):
        added = install(agent, config.file.parent, store)
    if added:
        print(f"Added the hooks to {path}.")
    else:
        print(f"The hooks are already in {path}.")
    print(agent.after_install)
    print(f"To undo this: liminate-invariant hook uninstall {tool}")


def uninstall(tool: _Tool) -> None:
    """Take our hooks out of the tool's settings."""
    from ..._hooks.install import uninstall
    from ..._hooks.repository import repository_of

    # Not by way of our own settings, which may be broken or gone.
    agent = _named(tool)
    here = Path.cwd()
    for folder in (here, *here.parents):
        path = folder / agent.hooks_file
        with _editing(path):
            if uninstall(agent, folder):
                print(f"Removed the hooks from {path}.")
                return
        if folder == (repository_of(here) or here):
            break
    print(f"This project has no hooks of ours for {tool}.")


def run(tool: _Tool, store: _Store = None) -> int:
    """Answer the tool's event on standard input. The tool calls this, and you need not."""
    from ..._hooks.gate import respond

    return respond(_named(tool), store)


def _named(tool: str) -> CodingAgent:
    if tool not in CODING_AGENTS:
        raise InputError(f"there are no hooks for {tool!r}. Choose from {_NAMES}.")
    return CODING_AGENTS[tool]


def _fit_to_write(store: str) -> str:
    from ..._storage.address import read_address

    if read_address(store).secrets:
        raise InputError(
            "--store is written into the tool's settings, so its URL may not hold a password.\n"
            "hint: put the password in ~/.pgpass, or set PGPASSWORD where you start the tool."
        )
    return store if "://" in store else os.path.abspath(store)


@contextlib.contextmanager
def _editing(path: Path) -> Iterator[None]:
    from ..._hooks.protocol import Fault
    from ..._storage.writing import writing

    try:
        with writing(path):
            yield
    except Fault as fault:
        raise InputError(f"{fault} It was left as it is.") from None

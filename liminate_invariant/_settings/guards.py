"""Finds the guard that a flag or a setting names: `MODULE:NAME`, or a policy file."""

from pathlib import Path
from typing import TYPE_CHECKING

from .._guards.guard import Guard, guards_made_of
from .._models.errors import InputError
from .lookup import load_object

if TYPE_CHECKING:
    from .._storage.store import BaseStore


def is_policy_file(reference: str | Path) -> bool:
    return Path(reference).suffix.lower() == ".toml"


def load_guard(
    flag: str, reference: str, folder: Path | None = None, *, enforcing: bool = False
) -> Guard:
    """Pass `enforcing` if an agent will call the guard's tools, and import that agent first."""
    if is_policy_file(reference):
        path = Path(folder or "", reference)
        if enforcing:
            return _in_use(flag, path)
        return Guard.from_file(path)
    if ":" not in reference:
        raise InputError(f"{flag} takes a policy's FILE.toml or MODULE:NAME, not {reference!r}.")
    guard = load_object(flag, reference, folder)
    if not isinstance(guard, Guard):
        raise InputError(f"{flag}: {reference} is {type(guard).__name__}, not a Guard.")
    return guard


def guard_of_calls(flag: str, path: Path, store: "BaseStore | None") -> Guard:
    """For `verify`, which makes no call: a guard that reads a store's calls of a policy's tools."""
    from .._guards.policy import read_policy

    policy = read_policy(path)
    if guards_made_of(policy):  # The module of a probe has loaded it.
        return _in_use(flag, path)
    if store is None:
        raise InputError(
            f"{flag}: the calls that were made under {path} are in a store.\n"
            "hint: name the store of the agent's guard or of the proxy with --store."
        )
    timeout = policy.table.model_dump(include={"session_timeout"}, exclude_none=True)
    guard = Guard(store=store, **timeout)
    allowed = [name for name in policy.table.allow if not set(name) & set("*?[")]
    for name in (*policy.tools, *allowed):
        guard.attach(name, (), takes_more=True)
    return guard


def _in_use(flag: str, path: Path) -> Guard:
    """The guard that the agent's own code has made of the file. A new one would stop nothing."""
    from .._guards.policy import read_policy

    guards = guards_made_of(read_policy(path))
    if not guards:
        raise InputError(
            f"{flag}: no Python agent has loaded {path}, so its rules would stop nothing.\n"
            f'hint: in the agent\'s module, write guard = Guard.from_file("{path.name}"), and '
            "wrap each tool with guard.tool."
        )
    if len(guards) > 1:
        raise InputError(
            f"{flag}: {path} has been loaded {len(guards)} times, and a run has one guard.\n"
            "hint: load it once, or name the agent's guard as MODULE:NAME."
        )
    return guards[0]

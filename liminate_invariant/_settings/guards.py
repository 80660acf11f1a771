"""Finds the guard that a flag or a setting names: `MODULE:NAME`, or a policy file."""

from pathlib import Path

from .._guards.guard import Guard
from .._models.errors import InputError
from .lookup import load_object


def is_policy_file(reference: str | Path) -> bool:
    return Path(reference).suffix.lower() == ".toml"


def load_guard(
    flag: str, reference: str, folder: Path | None = None, *, enforcing: bool = False
) -> Guard:
    """Pass `enforcing` if an agent will call the guard's tools, and import that agent first."""
    if is_policy_file(reference):
        path = Path(folder or "", reference)
        return _in_use(flag, path) if enforcing else Guard.from_file(path)
    if ":" not in reference:
        raise InputError(f"{flag} takes a policy's FILE.toml or MODULE:NAME, not {reference!r}.")
    guard = load_object(flag, reference, folder)
    if not isinstance(guard, Guard):
        raise InputError(f"{flag}: {reference} is {type(guard).__name__}, not a Guard.")
    return guard


def _in_use(flag: str, path: Path) -> Guard:
    """The guard that the agent's own code has made of the file. A new one would stop nothing."""
    from .._guards.policy import guards_made_of, read_policy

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

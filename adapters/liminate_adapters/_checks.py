"""Refuses a missing framework or a bad argument when an adapter is made, and not during a run."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from liminate_invariant import MissingExtraError, OptionError


@contextmanager
def needs(extra: str, feature: str) -> Iterator[None]:
    """Wraps the imports of a framework."""
    try:
        yield
    except ImportError as error:
        # By path, because this distribution's name on PyPI belongs to another project.
        raise MissingExtraError(
            f'{feature} needs the "{extra}" extra ({error}). In the project\'s folder, run: '
            f'pip install ".[{extra}]"'
        ) from error


def refuse(given: Mapping[str, object], names: tuple[str, ...], why: str) -> None:
    for name in names:
        if given.get(name) is not None:
            raise OptionError(f"{name}= cannot be given: {why}.")


def wrong_type(function: str, wanted: str, given: object) -> OptionError:
    found = f"the class {given.__name__}" if isinstance(given, type) else type(given).__name__
    return OptionError(f"{function}() needs {wanted}, not {found}.")


def instances(option: str, given: Iterable[Any], kind: type) -> list[Any]:
    if isinstance(given, Iterable):
        listed = list(given)
        if all(isinstance(item, kind) for item in listed):
            return listed
    raise OptionError(f"{option} takes a list of {kind.__name__} objects.")


def names(option: str, given: Iterable[str]) -> list[str]:
    """The names, once each. A lone string is one name, not its letters."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        listed = list(given)
    else:
        listed = [given]
    if not all(isinstance(name, str) and name for name in listed):
        raise OptionError(f"{option} takes names, as non-empty strings. Got {given!r}.")
    return list(dict.fromkeys(listed))


def names_by_key(option: str, given: Mapping[str, Iterable[str]] | None) -> dict[str, list[str]]:
    if given is not None and not isinstance(given, Mapping):
        raise OptionError(f"{option} takes a dict whose values are lists of names. Got {given!r}.")
    return {key: names(option, value) for key, value in (given or {}).items()}


def require_known(option: str, given: Iterable[str], known: Collection[str]) -> None:
    """A misspelt name would otherwise drop obligations in silence."""
    for name in given:
        if name not in known:
            choices = ", ".join(map(repr, sorted(known))) or "none"
            raise OptionError(f"{option} names {name!r}, which is not there. Known: {choices}.")

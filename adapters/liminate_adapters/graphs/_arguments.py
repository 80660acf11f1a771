"""Checks made before a framework is read."""

from collections.abc import Collection, Iterable, Mapping

from liminate_invariant import OptionError


def names(option: str, given: Iterable[str]) -> list[str]:
    """The names, once each. A lone string is one name, not its letters."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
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

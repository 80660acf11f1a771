"""Refuses an adapter's arguments when it is made, rather than in the middle of a run."""

from collections.abc import Mapping

from liminate_invariant import OptionError


def refuse(given: Mapping[str, object], names: tuple[str, ...], why: str) -> None:
    for name in names:
        if given.get(name) is not None:
            raise OptionError(f"{name}= cannot be given: {why}.")


def wrong_type(function: str, wanted: str, given: object) -> OptionError:
    found = f"the class {given.__name__}" if isinstance(given, type) else type(given).__name__
    return OptionError(f"{function}() needs {wanted}, not {found}.")

"""What a caller adds to a contract: values that are hidden, and checks written in Python."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NoReturn

from pydantic import BeforeValidator

from .probe import DEFAULT_TIMEOUT
from .validation import ReadAs, Seconds, Wanted, check_fields, one_or_more

_Exceptions = Annotated[
    type[Exception] | tuple[type[Exception], ...],
    ReadAs(tuple[type[Exception], ...]),
    BeforeValidator(one_or_more),
    Wanted("a class of exceptions, or a tuple of them", collection=True),
]


class Hidden:
    """A `given` value that rules read, and that appears in no prompt, log, report or result.

    Args:
        value: The value, of any kind that `given` takes.
    """

    # It is no dataclass, since its fields would be copied wherever one is nested by mistake.
    __slots__ = ("_value",)

    def __init__(self, value: Any) -> None:
        self._value = value

    def __repr__(self) -> str:
        return "Hidden(...)"

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Hidden value is never stored. Give it again where it is needed.")

    def __deepcopy__(self, _: object) -> "Hidden":
        return self


def revealed(hidden: Hidden) -> Any:
    return hidden._value  # noqa: SLF001


@dataclass(frozen=True, slots=True)
class Check:
    """A function in `checks`, with its settings.

    Args:
        fn: A function, sync or async, of the typed output or else the answer. Only `True` passes.
            `False`, a text, a `ValueError` or an `AssertionError` fails, and the agent is told.
        fails_on: Further exceptions that are the agent's fault, such as a database's syntax error.
        timeout: Seconds for one call.
    """

    fn: Annotated[Callable[[Any], Any], Wanted("a function that checks the answer", secret=True)]
    _: KW_ONLY
    fails_on: _Exceptions = ()
    timeout: Seconds = DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        check_fields(self)

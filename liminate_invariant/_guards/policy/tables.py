"""The keys of a policy file."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from ..._models.tables import StrictTable, known_keys, shown
from ..._models.validation import Duration, checked
from ..limits import Limit


def _listed(given: Any) -> Any:
    if isinstance(given, str | Mapping):
        return [given]
    return given


def _lines(given: Any) -> str:
    lines = given if isinstance(given, list) else [given]
    if not lines or not all(isinstance(line, str) for line in lines):
        raise ValueError(f"it must be text, or a list of rules as text, not {shown(given)}.")
    return "\n".join(lines)


def _limit(given: Any) -> Limit:
    options = known_keys(given, [field.name for field in fields(Limit)])
    if "at_most" not in options:
        raise ValueError("a limit needs the key 'at_most'.")
    if "scope" not in options:
        raise ValueError("""a limit needs the key 'scope', which is "session" or "all".""")
    if "window" in options:
        _seconds(options["window"], "window")
    return Limit(**options)


def _seconds(given: Any, name: str = "it") -> float:
    if type(given) not in (int, float) or not given > 0:
        raise ValueError(f"{name} must be a number of seconds above 0, not {shown(given)}.")
    return float(checked(Duration, given, name))


def _by_parameter(given: Any) -> Any:
    """A list names arguments that both tools call by the same name."""
    names = _listed(given)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: name for name in names}
    if not isinstance(given, Mapping):
        raise ValueError(f"it must be a list of names or a table, not {shown(given)}.")
    return given


def _earlier(given: Any) -> dict[str, str | None]:
    """TOML has no None, so `true` stands for any successful call."""
    names = _listed(given)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names)
    if not isinstance(given, Mapping):
        raise ValueError(f"it must be a list of tools or a table, not {shown(given)}.")
    earlier: dict[str, str | None] = {}
    for tool, argument in given.items():
        if argument is True:
            earlier[tool] = None
        elif isinstance(argument, str) and argument.strip():
            earlier[tool] = argument
        else:
            raise ValueError(f"{tool} must be an argument's name or true, not {shown(argument)}.")
    return earlier


class FactTable(StrictTable):
    tool: str
    arguments: Annotated[dict[str, str], BeforeValidator(_by_parameter)] = Field({})
    """By each parameter of `tool`, the argument of the guarded call that fills it."""
    hidden: bool = False


class PatternTable(StrictTable):
    pattern: str


def _failure(given: Any) -> str | PatternTable:
    if isinstance(given, str):
        return given
    if not isinstance(given, Mapping):
        raise ValueError(f'it must be a condition or {{ pattern = "..." }}, not {shown(given)}.')
    return PatternTable.model_validate(given)


_Texts = Annotated[list[str], BeforeValidator(_listed)]
_Seconds = Annotated[float, PlainValidator(lambda given: _seconds(given))]
_Limit = Annotated[Any, PlainValidator(_limit)]


class ToolTable(StrictTable):
    rules: Annotated[str, PlainValidator(_lines)] | None = None
    facts: dict[str, FactTable] = Field({})
    limits: Annotated[list[_Limit], BeforeValidator(_listed)] = Field([])
    after: Annotated[dict[str, str | None], PlainValidator(_earlier)] = Field({})
    failed_if: Annotated[str | PatternTable | None, PlainValidator(_failure)] = None
    repeatable: bool = False
    says: _Texts = Field([])
    approve_if: str | None = None


class PolicyTable(StrictTable):
    allow: _Texts = Field([])
    session_timeout: _Seconds | None = None
    approval_timeout: _Seconds | None = None
    tools: dict[str, ToolTable] = Field({})

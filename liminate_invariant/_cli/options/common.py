"""How options are declared and shared, and those that most commands take."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from ..._models.errors import InputError

ARGUMENTS: ContextVar[Sequence[str]] = ContextVar("arguments")
"""The command line as typed. The parser does not keep the order of different flags."""


def option(flag: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)


def panel(title: str, flags: dict[str, str]) -> dict[str, Any]:
    """From `{"--some-flag METAVAR": help}`, the option for each field such as `some_flag`."""
    options = {}
    for usage, text in flags.items():
        flag, _, metavar = usage.partition(" ")
        field = flag.removeprefix("--").replace("-", "_")
        options[field] = option(flag, metavar, text, title)
    return options


Repeated = list[str] | None
"""The values of a flag that may be given many times."""

_CONTRACT = {
    "contract": typer.Argument(
        metavar="CONTRACT", help="The contract's file. Default: that of the settings."
    ),
    "inputs": option("--input", "NAME[=KIND]", "Declare an input. May be repeated.", "Contract"),
    "strict": option(
        "--strict/--no-strict", "", "Refuse all unquoted words read as text, or none.", "Contract"
    ),
    "packs": option("--pack", "FILE", "A domain pack. May be repeated.", "Contract"),
    "given": option(
        "--given", "NAME=FILE", "A trusted value: JSON, .txt or .md. May be repeated.", "Contract"
    ),
    "given_hidden": option("--given-hidden", "NAME=FILE", "The same, and never shown.", "Contract"),
    "config": option("--config", "FILE", "Default: the nearest invariant.toml.", "Settings"),
    "no_config": option("--no-config", "", "Read no settings.", "Settings"),
}


@dataclass(frozen=True)
class _ContractFlags:
    contract: Path | None = None
    inputs: Repeated = None
    strict: bool | None = None
    packs: list[Path] | None = None
    given: Repeated = None
    given_hidden: Repeated = None
    config: Path | None = None
    no_config: bool = False


ContractFlags = Annotated[_ContractFlags, _CONTRACT]
JsonFlag = Annotated[bool, option("--json", "", "Print the result as JSON.", "Output")]
ProgressFlag = Annotated[
    bool | None,
    option("--progress/--no-progress", "", "Show progress on standard error.", "Output"),
]


def check_range(flag: str, value: float, least: int, most: float = math.inf) -> None:
    if not least <= value <= most:  # Put this way round, it refuses NaN too.
        wanted = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{flag} must be {wanted}, not {value}.")


def expand_groups(command: Callable[..., int]) -> Callable[..., int]:
    """The command as typer must see it: each dataclass parameter is replaced by its fields.

    A field's option is in its own annotation, or in that of the group: `Annotated[Group, options]`.
    """

    @functools.wraps(command)
    def expanded(**given: Any) -> int:
        return int(_call_with_groups(command, given) or 0)

    flat = list(_flat_parameters(command, {}))
    expanded.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return expanded


def _group_of(parameter: inspect.Parameter) -> tuple[Any, dict[str, Any]] | None:
    group, options = parameter.annotation, {}
    if get_origin(group) is Annotated:
        group, options = get_args(group)
    if not is_dataclass(group):
        return None
    return group, options


def _flat_parameters(target: Any, options: dict[str, Any]) -> Iterator[inspect.Parameter]:
    for name, parameter in inspect.signature(target).parameters.items():
        group = _group_of(parameter)
        if group:
            yield from _flat_parameters(*group)
            continue
        kind = parameter.annotation
        if options:
            kind = Annotated[kind, options[name]]
        yield parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY, annotation=kind)


def _call_with_groups(target: Any, given: dict[str, Any]) -> Any:
    values = {}
    for name, parameter in inspect.signature(target).parameters.items():
        group = _group_of(parameter)
        if group:
            values[name] = _call_with_groups(group[0], given)
        else:
            values[name] = given[name]
    return target(**values)

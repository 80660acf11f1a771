"""How options are declared and shared, and those that most commands take."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from ..._config.contract import ContractConfig
from ..._config.lookup import Repeated
from ..._models.errors import InputError

T = TypeVar("T")


def option(flag: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)


JsonFlag = Annotated[bool, option("--json", "", "Print the result as JSON.", "Output")]
ProgressFlag = Annotated[
    bool | None,
    option("--progress/--no-progress", "", "Show progress. Default: on a terminal.", "Output"),
]


def check_range(flag: str, value: float, least: int, most: float = math.inf) -> None:
    if not least <= value <= most:  # Put this way round, it refuses NaN too.
        wanted = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{flag} must be {wanted}, not {value}.")


@dataclass(frozen=True)
class ContractFlags(ContractConfig):
    contract: Annotated[Path, typer.Argument(metavar="CONTRACT", help="The contract's file.")]
    inputs: Annotated[
        Repeated, option("--input", "NAME[=KIND]", "Declare an input. May be repeated.", "Contract")
    ] = None
    strict: Annotated[
        bool, option("--strict", "", "Refuse unquoted words that are read as text.", "Contract")
    ] = False
    packs: Annotated[
        list[Path] | None, option("--pack", "FILE", "A domain pack. May be repeated.", "Contract")
    ] = None


ResultArgument = Annotated[
    Path, typer.Argument(metavar="RESULT", help="From `run --save`; - reads standard input.")
]


def expand_groups(command: Callable[..., int]) -> Callable[..., int]:
    """The command as typer must see it: each dataclass parameter is replaced by its fields."""

    @functools.wraps(command)
    def expanded(**given: Any) -> int:
        return _call_with_groups(command, given)

    flat = list(_flat_parameters(command))
    expanded.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return expanded


def _flat_parameters(target: Any) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(target).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _flat_parameters(parameter.annotation)
        else:
            yield parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)


def _call_with_groups(target: Callable[..., T], given: dict[str, Any]) -> T:
    kinds: dict[str, Any] = {
        n: p.annotation for n, p in inspect.signature(target).parameters.items()
    }
    return target(
        **{
            name: _call_with_groups(kinds[name], given) if is_dataclass(kind) else given[name]
            for name, kind in kinds.items()
        }
    )

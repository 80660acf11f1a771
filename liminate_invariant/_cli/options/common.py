"""Option declarations that several commands share."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from typing import Annotated, Any

import typer

from ..._models.errors import InputError

Repeated = list[str] | None


def option(flag: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)


JsonFlag = Annotated[bool, option("--json", "", "Print the result as JSON.", "Output")]
ProgressFlag = Annotated[
    bool | None,
    option("--progress/--no-progress", "", "Show progress. Default: on a terminal.", "Output"),
]


def split_pair(flag: str, form: str, given: str) -> tuple[str, str]:
    """The two sides of an argument such as `NAME=CMD`."""
    name, _, value = (part.strip() for part in given.partition("="))
    if not name or not value:
        raise InputError(f"{flag} takes {form}, not {given!r}.")
    return name, value


def check_range(flag: str, value: float, least: int, most: float = math.inf) -> None:
    if not least <= value <= most:  # Put this way round, it refuses NaN too.
        wanted = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{flag} must be {wanted}, not {value}.")


def expand_groups(command: Callable[..., int]) -> Callable[..., int]:
    """The command as typer must see it: each dataclass parameter is replaced by its fields."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            group = groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(group).parameters.values()  # type: ignore[arg-type]
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def expanded(**given: Any) -> int:
        built = {
            name: group(**{f.name: given.pop(f.name) for f in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        return command(**built, **given)

    flat = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    expanded.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return expanded

"""Flags for the options that tune a run, made from their one declaration in `PolicyOptions`."""

import re
from dataclasses import make_dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from ..._models.errors import InputError, OptionError
from ..._models.policy import DECLARED, Option, PolicyOptions, make_policy
from .common import option


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def _field(name: str, declared: Option) -> tuple[str, Any, None]:
    text = declared.help
    if declared.default is not None:
        text += f" Default in a new run: {declared.default}."
    panel = "Proposer" if name.startswith("narratia") else "Policy"
    flag = option(flag_for(name), declared.unit, text, panel)
    return name, Annotated[_plain(PolicyOptions.__annotations__[name]) | None, flag], None


def _plain(kind: Any) -> Any:
    """The bare type, such as `int`, which is all that typer needs to know."""
    while get_origin(kind) in (Annotated, Union, UnionType):
        kind = get_args(kind)[0]
    return kind


_FIELDS = [_field(name, declared) for name, declared in DECLARED.items()]


class PolicyFlags(make_dataclass("Flags", _FIELDS)):  # type: ignore[misc]
    def keywords(self) -> dict[str, Any]:
        """Only those that were typed, so that a resumed run keeps the rest."""
        typed = {name: value for name, value in vars(self).items() if value is not None}
        try:
            make_policy(**typed)
        except OptionError as error:
            raise InputError(re.sub(r"^\w+", lambda name: flag_for(name[0]), str(error))) from None
        return typed

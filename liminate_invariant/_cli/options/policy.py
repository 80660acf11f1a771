"""Flags for the options that tune a run, made from their one declaration in `PolicyOptions`."""

import re
from dataclasses import make_dataclass
from typing import Annotated, Any

from pydantic.fields import FieldInfo

from ..._models.errors import InputError, OptionError
from ..._models.policy import DECLARED, make_policy
from .common import option


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def _field(name: str, declared: FieldInfo) -> tuple[str, Any, None]:
    default = "" if declared.default is None else f" Default in a new run: {declared.default}."
    panel = "Proposer" if name.startswith("narratia") else "Policy"
    flag = option(flag_for(name), declared.title or "", f"{declared.description}{default}", panel)
    kind: Any = declared.annotation
    return name, Annotated[kind | None, flag], None


class PolicyFlags(make_dataclass("Flags", [_field(*pair) for pair in DECLARED.items()])):  # type: ignore[misc]
    def keywords(self) -> dict[str, Any]:
        """Only those that were typed, so that a resumed run keeps the rest."""
        typed = {name: value for name, value in vars(self).items() if value is not None}
        try:
            make_policy(**typed)
        except OptionError as error:
            raise InputError(re.sub(r"^\w+", lambda name: flag_for(name[0]), str(error))) from None
        return typed

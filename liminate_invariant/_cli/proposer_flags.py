"""The options that let a model propose lasting rules."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, cast

from .._models.policy import Policy, PolicyOptions
from .._narratia.proposer import Narratia, NarratiaReference
from .command_agent import command_model, find_command
from .exits import InputError
from .imports import load_object
from .options import checked_policy, option

_AFTER = f"Ask once a claim has failed in N cycles. Default: {Policy().narratia_after}."


def _flag(flag: str, metavar: str, text: str) -> Any:
    return option(flag, metavar, text, "Proposer")


@dataclass(frozen=True)
class ProposerFlags:
    narratia: Annotated[
        str | None,
        _flag("--narratia", "MODULE:NAME", "A Narratia, or a function from prompt to reply."),
    ] = None
    narratia_cmd: Annotated[
        str | None,
        _flag("--narratia-cmd", "CMD", "A command that reads a prompt on standard input."),
    ] = None
    narratia_after: Annotated[int | None, _flag("--narratia-after", "N", _AFTER)] = None
    narratia_timeout: Annotated[
        float | None, _flag("--narratia-timeout", "SECONDS", "Time for one reply.")
    ] = None

    def keywords(self) -> PolicyOptions:
        both = {"narratia_after": self.narratia_after, "narratia_timeout": self.narratia_timeout}
        given = {name: value for name, value in both.items() if value is not None}
        if given and self.narratia is None and self.narratia_cmd is None:
            raise InputError(
                f"--{min(given).replace('_', '-')} needs a proposer: --narratia or --narratia-cmd."
            )
        return checked_policy(given)

    def load(self, cwd: Path) -> Narratia | None:
        if self.narratia_cmd is None:
            return None if self.narratia is None else _from_python(self.narratia)
        if self.narratia is not None:
            raise InputError("give only one of --narratia MODULE:NAME and --narratia-cmd CMD.")
        argv = find_command("--narratia-cmd", self.narratia_cmd, cwd)
        return NarratiaReference(command_model(argv, cwd))


def _from_python(reference: str) -> Narratia:
    found = load_object("--narratia", reference)
    if isinstance(found, type):
        raise InputError(f"--narratia: {reference} is a class. Name an instance of it.")
    if callable(getattr(found, "generalize", None)):
        return cast(Narratia, found)
    if not callable(found):
        raise InputError(
            f"--narratia: {reference} is {type(found).__name__}, which has no generalize method "
            "and is not a function."
        )
    return NarratiaReference(found)

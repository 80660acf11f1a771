"""Option declarations that several commands share."""

import math
import re
from dataclasses import asdict, dataclass
from typing import Annotated, Any, cast

import typer

from .._models.errors import OptionError
from .._models.policy import Policy, PolicyOptions
from .exits import InputError

_DEFAULT = Policy()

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


def _limit(flag: str, metavar: str, text: str) -> Any:
    default = getattr(_DEFAULT, flag.removeprefix("--").replace("-", "_"))
    shown = text if default is None else f"{text} Default in a new run: {default}."
    return option(flag, metavar, shown, "Policy")


@dataclass(frozen=True)
class PolicyFlags:
    max_cycles: Annotated[
        int | None, _limit("--max-cycles", "N", "Ask the agent at most N times.")
    ] = None
    stall_after: Annotated[
        int | None, _limit("--stall-after", "N", "Give up on a claim after N identical failures.")
    ] = None
    stabilization_k: Annotated[
        int | None, _limit("--stabilization-k", "N", "Samples that must agree for a verdict.")
    ] = None
    confirm_samples: Annotated[
        int | None,
        _limit("--confirm-samples", "N", "Samples that confirm a stall or an end to flaking."),
    ] = None
    flaky_threshold: Annotated[
        float | None,
        _limit("--flaky-threshold", "SHARE", "Share of failing samples a pass tolerates."),
    ] = None
    acquisition_budget: Annotated[
        int | None, _limit("--acquisition-budget", "N", "Probe calls in the whole run.")
    ] = None
    token_budget: Annotated[
        int | None, _limit("--token-budget", "N", "Tokens that a Python agent may spend.")
    ] = None
    agent_timeout: Annotated[
        float | None, _limit("--agent-timeout", "SECONDS", "Time for one answer.")
    ] = None
    timeout: Annotated[float | None, _limit("--timeout", "SECONDS", "Time for the whole run.")] = (
        None
    )

    def keywords(self) -> PolicyOptions:
        """Only those that were typed, so that a resumed run keeps the rest."""
        typed = {name: value for name, value in asdict(self).items() if value is not None}
        return checked_policy(typed)


def checked_policy(given: dict[str, Any]) -> PolicyOptions:
    """The options as `run` takes them. A bad one is named as the user typed it."""
    try:
        Policy(**given)
    except OptionError as error:
        message = re.sub(r"^\w+", lambda name: "--" + name[0].replace("_", "-"), str(error))
        raise InputError(message) from None
    return cast(PolicyOptions, given)

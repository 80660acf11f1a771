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
    return option(flag, metavar, text, "Policy")


@dataclass(frozen=True)
class PolicyFlags:
    max_cycles: Annotated[int, _limit("--max-cycles", "N", "Ask the agent at most N times.")] = (
        _DEFAULT.max_cycles
    )
    stall_after: Annotated[
        int, _limit("--stall-after", "N", "Give up on a claim after N identical failures.")
    ] = _DEFAULT.stall_after
    stabilization_k: Annotated[
        int, _limit("--stabilization-k", "N", "Samples that must agree for a verdict.")
    ] = _DEFAULT.stabilization_k
    confirm_samples: Annotated[
        int, _limit("--confirm-samples", "N", "Samples that confirm a stall or an end to flaking.")
    ] = _DEFAULT.confirm_samples
    flaky_threshold: Annotated[
        float, _limit("--flaky-threshold", "SHARE", "Share of failing samples a pass tolerates.")
    ] = _DEFAULT.flaky_threshold
    acquisition_budget: Annotated[
        int | None, _limit("--acquisition-budget", "N", "Probe calls in the whole run.")
    ] = _DEFAULT.acquisition_budget
    token_budget: Annotated[
        int | None, _limit("--token-budget", "N", "Tokens that a Python agent may spend.")
    ] = _DEFAULT.token_budget
    agent_timeout: Annotated[
        float | None, _limit("--agent-timeout", "SECONDS", "Time for one answer.")
    ] = _DEFAULT.agent_timeout
    timeout: Annotated[float | None, _limit("--timeout", "SECONDS", "Time for the whole run.")] = (
        _DEFAULT.timeout
    )

    def keywords(self) -> PolicyOptions:
        return checked_policy(asdict(self))


def checked_policy(given: dict[str, Any]) -> PolicyOptions:
    """The options as `run` takes them. A bad one is named as the user typed it."""
    try:
        Policy(**given)
    except OptionError as error:
        message = re.sub(r"^\w+", lambda name: "--" + name[0].replace("_", "-"), str(error))
        raise InputError(message) from None
    return cast(PolicyOptions, given)

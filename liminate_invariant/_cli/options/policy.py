"""The options that tune a run: its budgets, sampling and time limits."""

import re
from dataclasses import asdict, dataclass
from typing import Annotated, Any, cast

from ..._models.errors import InputError, OptionError
from ..._models.policy import PolicyOptions, make_policy
from .common import option

_DEFAULT = make_policy()


def _limit(flag: str, metavar: str, text: str) -> Any:
    default = _DEFAULT.get(flag.removeprefix("--").replace("-", "_"))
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
        make_policy(**given)
    except OptionError as error:
        message = re.sub(r"^\w+", lambda name: "--" + name[0].replace("_", "-"), str(error))
        raise InputError(message) from None
    return cast(PolicyOptions, given)

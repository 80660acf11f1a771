"""The options that tune a run. Keywords, flags, settings and stored runs all come from here."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, cast, get_type_hints

from typing_extensions import TypedDict

from .wanted import Count, Seconds, StrictNumber, Wanted


class Option(NamedTuple):
    """In `Annotated`, an option's default, the word for its value in a flag, and its help."""

    default: float | str | None
    unit: str
    help: str


_Budget = Annotated[int, StrictNumber(ge=0), Wanted("a whole number of at least 0")]
# One failure is no repetition: the agent would never hear any feedback.
_Repeats = Annotated[int, StrictNumber(ge=2), Wanted("a whole number of at least 2")]
_Share = Annotated[
    float,
    StrictNumber(ge=0, lt=1),
    Wanted("the share of failing samples that a pass tolerates: at least 0 and below 1"),
]
_Dollars = Annotated[
    float, StrictNumber(gt=0, allow_inf_nan=False), Wanted("a number of US dollars above 0")
]
_Misreports = Annotated[Literal["report", "fail"], Wanted('"report" or "fail"')]


class PolicyOptions(TypedDict, total=False):
    """Each option's type, default and help. In a run's state, every key is there."""

    max_cycles: Annotated[Count, Option(5, "N", "Ask the agent at most N times.")]
    stall_after: Annotated[
        _Repeats, Option(3, "N", "Give up on a claim after N identical failures.")
    ]
    stabilization_k: Annotated[Count, Option(3, "N", "Samples that must agree for a verdict.")]
    confirm_samples: Annotated[
        Count, Option(9, "N", "Samples that confirm a stall or an end to flaking.")
    ]
    flaky_threshold: Annotated[
        _Share, Option(0.0, "SHARE", "Share of failing samples a pass tolerates.")
    ]
    acquisition_budget: Annotated[
        _Budget | None, Option(None, "N", "Probe calls in the whole run.")
    ]
    token_budget: Annotated[Count | None, Option(None, "N", "Tokens that the agent may spend.")]
    cost_budget: Annotated[
        _Dollars | None, Option(None, "DOLLARS", "US dollars that the agent may spend.")
    ]
    agent_timeout: Annotated[Seconds | None, Option(None, "SECONDS", "Time for one answer.")]
    timeout: Annotated[Seconds | None, Option(None, "SECONDS", "Time for the whole run.")]
    misreports: Annotated[
        _Misreports,
        Option("fail", "report|fail", "What a false statement about a probe's value leads to."),
    ]
    narratia_after: Annotated[Count, Option(2, "N", "Ask once a claim has failed in N cycles.")]
    narratia_timeout: Annotated[
        Seconds | None, Option(None, "SECONDS", "Time for one reply of the proposer.")
    ]


DECLARED: Mapping[str, Option] = {
    name: annotation.__metadata__[-1]
    for name, annotation in get_type_hints(PolicyOptions, include_extras=True).items()
}
DEFAULT_POLICY = cast(PolicyOptions, {name: option.default for name, option in DECLARED.items()})


def make_policy(**given: Any) -> PolicyOptions:
    """These options, checked, and the defaults of all others."""
    from .validation import checked  # It loads pydantic, which `--help` does without.

    return DEFAULT_POLICY | cast(PolicyOptions, checked(PolicyOptions, given))

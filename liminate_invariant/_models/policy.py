"""The options that tune a run. Keyword arguments, flags and stored runs all come from here."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, ValidationInfo
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from .errors import OptionError


def check_count(name: str, value: int, *, least: int) -> int:
    if not _is_number(value) or not isinstance(value, int) or value < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return value


def check_seconds(name: str, value: float) -> float:
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise OptionError(f"{name} is too large a number of seconds. Leave it out for no limit.")
    if not _is_number(value) or not value > 0:
        raise OptionError(f"{name} must be a number of seconds above 0, not {value!r}.")
    return value


def check_flag(name: str, value: bool) -> bool:
    if not isinstance(value, bool):
        raise OptionError(f"{name} must be True or False, not {value!r}.")
    return value


def _check_share(name: str, value: float) -> float:
    if not _is_number(value) or not 0 <= value < 1:
        raise OptionError(
            f"{name} is the share of failing samples that a pass tolerates: "
            f"at least 0 and below 1, not {value!r}."
        )
    return value


def _check_misreports(name: str, value: str) -> str:
    if value not in ("report", "fail"):
        raise OptionError(f'{name} must be "report" or "fail", not {value!r}.')
    return value


def _check_dollars(name: str, value: float) -> float:
    if not _is_number(value) or not 0 < value < sys.float_info.max:
        raise OptionError(f"{name} must be a number of US dollars above 0, not {value!r}.")
    return value


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _checked(check: Callable[..., Any], **bounds: int) -> BeforeValidator:
    def validate(value: Any, info: ValidationInfo) -> Any:
        # None is left to the field's type, which says whether it may stand for no limit.
        unlimited = value is None and DECLARED[info.field_name or ""].default is None
        return value if unlimited else check(info.field_name, value, **bounds)

    return BeforeValidator(validate)


def _option(default: float | str | None, unit: str, description: str) -> Any:
    return Field(default=default, title=unit, description=description)


_COUNT, _SECONDS = _checked(check_count, least=1), _checked(check_seconds)


class PolicyOptions(TypedDict, total=False):
    """Each option's check, default, unit and help. After `make_policy`, every key is there."""

    max_cycles: Annotated[int, _COUNT, _option(5, "N", "Ask the agent at most N times.")]
    stall_after: Annotated[
        int,
        # One failure is no repetition: the agent would never hear any feedback.
        _checked(check_count, least=2),
        _option(3, "N", "Give up on a claim after N identical failures."),
    ]
    stabilization_k: Annotated[
        int, _COUNT, _option(3, "N", "Samples that must agree for a verdict.")
    ]
    confirm_samples: Annotated[
        int, _COUNT, _option(9, "N", "Samples that confirm a stall or an end to flaking.")
    ]
    flaky_threshold: Annotated[
        float,
        _checked(_check_share),
        _option(0.0, "SHARE", "Share of failing samples a pass tolerates."),
    ]
    acquisition_budget: Annotated[
        int | None,
        _checked(check_count, least=0),
        _option(None, "N", "Probe calls in the whole run."),
    ]
    token_budget: Annotated[
        int | None, _COUNT, _option(None, "N", "Tokens that the agent may spend.")
    ]
    cost_budget: Annotated[
        float | None,
        _checked(_check_dollars),
        _option(None, "DOLLARS", "US dollars that the agent may spend."),
    ]
    agent_timeout: Annotated[
        float | None, _SECONDS, _option(None, "SECONDS", "Time for one answer.")
    ]
    timeout: Annotated[float | None, _SECONDS, _option(None, "SECONDS", "Time for the whole run.")]
    misreports: Annotated[
        Literal["report", "fail"],
        _checked(_check_misreports),
        _option("report", "report|fail", "What a false statement about a probe's value leads to."),
    ]
    narratia_after: Annotated[
        int, _COUNT, _option(2, "N", "Ask once a claim has failed in N cycles.")
    ]
    narratia_timeout: Annotated[
        float | None, _SECONDS, _option(None, "SECONDS", "Time for one reply of the proposer.")
    ]


DECLARED: Mapping[str, FieldInfo] = {
    name: FieldInfo.from_annotation(annotation)
    for name, annotation in get_type_hints(PolicyOptions, include_extras=True).items()
}


@functools.cache
def _validator() -> TypeAdapter[PolicyOptions]:
    """Made on first use, since `--help` needs only the declarations."""
    return TypeAdapter(PolicyOptions)


def make_policy(**given: Any) -> PolicyOptions:
    try:
        return _validator().validate_python(given)
    except ValidationError as error:
        raise error.errors()[0]["ctx"]["error"] from None

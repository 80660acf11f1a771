"""What is wanted of an argument, as marks in `Annotated` that pydantic reads.

This module does not import pydantic until a value is checked, because `--help` reads these types.
"""

import sys
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, cast

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler
    from pydantic_core import CoreSchema


@dataclass(frozen=True)
class Wanted:
    """In `Annotated`, it replaces the error of any check before it with "NAME must be ...".

    A validator that comes after it can raise a `ValueError` with a sentence of its own.
    """

    phrase: str
    secret: bool = False
    """Whether text that is given by mistake may be a secret, so that only its type is named."""
    verb: str = "be"
    collection: bool = False
    """Whether a list or a mapping is wanted, so that one of those is wrong only in its items."""

    def __get_pydantic_core_schema__(
        self, source: Any, handler: "GetCoreSchemaHandler"
    ) -> "CoreSchema":
        from pydantic_core import core_schema

        return core_schema.custom_error_schema(
            handler(source),
            custom_error_type="wanted",
            custom_error_message=f"{self.verb} {self.phrase}",
            custom_error_context={"secret": self.secret, "collection": self.collection},
        )


@dataclass(frozen=True)
class StrictNumber:
    """Right after `int` or `float` in `Annotated`, it is `Field(strict=True)` with these bounds."""

    ge: int | None = None
    gt: int | None = None
    lt: int | None = None
    allow_inf_nan: bool | None = None

    def __get_pydantic_core_schema__(
        self, source: Any, handler: "GetCoreSchemaHandler"
    ) -> "CoreSchema":
        bounds = {name: bound for name, bound in asdict(self).items() if bound is not None}
        return cast("CoreSchema", {**handler(source), "strict": True, **bounds})


class _FitsAFloat:
    def __get_pydantic_core_schema__(
        self, source: Any, handler: "GetCoreSchemaHandler"
    ) -> "CoreSchema":
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(_fits_a_float, handler(source))


def _fits_a_float(value: object) -> object:
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise ValueError("it is too large a number of seconds. Leave it out for no limit.")
    return value


Count = Annotated[int, StrictNumber(ge=1), Wanted("a whole number of at least 1")]
Seconds = Annotated[float, StrictNumber(gt=0), Wanted("a number of seconds above 0"), _FitsAFloat()]

from pathlib import Path
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, ValidationError
from typing_extensions import TypedDict

from liminate_invariant import OptionError
from liminate_invariant._models.validation import Count, Seconds, StrPath, checked, validated


def even(number):
    if number % 2:
        raise ValueError("it must be even.")
    return number


class Sizes(TypedDict, total=False):
    rows: Count
    pairs: Annotated[Count, AfterValidator(even)]


class Thing:
    @validated
    def __init__(self, rows: Count, *, wait: Seconds | None = None, cwd: StrPath = "."):
        self.given = rows, wait, cwd


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 0}, "rows must be a whole number of at least 1, not 0."),
        ({"rows": {"token": "secret"}}, "rows must be a whole number of at least 1, not dict."),
        ({"pairs": 3}, "pairs: it must be even."),
        ({"row": 1}, "There is no option 'row'. Did you mean 'rows'?"),
    ],
)
def test_a_fault_names_the_option_and_what_is_wanted(options, message):
    with pytest.raises(OptionError) as raised:
        checked(Sizes, options)
    assert str(raised.value) == message


def test_arguments_are_checked_by_position_and_by_name():
    assert Thing(2, wait=1, cwd=Path("a")).given == (2, 1, Path("a"))
    with pytest.raises(OptionError, match="rows must be a whole number of at least 1, not True"):
        Thing(True)
    with pytest.raises(OptionError, match="wait must be a number of seconds above 0, not nan"):
        Thing(1, wait=float("nan"))
    with pytest.raises(OptionError, match="cwd must be a path, not 3"):
        Thing(1, cwd=3)
    with pytest.raises(TypeError, match="rows"):
        Thing()


def test_a_fault_inside_the_function_is_not_blamed_on_an_argument():
    class Inner(BaseModel):
        size: int

    @validated
    def build(rows: Count):
        Inner(size="many")

    with pytest.raises(ValidationError):
        build(1)

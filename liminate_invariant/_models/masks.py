"""What a caller may give as `mask`."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import AfterValidator, InstanceOf, StrictStr

from .._support.masking import Mask
from .checks import Hidden, revealed
from .validation import Wanted

_Items = Sequence[str | re.Pattern[str] | Hidden]


def check_mask(items: _Items) -> _Items:
    for item in items:
        if isinstance(item, Hidden):
            if not isinstance(revealed(item), str) or not revealed(item).strip():
                raise ValueError("a Hidden in a mask must hold some text.")
            continue
        try:
            pattern = re.compile(item)
        except re.error as error:
            raise ValueError(f"{item!r} is not a regular expression: {error}.") from None
        if "\xa0" in pattern.pattern:
            raise ValueError(f"{item!r} holds a no-break space. Type a plain one, or \\xa0.")
        # Outside raw strings, both Python and TOML read \b as a backspace.
        if pattern.fullmatch("") or "\b" in pattern.pattern:
            raise ValueError(
                f"{item!r} matches empty text, or can match no secret. Put patterns in single "
                "quotes in TOML, and in raw strings in Python."
            )
    return items


MaskItems = Annotated[
    Sequence[StrictStr | InstanceOf[re.Pattern[str]] | InstanceOf[Hidden]],
    Wanted(
        'a list of regular expressions, such as ["ghp_[A-Za-z0-9]{36}"]',
        secret=True,
        collection=True,
    ),
    AfterValidator(check_mask),
]
"""A `Hidden` among the patterns is a secret itself, which is found however it is quoted."""


def make_mask(items: _Items, variables: Iterable[str] = ()) -> Mask:
    """`variables` name environment variables that hold secrets, where they are set."""
    patterns = [item for item in items if not isinstance(item, Hidden)]
    secrets = [revealed(item) for item in items if isinstance(item, Hidden)]
    for name in variables:
        secret = os.environ.get(name, "").strip()
        if secret:
            secrets.append(secret)
    return Mask(patterns, secrets)

"""Regular expressions that cost nothing until they are used."""

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, text: str, flags: int) -> None:
        self._text = text
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(re.compile(self._text, self._flags), name)
        # Python asks `__getattr__` only for what is missing, so later uses come straight here.
        setattr(self, name, found)
        return found


def lazy_pattern(text: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, for a long pattern at the top of a module that most runs never use.

    Call its methods. The functions of `re` do not take it as their pattern.
    """
    return cast(re.Pattern[str], _LazyPattern(text, flags))

"""Compiles regular expressions with RE2, whose searches take linear time."""

from typing import Any

import re2


def compile_re2(pattern: str, *, dot_all: bool = False, any_case: bool = False) -> Any:
    """The compiled pattern, which captures no groups. Raises `ValueError` with RE2's reason."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.dot_nl = dot_all
    options.case_sensitive = not any_case
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        why = error.args[0]
        if isinstance(why, bytes):
            why = why.decode(errors="replace")
        raise ValueError(why) from None

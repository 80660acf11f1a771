"""The one exception, and how the caller's text is shown in it."""

import json
from collections.abc import Iterable, Mapping
from typing import Literal

ErrorCode = Literal[
    "INVALID_INPUT",
    "INVALID_GRAPH",
    "AMBIGUOUS_SURFACE",
    "GRAPH_CYCLE_ERROR",
    "UNSUPPORTED_EXECUTION_MODE",
    "UNSUPPORTED_INVARIANT",
    "UNKNOWN_EFFECT",
    "INVALID_INVARIANT",
    "INVALID_EVIDENCE",
    "EVIDENCE_WITHOUT_OBLIGATION",
]
Location = tuple[str | int, ...]

_LONGEST_SHOWN = 200


class CoverageError(ValueError):
    """A refused request. Each argument is kept as an attribute of the same name.

    The codes are:

    - `INVALID_INPUT`: `read_json` refuses the input, it is no object, or a top-level key is missing
      or unknown.
    - `INVALID_GRAPH`: the graph is malformed or too large, an edge leads to no node, or an
      entrypoint is bad.
    - `AMBIGUOUS_SURFACE`: two nodes share an id.
    - `GRAPH_CYCLE_ERROR`: the graph has a cycle.
    - `UNSUPPORTED_EXECUTION_MODE`: an edge or a record has an unknown mode.
    - `UNSUPPORTED_INVARIANT`: the operator is unknown, or does not have that comparison.
    - `UNKNOWN_EFFECT`: `effect`, `before` or `after` names no effect.
    - `INVALID_INVARIANT`: there is any other fault in `invariants`.
    - `INVALID_EVIDENCE`: there are too many records, or one is malformed.
    - `EVIDENCE_WITHOUT_OBLIGATION`: a record names an unknown invariant or condition, or another
      surface than its invariant's effect. Or it is not stale, and matches no required obligation.

    Args:
        code: The kind of fault, for programs to act on.
        message: What is wrong, and how to mend it.
        path: Where the fault is, such as `graph.edges[2].mode`. Empty for the whole request.
    """

    def __init__(self, code: ErrorCode, message: str, path: str = "") -> None:
        super().__init__(code, message, path)
        self.code = code
        self.message = message
        self.path = path

    def __str__(self) -> str:
        where = f" at {self.path}" if self.path else ""
        return f"{self.code}{where}: {self.message}"

    def to_json(self) -> dict[str, dict[str, str]]:
        """Give the error in wire form.

        Returns:
            `{"error": {"code": ..., "message": ..., "path": ...}}`
        """
        return {"error": {"code": self.code, "message": self.message, "path": self.path}}


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey or hide, or UTF-8 cannot carry."""
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character.isprintable():
        return character
    return json.dumps(character)[1:-1]


def show(value: object) -> str:
    """A short, printable account of any value, in JSON's words."""
    if isinstance(value, str):
        if len(value) > _LONGEST_SHOWN:
            value = value[:_LONGEST_SHOWN] + "..."
        return printable(json.dumps(value, ensure_ascii=False))
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge integer"
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, Mapping):
        return "an object"
    if isinstance(value, list | tuple):
        return "a list"
    return f"a Python {type(value).__name__}"


def choices(values: Iterable[str]) -> str:
    """The values quoted, as in `"a", "b" or "c"`."""
    *rest, last = map(show, values)
    if not rest:
        return last
    return f"{', '.join(rest)} or {last}"


def path_of(location: Location) -> str:
    """The location as text; a key that is no plain name is quoted."""
    return "".join(map(_step, location)).removeprefix(".")


def _step(key: str | int) -> str:
    if isinstance(key, str) and key.isascii() and key.isidentifier() and len(key) < _LONGEST_SHOWN:
        return f".{key}"
    return f"[{show(key)}]"

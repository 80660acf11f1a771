"""Tells a function that does nothing on purpose from one that nobody has written yet."""

import re
from collections.abc import Sequence

from .dialects import DIALECTS
from .dialects.base import UNFINISHED, body_of
from .languages import text_of
from .outline import Function, Outline


def is_deliberate(stub: Function, files: Sequence[Outline]) -> bool:
    """Whether the changed files show why a function with an empty body is there."""
    dialect = DIALECTS[stub.file.family]
    owner, _, name = stub.name.rpartition(".")
    owner = owner.rpartition(".")[2]
    namesakes = []
    for outline in files:
        if outline.file.family == stub.file.family:
            for other in outline.functions:
                if other.name.endswith(f".{name}") and not dialect.is_stub(other.node):
                    namesakes.append(other)
    # A method that a subclass overrides is abstract in all but name.
    if any(owner in dialect.base_classes(other.node) for other in namesakes):
        return True
    if UNFINISHED.search(text_of(body_of(stub.node))):
        return False
    # A private class with the methods of a real one stands in for it.
    if owner.startswith("_") and namesakes:
        return True
    is_private = name.startswith("_") or stub.outer is not None
    return is_private and _is_handed_on(stub, name, files)


def _is_handed_on(stub: Function, name: str, files: Sequence[Outline]) -> bool:
    """Whether some code uses it as a value, as a default callback is used."""
    call = re.compile(rf"{re.escape(name)}\s*(\(|=(?!=))")
    for outline in files:
        if outline.file is not stub.file:
            continue
        for function in outline.functions:
            for statement in function.statements:
                if name in statement.key and not call.search(text_of(statement.node)):
                    return True
    return False

"""Refuses a rule that looks for a text which its probe or fact is known never to give.

`forbid tests is "failed"` would pass for ever on a probe that says "fail".
"""

import dataclasses
import inspect
import json
import types
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence, Set
from enum import Enum
from itertools import chain
from typing import Any, Literal, Union, get_args, get_origin

import re2
from liminate import parser as ast
from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from .._models.errors import OptionError
from .._models.probe import PENDING
from .._models.values import normalize_key
from .._support.text import loose_form
from .compile.inference import BOOLEAN_WORDS, ValueType
from .compile.parsing import Node, parts_of
from .compile.phrases import name_of
from .compile.program import Program
from .introspection import literals
from .operands import CaselessText


def check_outcomes(program: Program, name: str, outcomes: Sequence[str]) -> None:
    """For a probe that lists every text that it gives."""
    if outcomes:
        _check_texts(program, name, name, program.inputs[name].type.root, outcomes)


def check_probe_annotation(program: Program, name: str, fn: Callable[..., Any]) -> None:
    """For a probe's function, whose return type may list its texts."""
    typ = program.inputs[name].type.root
    if _meets_text(typ):
        _check_annotation(program, name, name, typ, _return_type(fn))


def check_facts_annotation(program: Program, fn: Callable[..., Any]) -> None:
    """For a function that returns facts, whose return type may be a `TypedDict`."""
    annotations = _fields_of(_return_type(fn))
    for name, symbol in program.inputs.items():
        if normalize_key(name) in annotations:
            annotation = annotations[normalize_key(name)]
            _check_annotation(program, name, name, symbol.type.root, annotation)


def _meets_text(typ: ValueType) -> bool:
    return any(leaf.shape == "text" for leaf in typ.leaves())


def _check_annotation(
    program: Program, name: str, path: str, typ: ValueType, annotation: Any
) -> None:
    """`typ` and `annotation` describe the value at `path`, which is in the input `name`."""
    options = list(_alternatives(annotation))
    if typ.shape not in ("list", "record"):
        listed = [_texts_of(option) for option in options]
        if listed and all(listed):
            outcomes = list(dict.fromkeys(chain.from_iterable(listed)))
            _check_texts(program, name, path, typ, outcomes)
    elif len(options) != 1:
        return
    elif typ.shape == "list":
        origin = get_origin(options[0])
        items = [item for item in get_args(options[0]) if item is not Ellipsis]
        if isinstance(origin, type) and issubclass(origin, Sequence | Set) and len(items) == 1:
            _check_annotation(program, name, path, typ.items, items[0])
    else:
        annotations = _fields_of(options[0])
        for field, part in typ.fields.items():
            inner = annotations.get(normalize_key(field), Any)
            _check_annotation(program, name, f"{field} of {path}", part.root, inner)


def _return_type(fn: Callable[..., Any]) -> Any:
    try:
        annotation = inspect.signature(fn, eval_str=True).return_annotation
    except Exception:  # An annotation in quotes may name what was never imported.
        return Any
    if get_origin(annotation) in (Awaitable, Coroutine):
        return get_args(annotation)[-1]
    return annotation


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The types of a union, without those that stand for no value."""
    if hasattr(annotation, "__value__"):
        yield from _alternatives(annotation.__value__)  # An alias made by `type`.
    elif hasattr(annotation, "__metadata__"):
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, types.UnionType):
        for option in get_args(annotation):
            yield from _alternatives(option)
    elif annotation not in (type(None), type(PENDING), Literal[PENDING]):
        yield annotation


def _texts_of(annotation: Any) -> list[str]:
    """Every value of this type, as the text that a rule would meet. Empty if they are not known."""
    if annotation is bool:
        return list(BOOLEAN_WORDS)
    if get_origin(annotation) is Literal:
        values = list(get_args(annotation))
    elif isinstance(annotation, type) and issubclass(annotation, Enum):
        values = list(annotation)
    else:
        return []
    texts = []
    for value in values:
        if value is None or value is PENDING:
            continue
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            texts.append(value.strip())
        else:
            texts.append(str(value).lower())
    return texts


def _fields_of(annotation: Any) -> dict[str, Any]:
    """A record's annotations, by normalized name."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        hints = {name: field.annotation for name, field in annotation.model_fields.items()}
    elif is_typeddict(annotation) or dataclasses.is_dataclass(annotation):
        try:
            hints = get_type_hints(annotation)
        except Exception:  # An annotation in quotes may name what was never imported.
            return {}
    else:
        return {}
    return {normalize_key(name): hint for name, hint in hints.items()}


def _check_texts(
    program: Program, name: str, path: str, typ: ValueType, outcomes: Sequence[str]
) -> None:
    readers = [index for index in program.checks if name in program.free_names[index]]
    nodes = [program.steps[index].statement.node for index in program.closure(readers)]
    nodes += program.definitions.values()
    # Inputs that are compared share a type, so `typ.texts` may hold texts from other inputs' rules.
    written = set(literals(nodes))
    never = []
    for text, quoted in sorted(typ.texts):
        sought = text
        if not quoted or text.lower() in BOOLEAN_WORDS:
            sought = CaselessText(text)
        if text in written and sought not in outcomes:
            never.append(text)
    for node in parts_of(nodes):
        if _searches(node, path) and not any(_may_find(node, outcome) for outcome in outcomes):
            never.append(node.value.content)
    if never:
        raise OptionError(
            f'The contract compares {path} with "{never[0]}", but it can be only '
            f"{' or '.join(map(json.dumps, outcomes))}."
        )


def _searches(node: Node, path: str) -> bool:
    """Whether it is a `contains` or a `matches` that looks for a quoted text in this value."""
    if not isinstance(node, ast.ConditionNode) or not node.op.endswith(("contains", "matches")):
        return False
    return name_of(node.field) == path and isinstance(node.value, ast.QuotedString)


def _may_find(search: Node, text: str) -> bool:
    if search.op.endswith("contains"):
        return loose_form(search.value.content) in loose_form(text)
    return re2.search(f"(?i){search.value.content}", text) is not None

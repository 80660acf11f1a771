"""Puts back what a framework lost as it made an object of the model's JSON: digits and keys."""

import contextlib
import copy
import dataclasses
import json
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, RootModel

from liminate_invariant import AgentResponse, AgentTask, parse_reply

from ._conversions import Conversion, kind_lacked, unasked_for
from ._fields import as_json, fields_of, normalize_key
from ._rivals import agree

_EXACT = json.JSONDecoder(parse_float=Decimal, strict=False)
# The keys under which frameworks ask for a list, a dataclass or one of several types.
_WRAPPERS = ("response", "result", "output")
_MOST_CONVERSIONS = 10


def _json_in(text: str) -> Any:
    """The JSON that starts at the first bracket, with all its digits. None if there is none."""
    with contextlib.suppress(ValueError, ArithmeticError, RecursionError):
        start = min(at for at in map(text.find, "{[") if at >= 0)
        return _EXACT.raw_decode(text, start)[0]
    return None


def with_digits(output: Any, said: Iterable[str]) -> Any:
    """The output, with the digits put back that were lost as its JSON was read through floats."""
    for text in said:
        with contextlib.suppress(ValueError, ArithmeticError, RecursionError):
            output = _restored(output, _json_in(text))
    return output


def _restored(value: Any, written: Any) -> Any:
    """`value` itself wherever nothing was lost."""
    if isinstance(written, Decimal):
        rounded = isinstance(value, float | Decimal) and float(value) == float(written)
        if rounded and Decimal(str(value)) != written:
            return written
        return value
    if isinstance(written, list) and type(value) in (list, tuple) and len(value) == len(written):
        items = type(value)(map(_restored, value, written))
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return items
    if not isinstance(written, dict):
        return value
    if isinstance(value, dict):
        changes = _changes(value, written)
        if changes:
            return {**value, **changes}
        return value
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return _restored_object(value, written)
    # Frameworks ask for a list or a number as the one key of an object.
    if len(written) == 1:
        return _restored(value, *written.values())
    return value


def _restored_object(value: Any, written: dict[str, Any]) -> Any:
    by_name = dict(written)
    for name, field in getattr(type(value), "model_fields", {}).items():
        if field.alias in written:
            by_name[name] = written[field.alias]
    held = {}
    for name, part in getattr(value, "__dict__", {}).items():
        # A field that is typed as a float stays one.
        if not isinstance(part, float):
            held[name] = part
    changes = _changes(held, by_name)
    if changes:
        value = copy.copy(value)
        vars(value).update(changes)
    return value


def _changes(fields: Mapping[str, Any], written: Mapping[str, Any]) -> dict[str, Any]:
    changes = {}
    for key, part in fields.items():
        restored = _restored(part, written.get(key))
        if restored is not part:
            changes[key] = restored
    return changes


def with_written_keys(
    answer: AgentResponse, typed: object, text: str, task: AgentTask
) -> AgentResponse:
    """The answer with the keys that a type dropped, and without the defaults that it filled in.

    A type reads `{"findings": ["x"]}` as `issues=[]`, and the loop can refuse that only if it sees
    what the model wrote. If the type has read `true` as 1, or the like, the answer is refused here.

    `typed` is the object that the framework made of `text`. The answer may come from a later step
    of a chain, and any value that such a step changed is kept.
    """
    if answer.problem or answer.declined:
        return answer
    written = _json_in(text)
    if not isinstance(written, dict | list) or not written:
        written = parse_reply(text, task).claims
    typed = with_digits(typed, [text])
    comparison = _JsonComparison()
    unwrapped = _unwrapped(typed, written)
    exact = comparison.as_written(typed, unwrapped)
    judged = [one for one in comparison.conversions if _is_judged(one, answer, task)]
    conversions = unasked_for(judged, typed, unwrapped)
    if conversions:
        return AgentResponse(problem=" ".join(map(str, conversions[:_MOST_CONVERSIONS])))
    if not comparison.dropped or (task.output_schema and not comparison.left_out(task)):
        return answer
    if unwrapped is written and _is_the_runs_output(typed, answer, task):
        # The loop validates the answer again. It gets the model's own values, so that no validator
        # converts a value twice.
        return parse_reply(text, task)
    root = typed.root if isinstance(typed, RootModel) else typed
    made = fields_of(root)
    if made is None:  # It is a list, which is the value of the one wanted name.
        made = dict.fromkeys(answer.claims, typed)
        exact = dict.fromkeys(answer.claims, exact)
    wanted = set(map(normalize_key, task.wanted))
    claims = dict(answer.claims)
    values = AgentResponse(made).claims
    unchanged = [name for name in values if name in claims and claims[name] == values[name]]
    if made and not unchanged:  # The object is about something else, such as a route to take.
        return answer
    for name in unchanged:
        if name in exact:
            claims[name] = exact[name]
        elif task.output_schema or normalize_key(name) in wanted:
            del claims[name]
    dropped = {key: value for key, value in exact.items() if key not in made}
    return AgentResponse(dropped | claims)


def _is_judged(conversion: Conversion, answer: AgentResponse, task: AgentTask) -> bool:
    if not conversion.path:
        return bool(task.wanted)
    name = conversion.path[0]
    if name.isdigit():  # An item of a list, which is the value of the one wanted name.
        return bool(task.wanted)
    if task.checks or task.output_schema:
        return name in answer.claims or list(task.wanted) == ["output"]
    return normalize_key(name) in map(normalize_key, task.wanted)


def _is_the_runs_output(typed: object, answer: AgentResponse, task: AgentTask) -> bool:
    """Whether this is a model of the run's `output` type, which no later step has changed."""
    title = (task.output_schema or {}).get("title")
    if not isinstance(typed, BaseModel) or title != type(typed).__name__:
        return False
    return answer.claims == AgentResponse(typed).claims


class _JsonComparison:
    """Compares a typed object with the JSON that it was made of, at every depth."""

    def __init__(self) -> None:
        self.dropped = False
        self.conversions: list[Conversion] = []
        self._defaulted = False
        self._names: set[str] = set()

    def left_out(self, task: AgentTask) -> bool:
        """Whether a default was filled in, or a wanted value is missing."""
        return self._defaulted or not self._names.issuperset(map(normalize_key, task.wanted))

    def as_written(self, value: Any, written: Any, path: tuple[str, ...] = ()) -> Any:
        """The object's values, under the keys that the model wrote."""
        if isinstance(value, RootModel):
            return self.as_written(value.root, written, path)
        if isinstance(value, list | tuple) and isinstance(written, list):
            if len(value) != len(written):
                return value
            paths = [(*path, str(index)) for index in range(len(value))]
            return list(map(self.as_written, value, written, paths))
        fields = fields_of(value)
        if fields is None:
            wanted = kind_lacked(value, written)
            if wanted:
                self.conversions.append(Conversion(path, written, wanted))
            return value
        if not isinstance(written, dict):
            return value
        if isinstance(value, Mapping):
            self._defaulted = True  # A TypedDict does not show which of its keys were left out.
        exact = {}
        unread = dict(written)
        for name, part in fields.items():
            key = _key_of(value, name, written)
            if _is_default(value, name, is_written=key is not None):
                self._defaulted = True
                continue
            self._names.add(normalize_key(name))
            exact[name] = self.as_written(part, unread.pop(key, None), (*path, str(name)))
        for key, part in unread.items():
            if part is not None and key not in exact:
                self.dropped = True
                exact[key] = part
        return exact


def _key_of(value: object, name: object, written: Mapping[str, Any]) -> str | None:
    """The key of the JSON that gave this field its value."""
    declared = getattr(type(value), "__pydantic_fields__", {}).get(name)
    alias = getattr(declared, "validation_alias", None)
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    for choice in (*choices, str(as_json(name))):
        key = choice.path[0] if isinstance(choice, AliasPath) else choice
        if key in written:
            return str(key)
    return None


def _is_default(value: object, name: str, *, is_written: bool) -> bool:
    if isinstance(value, BaseModel):
        return name not in value.model_fields_set
    if is_written or not dataclasses.is_dataclass(value):
        return False
    [field] = [field for field in dataclasses.fields(value) if field.name == name]
    has_factory = field.default_factory is not dataclasses.MISSING
    return field.init and (has_factory or field.default is not dataclasses.MISSING)


def _unwrapped(typed: object, written: Any) -> Any:
    if not isinstance(written, dict) or len(written) != 1:
        return written
    [(key, inner)] = written.items()
    fields = fields_of(typed)
    if key not in _WRAPPERS or key in (fields or ()):
        return written
    if isinstance(inner, dict) and inner.keys() == {"kind", "data"}:  # One of several types.
        inner = inner["data"]
    # If the values differ, the model made the wrapper up, and the type took nothing from it.
    if fields is None or (isinstance(inner, dict) and agree(as_json(fields), as_json(inner))):
        return inner
    return written

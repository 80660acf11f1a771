"""Finds the values that an answer leaves out, if that answer also has an unknown key.

Such a value may have been given under the wrong name, so it is unknown and not absent. A claim that
passes only because the value is absent, or because of its default, then fails.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._models.reports import Omissions
from .._models.values import copy_json, letters_of, normalize_key
from .compile.inference import Trait, ValueType
from .compile.program import Program
from .evaluate.inputs import Invalid, dotted, place, show
from .operands import Absent

Path = tuple[Any, ...]
"""A name, and then fields and indexes."""

_MAX_NAMED = 3


class Unclear(NamedTuple):
    """The values that are unknown, by the contract's names, and the keys that make them so."""

    values: list[Path]
    keys: list[Path]

    def read_by(self, program: Program, step: int) -> list[Path]:
        """The unknown values that a step rests on."""
        names, fields = program.free_names[step], program.field_names[step]
        whole = any(program.steps[index].whole for index in program.closure([step]))
        read = []
        for path in self.values:
            if path[0] in names and (whole or len(path) == 1 or path[-1] in fields):
                read.append(path)
        return read

    def sentence(self, paths: list[Path]) -> str:
        missing = ", ".join(place(*path) for path in paths[:_MAX_NAMED])
        keys = ", ".join(show(dotted(*path), 80) for path in self.keys[:_MAX_NAMED])
        return unknown_key_sentence(missing, keys, null_allowed=True)


def unknown_key_sentence(missing: str, keys: str, *, null_allowed: bool) -> str:
    """What an agent is told if it leaves values out and also uses keys that are not known."""
    advice = "Give each value under its exact name"
    if null_allowed:
        advice += ", or as null if it has none"
    return (
        f"The answer leaves out {missing}, and has a key that is not known: {keys}. "
        f"{advice}, and use no other key."
    )


class AnswerReader:
    """Compares answers with the shape that one contract gives them."""

    def __init__(
        self, program: Program, types: Mapping[str, ValueType], supplied: tuple[str, ...]
    ) -> None:
        """`types` are those of the agent's inputs. `supplied` names the probes and given values."""
        self._program = program
        self._types = types
        self._names = {normalize_key(name): name for name in types}
        self._supplied = set(map(normalize_key, supplied))
        self._known = self._supplied | set(map(normalize_key, [*program.inputs, *program.words]))
        self._gapped = [name for name in types if name in program.gapped]

    def unclear(
        self, answer: Mapping[str, Any], values: Mapping[str, Any], typed: Omissions | None
    ) -> Unclear | None:
        """`values` are the inputs as they were read. `typed` is what a type made of the answer."""
        left_out = dict.fromkeys(self._absent(answer, values))
        left_out |= dict.fromkeys(self._disputed_nulls(answer, values))
        if typed is not None:
            for path in typed.left_out:
                read = self._place_of(path, values)
                if read is not None:
                    left_out[read] = None
        if not left_out:
            return None
        keys = list(self._unread(answer, values))
        if typed is not None:
            # The type decides which keys are known. But even where it accepts any key, as a dict
            # does, a key that looks like a missing name is unknown.
            missing = {letters_of(path[-1]) for path in left_out}
            keys = [path for path in keys if letters_of(path[-1]) in missing]
            for key in typed.unknown_keys:
                if not self._knows(key, answer, values):
                    keys.append(tuple(key))
        if not keys:
            return None
        return Unclear(list(left_out), list(dict.fromkeys(keys)))

    def _absent(self, answer: Mapping[str, Any], values: Mapping[str, Any]) -> Iterator[Path]:
        """The optional values that the answer does not mention. A null counts as a mention."""
        for name in self._gapped:
            if name not in values:
                continue
            if values[name] is None:
                if name not in answer and normalize_key(name) not in map(normalize_key, answer):
                    yield (name,)
                continue
            for path, typ, record in _records(self._types[name], values[name], (name,)):
                for field in typ.fields:
                    if field not in record:
                        yield (*path, field)

    def _disputed_nulls(
        self, answer: Mapping[str, Any], values: Mapping[str, Any]
    ) -> Iterator[Path]:
        """The nulls that have a look-alike key, such as `refund_amount` beside `refundAmount`."""
        nulls: list[Path] = []
        for name in self._gapped:
            if name in values and values[name] is None:
                nulls.append((name,))
            for path, typ, record in _records(self._types[name], values.get(name), (name,)):
                nulls += [(*path, field) for field in typ.fields if record.get(field) is None]
        if not nulls:
            return
        spellings = {(path[:-1], letters_of(path[-1])) for path in self._unread(answer, values)}
        for path in nulls:
            if (path[:-1], letters_of(path[-1])) in spellings:
                yield path

    def _unread(self, answer: Mapping[str, Any], values: Mapping[str, Any]) -> Iterator[Path]:
        """The keys with a value that the contract does not know."""
        for key, value in answer.items():
            if value is not None and normalize_key(key) not in self._known:
                yield (key,)
        for name, root in self._types.items():
            for path, typ, record in _records(root, values.get(name), (name,)):
                if typ.has(Trait.MATCHED) or not typ.fields:
                    continue
                for key, value in record.items():
                    if value is not None and key not in typ.fields:
                        yield (*path, key)

    def _knows(self, path: list[Any], answer: Mapping[str, Any], values: Mapping[str, Any]) -> bool:
        """Whether the contract has a use for a key that the type has no field for."""
        if len(path) == 1 and normalize_key(path[0]) in self._supplied:
            return True
        # A key that the type has dropped never reached the rules, however it is spelled.
        return _at(answer, path) is not None and self._place_of(path, values) is not None

    def _place_of(self, path: list[Any], values: Mapping[str, Any]) -> Path | None:
        """The contract's own path to a part of the typed output. None if no rule reads it."""
        name = self._names.get(normalize_key(path[0]))
        if name is None or name not in values or type(values[name]) is Invalid:
            return None
        typ = self._types[name]
        found: list[Any] = [name]
        for part in path[1:]:
            fields = {normalize_key(field): field for field in typ.fields}
            if type(part) is int and typ.shape == "list":
                found.append(part)
                typ = typ.items
            elif type(part) is str and normalize_key(part) in fields:
                found.append(fields[normalize_key(part)])
                typ = typ.fields[found[-1]].root
            elif typ.has(Trait.MATCHED):
                break  # The value is compared whole, so all of it is in doubt.
            else:
                return None
        while type(found[-1]) is int:  # An item of a list cannot be absent, but the list can.
            found.pop()
        return tuple(found)


def _records(
    typ: ValueType, value: Any, path: Path
) -> Iterator[tuple[Path, ValueType, dict[str, Any]]]:
    """Each record that the contract reads in a value that has been read."""
    if typ.shape == "list" and isinstance(value, list) and typ.items.shape == "record":
        items = typ.items
        for index, item in enumerate(value):
            yield from _records(items, item, (*path, index))
    elif typ.shape == "record" and isinstance(value, dict):
        yield path, typ, value
        for name, field in typ.fields.items():
            if field.root.shape in ("list", "record"):
                yield from _records(field.root, value.get(name), (*path, name))


def _at(value: Any, path: list[Any] | Path) -> Any:
    """The part at this path, or None if there is none."""
    for part in path:
        in_record = isinstance(value, dict) and part in value
        in_list = isinstance(value, list) and type(part) is int and part < len(value)
        if not in_record and not in_list:
            return None
        value = value[part]
    return value


def without(values: Mapping[str, Any], paths: list[Path]) -> dict[str, Any]:
    """A copy of the values with None at each of these paths."""
    copied = dict(values)
    for name in copied.keys() & {path[0] for path in paths}:
        copied[name] = copy_json(copied[name])
    for path in paths:
        holder = _at(copied, path[:-1])
        if isinstance(holder, dict):
            holder[path[-1]] = None
    return copied


def mark_unknown(value: Any, path: Path) -> None:
    """In a value as the engine has it, marks the absent part at this path as unknown."""
    found = _at(value, path)
    if type(found) is Absent:
        found.unknown = True


def every_path(types: Mapping[str, ValueType], outer: str = "") -> Iterator[str]:
    """The paths of these inputs and of all their fields, as `optional` takes them."""
    for name, typ in types.items():
        yield outer + name
        record = typ.root
        if record.shape == "list":
            record = typ.items
        yield from every_path(record.fields, f"{outer}{name}.")

"""The other ways in which a claim's author may read an answer. A claim must pass in every way.

- A word that is text may be the name of a key that the answer has.
- A name inside a walk may be the item's own field, if the item has such a key.
- An agent's text may be a text of the rule, spelled a little differently.
- Two of the agent's texts that a rule compares may be one text, spelled in two ways.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice, product
from typing import Any, NamedTuple

from ..._models.values import normalize_key
from ..._support.text import loose_form
from ..compile.inference import Trait, ValueType
from ..compile.program import Program
from .engine_values import leaves, map_leaves
from .inputs import Invalid, UnusableValue, show
from .spelling import Spellings

MAX_READINGS = 64


class Doubt(NamedTuple):
    """One thing that may be read in another way."""

    note: str
    """What the agent is told if the claim fails that way."""
    word: str | None = None
    """A word, read as the answer's value for it."""
    field: str | None = None
    """A name, read as a field of the item."""
    near: bool = False
    """With `field`: the item's text is read as the one that it nearly is."""
    text: tuple[ValueType, str, str] | None = None
    """A text in values of this type, read as the other text."""
    source: str | None = None
    """The trusted input that has the other text. Only claims that read it are in doubt."""
    alike: Mapping[tuple[ValueType, str], str] | None = None
    """Texts of the agent's, each read as another of its texts. However many, they are one doubt."""


class Doubts:
    """Of one set of values."""

    def __init__(
        self,
        program: Program,
        values: Mapping[str, Any],
        word_values: Mapping[str, Any],
        trusted: Container[str],
    ) -> None:
        self._program = program
        self._values = values
        self._word_values = word_values
        self._trusted = trusted
        self._misses: dict[str, list[list[Doubt]]] = {}
        self._keys: dict[str, set[str]] = {}
        self._listed: dict[ValueType, dict[str, Spellings]] | None = None
        self._own: dict[str, dict[tuple[ValueType, str], str]] = {}
        self._own_spellings: dict[ValueType, Spellings] = {}

    def possible(self, steps: Sequence[int]) -> bool:
        """False only if none of these claims has another reading. That is quick to tell."""
        program, values = self._program, self._values
        if self._word_values or program.maybe_fields:
            return True
        names: Iterable[str] = program.textual
        # Narrowing the names down to those that the steps read saves time only for a few steps.
        if len(steps) < len(program.checks) // 2:
            names = program.textual.intersection(
                chain.from_iterable(program.free_names[index] for index in steps)
            )
        written, far = program.spellings.loose_forms, program.spellings.unused_initials
        unusual = program.unusual
        for name in names:
            value = values.get(name)
            if type(value) is str and name not in unusual:
                if (value[:1] in far and value.isascii()) or loose_form(value) not in written:
                    continue
                texts = program.inputs[name].type.texts
                if (value, True) in texts or (value, False) in texts:
                    continue
            if value is None or name in self._trusted or type(value) is Invalid:
                continue
            if self._near_misses(name):
                return True
        return bool(program.searched and self._alike(program.searched))

    def readings(self, index: int) -> Iterator[list[Doubt]]:
        """Every combination of the step's doubts, fewest first. Raises `UnusableValue`."""
        choices = self._choices(index)
        if not choices:
            return
        yield from ([doubt] for choice in choices for doubt in choice)
        for number, picked in enumerate(product(*([None, *choice] for choice in choices))):
            if number >= MAX_READINGS:
                notes = " ".join(choice[0].note for choice in choices[:3])
                raise UnusableValue(f"The answer can be read in too many ways. {notes}")
            if len(doubts := [doubt for doubt in picked if doubt]) > 1:
                yield doubts

    def _choices(self, index: int) -> list[list[Doubt]]:
        program, choices = self._program, []
        sources = {None, *program.free_names[index]}
        for name in program.free_names[index]:
            if name in self._word_values:
                note = (
                    f"The answer gives {name} as {show(self._word_values[name])}, and the rule "
                    "must hold with that value as well as with the word itself."
                )
                typ, value = program.words[name].type.root, self._word_values[name]
                near = self.missed(name, typ, value) + self.missed_own(typ, value)
                choices.append(
                    [
                        Doubt(note, word=name),
                        *(d._replace(word=name) for d in near if d.source in sources),
                    ]
                )
            elif name in program.textual and name not in self._trusted:
                own = ([d for d in one if d.source in sources] for one in self._near_misses(name))
                choices += islice((one for one in own if one and one not in choices), MAX_READINGS)
        if alike := self._alike(program.free_names[index]):
            (_, text), other = next(iter(alike.items()))
            choices.append([Doubt(_one_text(text, other), alike=alike)])
        for name in program.maybe_fields.get(index, ()):
            holders = (*program.free_names[index], *program.constant_records)
            if any(normalize_key(name) in self._keys_in(holder) for holder in holders):
                note = f"An item has its own {name}, and the rule must hold with that value too."
                choices.append([Doubt(note, field=name)])
                typ = program.symbols[name].type.root
                if typ.shape in ("text", "any") and not typ.has(Trait.ORDERED):
                    note = f"An item has its own {name}, which is a text in another spelling."
                    choices[-1].append(Doubt(note, field=name, near=True))
        return choices

    def _own_texts(self, names: Iterable[str]) -> Iterator[tuple[ValueType, str, str]]:
        """The agent's texts that are compared with other values, each with its loose form."""
        program = self._program
        for name in names:
            value = self._values.get(name)
            if name not in program.searched or name in self._trusted or type(value) is Invalid:
                continue
            if name not in self._own:
                found = leaves(program.inputs[name].type.root, value)
                texts = {(t, text): None for t, text in found if type(text) is str and t.searched}
                self._own[name] = {pair: loose_form(pair[1]) for pair in texts}
            yield from ((*pair, loose) for pair, loose in self._own[name].items())

    def _alike(self, names: Iterable[str]) -> dict[tuple[ValueType, str], str]:
        first: dict[tuple[ValueType, str], str] = {}
        alike = {}
        # A text that the rule has is spelled right, so the others are read as it.
        for typ, text, loose in sorted(self._own_texts(names), key=self._is_strange):
            other = first.setdefault((typ, loose), text)
            if other != text and self._is_strange((typ, text, loose)):
                alike[typ, text] = other
        return alike

    def _is_strange(self, own: tuple[ValueType, str, str]) -> bool:
        typ, text, _ = own
        known = [self._program.spellings.get(typ), *self._trusted_texts(typ).values()]
        return not any(texts and text in texts.exact for texts in known)

    def missed_own(self, typ: ValueType, text: Any) -> list[Doubt]:
        """For a key that is no input: the agent's other texts that its value nearly is."""
        if typ not in self._own_spellings:
            texts = self._own_texts(self._program.inputs)
            self._own_spellings[typ] = Spellings(own for t, own, _ in texts if t is typ)
        near = self._own_spellings[typ].like(text) if type(text) is str else ()
        return [Doubt(_one_text(text, own), text=(typ, text, own)) for own in near if own != text]

    def _keys_in(self, name: str) -> set[str]:
        if name not in self._keys:
            known = self._program.table.get(name)
            value = self._values.get(name) if known is None else known.value
            self._keys[name] = set(map(normalize_key, set(keys_within(value))))
        return self._keys[name]

    def _near_misses(self, name: str) -> list[list[Doubt]]:
        if name not in self._misses:
            found = self._misses[name] = []
            typ = self._program.inputs[name].type.root
            texts = (pair for pair in leaves(typ, self._values[name]) if type(pair[1]) is str)
            for leaf, text in dict.fromkeys(texts):
                if choice := self.missed(name, leaf, text):
                    found.append(choice)
        return self._misses[name]

    def missed(self, name: str, typ: ValueType, text: Any) -> list[Doubt]:
        """The texts that the agent's value nearly is."""
        if type(text) is not str:
            return []
        written = self._program.spellings.get(typ)
        doubts = []
        for meant in written.missed_by(text) if written else ():
            note = f"{name} has {show(text)}, which counts as {show(meant)}. Spell it exactly so."
            doubts.append(Doubt(note, text=(typ, text, meant)))
        for source, trusted in self._trusted_texts(typ).items():
            # The text may be one that the agent must not see.
            note = f"{name} has {show(text)}, which is a text of the rule in another spelling."
            doubts += (
                Doubt(note, text=(typ, text, meant), source=source)
                for meant in trusted.missed_by(text)
            )
        for source, whole, loose in self._wholes.get(typ, ()):
            if text not in whole and _nearly_in(text, whole, loose):
                # Read as the whole text, it is found there.
                note = f"{name} has {show(text)}, which is in {source} in another spelling."
                doubts.append(Doubt(note, text=(typ, text, whole), source=source))
        if typ.has(Trait.PATTERNED) and text != text.strip():
            note = f"{name} has whitespace at its start or end. Remove it."
            doubts.append(Doubt(note, text=(typ, text, text.strip())))
        return doubts + self._parts_missed(name, typ, text) if typ.needles else doubts

    @cached_property
    def _wholes(self) -> dict[ValueType, list[tuple[str, str, str]]]:
        """By what `contains` looks for in it: each trusted text, its input and its loose form."""
        wholes: dict[ValueType, list[tuple[str, str, str]]] = {}
        for name in sorted(self._program.unusual):
            value = self._values.get(name)
            if name in self._trusted and type(value) is not Invalid:
                for leaf, text in leaves(self._program.inputs[name].type.root, value):
                    for needle in leaf.needles if type(text) is str else ():
                        wholes.setdefault(needle.root, []).append((name, text, _loose_part(text)))
        return wholes

    def _parts_missed(self, name: str, typ: ValueType, text: str) -> list[Doubt]:
        """What `contains` looks for, and would find in the text but for its spelling."""
        sought: dict[str | None, set[str]] = {None: set()}
        for needle in {needle.root for needle in typ.needles}:
            sought[None].update(part for part, _ in needle.texts)
            for owner, trusted in self._trusted_texts(needle).items():
                sought.setdefault(owner, set()).update(trusted.exact)
        note = f"{name} holds the text that is looked for, in another spelling."
        loose, doubts = _loose_part(text) if any(sought.values()) else "", []
        for source, parts in sought.items():
            found = sorted(p for p in parts if p not in text and _nearly_in(p, text, loose))
            for part in [*found, " ".join(found)] if len(found) > 1 else found:
                doubts.append(Doubt(note, text=(typ, text, f"{text} {part}"), source=source))
        return doubts

    def _trusted_texts(self, typ: ValueType) -> dict[str, Spellings]:
        """A text from a probe or the caller is as much the rule's as a constant is."""
        if self._listed is None:
            self._listed = {}
            for name in sorted(self._program.searched):
                value = self._values.get(name)
                if name not in self._trusted or type(value) is Invalid:
                    continue
                texts: dict[ValueType, list[str]] = {}
                for leaf, text in leaves(self._program.inputs[name].type.root, value):
                    if leaf.searched and type(text) is str:
                        texts.setdefault(leaf, []).append(text)
                for leaf, found in texts.items():
                    self._listed.setdefault(leaf, {})[name] = Spellings(found)
        return self._listed.get(typ, {})

    def respelled(self, index: int, doubts: list[Doubt]) -> Mapping[str, Any]:
        """The step's values, with each doubtful text as the one that it nearly is."""
        meant = {key: text for doubt in doubts for key, text in (doubt.alike or {}).items()}
        meant |= {d.text[:2]: d.text[2] for d in doubts if d.text and not d.word}

        def respell(typ: ValueType, value: Any) -> Any:
            return meant.get((typ, value), value) if type(value) is str else value

        program = self._program
        return {**self._values} | {
            name: map_leaves(program.inputs[name].type.root, self._values[name], respell)
            for name in (program.free_names[index] if meant else ())
            if name in program.textual and name not in self._trusted
        }


def _one_text(text: str, other: str) -> str:
    return f"{show(text)} and {show(other)} count as the same text."


def _loose_part(text: str) -> str:
    """Its final full stop counts: ".." is no part of every text."""
    return loose_form(f"{text}|")[:-1] or text


def _nearly_in(part: str, whole: str, loose_whole: str) -> bool:
    if (loose := _loose_part(part)) in loose_whole:
        return True
    # The whole text, but for a final full stop.
    return loose.startswith(loose_whole) and "" != loose_form(part) == loose_form(whole)


def keys_within(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        if isinstance(part, list | dict):
            yield from keys_within(part)

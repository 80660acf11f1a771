"""A contract as it applies to one run: with its probes, on its day."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from liminate import parser as ast

from .._models.errors import ContractError, OptionError, did_you_mean
from .._models.reports import Omissions
from .._models.result import SkippedRule
from .._models.values import normalize_key
from .._support.strict_json import same
from .compile.inference import BOOLEAN_WORDS, ValueType
from .compile.parsing import Statement, parts_of
from .compile.program import Program
from .compile.scope import Step
from .compiled import CompiledContract
from .evaluate.engine_values import align_kinds, map_leaves
from .evaluate.explain import standing_reason
from .evaluate.inputs import Invalid, UnusableValue, read, show
from .evaluate.judging import MISSING_VALUE, PASSED, ClaimVerdict, failures
from .evaluate.readings import keys_within
from .hidden_values import without_hidden
from .omissions import AnswerReader, Unclear, every_path, without


class Claim(NamedTuple):
    name: str
    """Its source text, which is unique in the contract: a repeat also carries its line."""
    line: int
    inputs: tuple[str, ...]
    handler: bool


@dataclass(frozen=True, slots=True)
class Extras:
    """What bears on an answer's verdicts besides its inputs. It is false if nothing does."""

    word_values: Mapping[str, Any]
    """What the answer gives for words that the contract reads as text."""
    unclear: Unclear | None = None

    def __bool__(self) -> bool:
        return bool(self.word_values or self.unclear)


NO_EXTRAS = Extras({})
KEYS_ARE_KNOWN = Omissions.model_construct()  # Validating it would build its model on import.
"""Pass it as `typed` if an output type or a tool's signature has accepted every key."""


class CompiledRules:
    """The claims in force and their inputs."""

    def __init__(
        self,
        compiled: CompiledContract,
        probes: tuple[str, ...],
        today: date,
        given: tuple[str, ...] = (),
        hidden: tuple[str, ...] = (),
    ) -> None:
        """`given` names the caller's trusted values, and `hidden` those of them never to show."""
        self.compiled = compiled
        self.today = today
        self.bound_with = (probes, today, given, hidden)
        """The arguments of `bind` besides the contract, so another process can make these rules."""
        self.program = program = compiled.program_with((*probes, *given))
        self.steps: list[int] = []
        skipped = []
        for index in program.checks:
            statement = program.steps[index].statement
            reason = _why_not_in_force(statement, today)
            if reason is None:
                self.steps.append(index)
            else:
                skipped.append(SkippedRule(name=statement.text, line=statement.line, reason=reason))
        self.out_of_window = tuple(skipped)
        if skipped and not self.steps:
            first = self.out_of_window[0]
            message = f"No claim is in force on {today}: this one {first.reason}."
            raise ContractError(message, first.line, "Change the dates, or add a rule.")
        self.claims = _claims(program, [program.steps[index] for index in self.steps])
        self.inputs = program.kinds(self.steps)
        inputs_on_any_day = self.inputs
        if skipped:
            inputs_on_any_day = program.kinds(program.checks)
        supplied = _match_supplied(program, probes, given, inputs_on_any_day)
        self.supplied = {name: supplied[name] for name in supplied if name in self.inputs}
        """The caller's name for each input in force that is not the agent's to supply."""
        self.probes = _spelled_among(self.supplied, probes)
        self.given = _spelled_among(self.supplied, given)
        _refuse_words_in_lists(program, self.given)
        self.hidden = frozenset(_spelled_among(self.given, hidden))
        self.text_words = tuple((word, symbol.line) for word, symbol in program.words.items())
        self._absent: dict[str, None] = {}
        self._types: dict[str, ValueType] = {}
        """The types of the inputs that the agent must supply."""
        for name in self.inputs:
            if name not in self.supplied:
                symbol = program.inputs[name]
                self._types[name] = symbol.type
                if symbol.optional:
                    self._absent[name] = None
        self._has_optional = not program.gapped.isdisjoint(self._types)

    @cached_property
    def _reader(self) -> AnswerReader:
        probes, _, given, _ = self.bound_with
        return AnswerReader(self.program, self._types, (*probes, *given))

    @cached_property
    def _all_optional(self) -> Program:
        """The program in which any of the agent's values may be absent, and so may be unknown."""
        probes, _, given, _ = self.bound_with
        compiled = self.compiled.with_optional(every_path(self._types))
        return compiled.program_with((*probes, *given))

    @cached_property
    def _keys(self) -> dict[str, str]:
        """Names by normalized key, for an answer whose key is not exactly an input's name."""
        return {normalize_key(name): name for name in (*self._types, *self.program.words)}

    @cached_property
    def has_expectations(self) -> bool:
        if "expect" not in self.compiled.text.lower():
            return False
        nodes = parts_of([step.statement.node for step in self.program.steps])
        return any(isinstance(node, ast.ExpectNode) for node in nodes)

    @cached_property
    def handlers(self) -> tuple[str, ...]:
        """The names of the claims that are `when` blocks."""
        return tuple(claim.name for claim in self.claims if claim.handler)

    @property
    def notes(self) -> list[tuple[int, str]]:
        return self.program.notes()

    @property
    def beyond_plain(self) -> list[int]:
        """The lines that the engine alone could not run."""
        lines: list[int] = []
        for step in self.program.steps:
            lines += step.statement.beyond
        return lines

    def read(self, name: str, value: Any) -> Any:
        """An input's value as it is judged, `Invalid`, or None if it is absent and may be."""
        symbol = self.program.inputs[name]
        if value is None and symbol.optional:
            return None
        value = read(name, symbol.type, value)
        if name not in self.supplied or type(value) is Invalid:
            return value
        if name in self.program.matched:
            # Only the agent can be asked to take the whitespace off.
            value = map_leaves(symbol.type.root, value, _stripped)
        if name in self.program.open_inputs and isinstance(value, list | dict):
            # No answer could mend a column of mixed kinds, so it must not count as the agent's.
            try:
                align_kinds({name: symbol.type}, {name: value}, trusted=(name,))
            except UnusableValue as error:
                return Invalid(value, str(error))
        return value

    def input_for(self, key: str) -> str | None:
        """The input or word that an answer's key gives a value for."""
        if key in self._types:
            return key
        return self._keys.get(normalize_key(key))

    def read_answer(
        self, answer: Mapping[str, Any], *, whole: bool = True, typed: Omissions | None = None
    ) -> tuple[dict[str, Any], Extras]:
        """The agent's inputs, and what else in its answer bears on the verdicts.

        An answer that is not `whole`, such as an unreadable one, shows no value to be absent.
        If an output type has read the answer, `typed` lists its defaults and unknown keys.
        """
        values: dict[str, Any] = {}
        word_values: dict[str, Any] = {}
        types = self._types
        for key, given in answer.items():
            if key in types and given is not None and key not in values:
                values[key] = read(key, types[key], given)
                continue
            name = self.input_for(key)
            if name is None:
                continue
            if name in self.inputs:
                found = values
                value = self.read(name, given)
            else:
                found = word_values
                value = given
            earlier = found.setdefault(name, value)
            if earlier is not value and not isinstance(earlier, Invalid):
                found[name] = _agreed(name, earlier, value)
        if self.program.containers:
            for key in answer:
                if normalize_key(key) in self.program.containers and self.input_for(key) is None:
                    values |= _ambiguous(key, values)
        if whole and self._absent:
            values = self._absent | values
        unclear = None
        if self._has_optional or (typed is not None and typed.left_out):
            unclear = self._reader.unclear(answer, values, typed)
        if word_values or unclear:
            return values, Extras(word_values, unclear)
        return values, NO_EXTRAS

    def judge(
        self, values: Mapping[str, Any], claims: Iterable[int], extras: Extras
    ) -> list[ClaimVerdict]:
        indexes = list(claims)
        failed = self.failures(values, indexes, extras)
        return [failed.get(index, PASSED) for index in indexes]

    def failures(
        self, values: Mapping[str, Any], claims: Sequence[int], extras: Extras
    ) -> dict[int, ClaimVerdict]:
        """By claim, the verdicts of those of these claims that do not pass."""
        steps = [self.steps[index] for index in claims]
        by_step = failures(self.program, values, steps, extras.word_values, self.supplied)
        remarks = {}
        if extras.unclear is not None:
            for step in steps:
                paths = extras.unclear.read_by(self.program, step)
                if paths:
                    remarks[step] = extras.unclear.sentence(paths)
            passed = [step for step in remarks if step not in by_step]
            by_step |= self._without_unknowns(values, passed, extras.word_values, extras.unclear)
        failed = {}
        for step, verdict in by_step.items():
            index = bisect_left(self.steps, step)
            if verdict.past_limit:  # Its message quotes no value, and there is nothing to mend.
                failed[index] = verdict
                continue
            if self.hidden:
                reason = standing_reason(self.program.steps[step])
                verdict = without_hidden(
                    verdict, self.claims[index].inputs, reason, self.hidden, values
                )
            if step in remarks:
                verdict = verdict._replace(message=f"{remarks[step]} {verdict.message}".strip())
            failed[index] = verdict
        return failed

    def _without_unknowns(
        self,
        values: Mapping[str, Any],
        steps: list[int],
        word_values: Mapping[str, Any],
        unclear: Unclear,
    ) -> dict[int, ClaimVerdict]:
        """Judges these steps again, with each use of an unknown value counting against its rule."""
        if not steps:
            return {}
        try:
            program = self._all_optional
        except ContractError:  # With every value optional, a contract may be too large to check.
            failed = dict.fromkeys(steps, ClaimVerdict(False, MISSING_VALUE, "", {}, {}))
        else:
            blanked = without(values, unclear.values)
            failed = failures(program, blanked, steps, word_values, self.supplied, unclear.values)
        for step, verdict in failed.items():
            if verdict.past_limit:
                continue
            reason = standing_reason(self.program.steps[step]).strip()
            failed[step] = ClaimVerdict(False, MISSING_VALUE, reason, verdict.values, {})
        return failed


def _spelled_among(supplied: Mapping[str, str], names: Container[str]) -> dict[str, str]:
    """Those of the supplied inputs that the caller gave under one of these names."""
    return {name: spelled for name, spelled in supplied.items() if spelled in names}


def _refuse_words_in_lists(program: Program, given: Iterable[str]) -> None:
    """In a list of the contract's own, such a word is a name. As text, it would check nothing."""
    if not program.sought_words:
        return
    waiting = [program.inputs[name].type.root for name in given]
    while waiting:
        typ = waiting.pop()
        waiting += typ.parts()
        if typ.shape != "list":
            continue
        for word, symbol in program.sought_words.items():
            if symbol.type.root is typ.items and word not in BOOLEAN_WORDS:
                raise ContractError(
                    f"'{word}' is looked for in a given list, and could be text or a name.",
                    symbol.line,
                    f'For a value of the agent\'s, pass Contract(text, inputs=["{word}"]). '
                    f'For text, write "{word}".',
                )


def _stripped(_: object, value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _ambiguous(key: str, values: Mapping[str, Any]) -> dict[str, Invalid]:
    """The rule reads this key of each item, but its author may have meant the answer's own."""
    invalid = {}
    for name, value in values.items():
        if normalize_key(key) in map(normalize_key, keys_within(value)):
            why = f"{key} is given both by itself and inside {name}. Give it only there."
            invalid[name] = Invalid(value, why)
    return invalid


def _agreed(name: str, first: Any, second: Any) -> Any:
    if isinstance(second, Invalid) or same(first, second):
        return second
    why = f"{name} is given twice, as {show(first)} and as {show(second)}. Give it once."
    return Invalid([first, second], why)


def _why_not_in_force(statement: Statement, today: date) -> str | None:
    if statement.starting and today < statement.starting:
        return f"starts on {statement.starting}"
    if statement.until and today > statement.until:
        return f"ended on {statement.until}"
    return None


def _claims(program: Program, steps: list[Step]) -> tuple[Claim, ...]:
    claims: dict[str, Claim] = {}
    for step in steps:
        statement = step.statement
        name = statement.text
        if name in claims:
            name += f" (line {statement.line})"
        inputs = tuple(program.free_names[step.index])
        if program.words:
            inputs = tuple([read for read in inputs if read not in program.words])
        claims[name] = Claim(name, statement.line, inputs, isinstance(statement.node, ast.WhenNode))
    return tuple(claims.values())


def _match_supplied(
    program: Program, probes: Sequence[str], given: Sequence[str], read: Iterable[str]
) -> dict[str, str]:
    if not probes and not given:
        return {}
    inputs = {normalize_key(name): name for name in read}
    matched: dict[str, str] = {}
    for spelled in (*probes, *given):
        name = inputs.get(normalize_key(spelled))
        if name is None:
            what = "probe" if spelled in probes else "given value"
            raise _unread(program, what, spelled, inputs.values())
        if name in matched:
            both = "The probes" if spelled not in given else "The names"
            raise OptionError(f"{both} {matched[name]!r} and {spelled!r} both supply {name}.")
        matched[name] = spelled
    return matched


def _unread(program: Program, what: str, spelled: str, inputs: Iterable[str]) -> OptionError:
    for name, symbol in program.symbols.items():
        if not symbol.free and normalize_key(name) == normalize_key(spelled):
            return OptionError(
                f"The {what} {spelled!r} is named like a value that line {symbol.line} of the "
                "contract defines. Rename one of them."
            )
    names = list(inputs)
    hint = did_you_mean(spelled.lower(), names)
    if names and not hint:
        hint = f" The inputs are: {', '.join(names[:20])}."
    return OptionError(f"No claim reads the {what} {spelled!r}.{hint}")

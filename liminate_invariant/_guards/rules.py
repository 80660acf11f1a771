"""The rule on one of a guard's tools, and the decision on a call. Nothing here does any I/O."""

import contextlib
import inspect
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from datetime import date
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from .._contract import (
    KEYS_ARE_KNOWN,
    Contract,
    Extras,
    Rules,
    bind,
    not_quoted,
    probes_read,
    stored_settings,
)
from .._models.checks import Hidden, revealed
from .._models.effect_notes import is_effect
from .._models.effects import Breach, Call, Outcome
from .._models.errors import ContractError, OptionError, did_you_mean
from .._models.values import brief, normalize_key, snapshot
from .._support.clock import CLOCK_NAMES
from .._support.digests import short_digest
from .arguments import Arguments, BadArgument, argument_of, exact, look_up
from .echoes import without_echoes
from .facts import FactsFunction
from .ledger import ONE, Ledger, LedgerEntry, Meter, Tally, Totals
from .limits import Cap, Limit, cap_of, identity, meaning_of, same_thing
from .outcomes import is_marked_as_error, reports_an_error, text_of
from .passes import PassCache


class Decision(NamedTuple):
    """A call, as far as it can be judged without the ledger; `decide` does the rest."""

    breaches: list[Breach]
    caps: list[Cap]
    needs: dict[Meter, Breach]
    """The earlier calls that it waits for, each with what is wrong if there was none."""

    def decide(self, totals: Totals) -> list[Breach]:
        """Every rule that the call breaks, given the totals of its meters."""
        found = list(self.breaches)
        for meter, breach in self.needs.items():
            if not totals[meter]:
                found.append(breach)
        for cap in self.caps:
            excess = cap.breach(totals[cap.meter])
            if excess:
                found.append(excess)
        return found

    def entry(self, call: Call, session: str, earns: Totals) -> LedgerEntry:
        holds = {}
        for cap in self.caps:
            holds[cap.meter] = cap.amount
        return LedgerEntry(call.id, session, holds, earns)

    def reserve(
        self, ledger: Ledger, entry: LedgerEntry, call: Call, *, enforce: bool
    ) -> tuple[list[Breach], Totals]:
        """The rules that the call breaks, and the totals before it.

        It is on the ledger unless those rules are enforced.
        """
        found: list[Breach] = []
        before: Totals = {}

        def accepts(totals: Totals) -> bool:
            nonlocal before
            before = totals
            found[:] = self.decide(totals)
            return not (enforce and found)

        ledger.reserve(entry, call, [*entry.holds, *self.needs], accepts)
        return found, before


@dataclass(frozen=True)
class ToolRule:
    """All that was declared for one tool. Two are equal if they differ only in their functions."""

    tool: str
    contract: Contract | None = None
    limits: tuple[Limit, ...] = ()
    after: tuple[tuple[str, str | None], ...] = ()
    facts: FactsFunction | None = field(default=None, compare=False)
    failed_if: Callable[[Any], object] | None = field(default=None, compare=False)
    repeatable: bool = False
    presumed: Mapping[str, int] = field(default_factory=dict, compare=False)
    """The contract's unquoted words, with their line numbers.

    They are taken for arguments until the tool is wrapped, when `check_names` verifies that.
    """
    says: tuple[str, ...] = ()
    """The verbs or nouns by which a reply reports a call of the tool."""
    approve_if: str | None = None
    approval: "ToolRule | None" = None
    """`approve_if` as a rule that a call breaks if it needs a person."""
    shadow: bool = False
    """Whether it blocks no call, whatever the guard's mode."""
    refuses: tuple[type[BaseException], ...] = ()
    """The exceptions by which the tool says that it did nothing."""
    below: tuple[Any, str] | None = None
    """If this rule wraps a function that another guard has wrapped: its state and tool name."""

    @cached_property
    def takes_turns(self) -> bool:
        return bool(self.facts or self.limits)

    @cached_property
    def has_checks(self) -> bool:
        rules = self.contract or self.limits or self.after or self.approval
        return bool(rules or self.facts or self.failed_if or self.says)

    @cached_property
    def is_empty(self) -> bool:
        return not (self.has_checks or self.repeatable)

    @cached_property
    def fact_names(self) -> frozenset[str] | None:
        """The names of its facts. None if they show only as the facts function is called."""
        if self.facts is None:
            return frozenset()
        return self.facts.gives

    @cached_property
    def spans_sessions(self) -> bool:
        return any(limit.scope == "all" for limit in self.limits)

    @cached_property
    def digest(self) -> str:
        """The same in any process. Of a function, it tells only whether there is one."""
        contract = None
        if self.contract:
            contract = [
                self.contract.text.strip(),
                astuple(stored_settings(self.contract)),
            ]
        parts: dict[str, object] = {
            "contract": contract,
            "limits": sorted(meaning_of(limit) for limit in self.limits),
            "after": sorted({(tool, normalize_key(name or "")) for tool, name in self.after}),
            "facts": self.facts is not None,
            "failed_if": self.failed_if is not None,
        }
        if self.repeatable:
            parts["repeatable"] = True
        if self.approve_if:
            parts["approve_if"] = self.approve_if
        return short_digest(parts)

    @cached_property
    def tally(self) -> Tally:
        def holds(call: Call, session: str) -> Totals:
            if is_effect(call):  # A tracker's effect of the same name is another tool.
                return {}
            return self.weigh(call, call.arguments, {}, session).entry(call, session, {}).holds

        counted = sorted({meaning_of(replace(limit, at_most=0)) for limit in self.limits})
        return Tally(self.tool, short_digest([self.tool, counted]), holds)

    @cached_property
    def texts(self) -> list[str]:
        """Each of its parts, as a `Breach` would name it. The contract is one part."""
        texts = []
        if self.contract:
            texts.append(self.contract.text.strip())
        texts += [str(limit) for limit in self.limits]
        texts += [after_text(tool, name) for tool, name in self.after]
        if self.approval:
            texts.append(self.approval_text)
        return texts

    @property
    def approval_text(self) -> str:
        return f"approve if {self.approve_if}"

    @cached_property
    def arguments(self) -> frozenset[str]:
        """The names, normalized, that the rule itself shows to be arguments and not facts."""
        names = [name for _, name in self.after]
        for limit in self.limits:
            names += [limit.total, limit.per]
        if self.facts:
            names += self.facts.names
        return frozenset(_argument_key(name) for name in names if name)

    @cached_property
    def _naming(self) -> frozenset[str]:
        """The arguments, normalized, that say which thing a call is about."""
        names = [argument_of(limit.per) for limit in self.limits if limit.per]
        if self.facts:
            names += self.facts.names
        return frozenset(map(normalize_key, names))

    def things(self, arguments: Arguments) -> list[tuple[str, str]]:
        """The name and value of each argument that the facts or a `per` read."""
        found = []
        reads_all = bool(self.facts and self.facts.takes_all)
        for name, value in arguments.items():
            if reads_all or normalize_key(name) in self._naming:
                with contextlib.suppress(BadArgument):
                    found.append((normalize_key(name), same_thing(value, name)))
        return sorted(found)

    @cached_property
    def adjustable(self) -> frozenset[str]:
        """The arguments, normalized, that an agent may change in mending a blocked call."""
        names = [limit.total for limit in self.limits if limit.total]
        if self.contract:
            names += self.contract.inputs
        kept = self._naming | {_argument_key(name) for _, name in self.after if name}
        return frozenset(map(_argument_key, names)) - kept

    def is_effect(self, *, is_read: bool) -> bool:
        """Whether a run makes each call only once. `is_read` if its contract reads the calls."""
        return not (self.repeatable or self.shadow) and (self.has_checks or is_read)

    def reads_any(self, names: Iterable[str]) -> bool:
        names = list(names)
        if self.approval and self.approval.reads_any(names):
            return True
        return bool(self.contract and probes_read(self.contract, names))

    def needs(self, parameter: str) -> bool:
        """Whether some part of the rule reads this argument."""
        if self.facts and self.facts.takes_all:
            return True
        if self.approval and self.approval.needs(parameter):
            return True
        return normalize_key(parameter) in self.arguments | self.adjustable

    def check_names(self, parameters: Collection[str]) -> None:
        """Refuse a name that these, the tool's only arguments, do not supply."""
        if self.approval:
            self.approval.check_names(parameters)
        inputs = self.contract.inputs if self.contract else {}
        facts = self.fact_names
        known = set(map(normalize_key, parameters))
        for name, kind in inputs.items():
            # An argument such as `now=True` tells no time.
            if normalize_key(name) in known.intersection(CLOCK_NAMES) and kind.shape != "text":
                raise OptionError(
                    f"The contract reads {name}, which the model would choose as an argument of "
                    f"{self.tool}. Take it out of the arguments, and give it as a fact."
                )
        for word, line in self.presumed.items():
            if normalize_key(word) in known:
                continue
            error = not_quoted(word, line)
            if facts is None:
                raise error
            near = did_you_mean(word, [*parameters, *facts])
            raise ContractError(error.message, line, f'Write "{word}" for text.{near}')
        missing = self._missing_arguments(parameters)
        if missing:
            reader, name = missing[0]
            hint = did_you_mean(name, [*parameters, *(facts or ())])
            if not hint:
                hint = f" It has: {', '.join(parameters) or 'none'}."
            raise OptionError(f"{reader} needs {name}, which is no argument of {self.tool}.{hint}")

    def _missing_arguments(self, parameters: Collection[str]) -> list[tuple[str, str]]:
        """Each part of the rule that reads an argument which the tool lacks, with its name."""
        wanted = [("A limit", limit.total) for limit in self.limits if limit.total]
        wanted += [("after", name) for _, name in self.after if name]
        if self.fact_names is not None:
            # These may be facts, so they can be checked only if all the facts are known.
            either = [("A limit", limit.per) for limit in self.limits if limit.per]
            if self.contract:
                either += [("The contract", name) for name in self.contract.inputs]
            facts = set(map(normalize_key, self.fact_names))
            wanted += [(part, name) for part, name in either if _argument_key(name) not in facts]
        known = set(map(normalize_key, parameters))
        missing = [(part, name) for part, name in wanted if _argument_key(name) not in known]
        if self.facts:
            missing += [("facts", name) for name in self.facts.required if name not in parameters]
        return missing

    def read(
        self, arguments: Arguments, facts: Arguments, today: date
    ) -> tuple[Rules, dict[str, Any], Extras]:
        """The contract as it is judged with these facts, and what it reads of the call."""
        rules = self._passes(facts, today).rules
        values, extras = _values_of(rules, arguments, facts)
        return rules, values, extras

    def _passes(self, facts: Arguments, today: date) -> PassCache:
        hidden: tuple[str, ...] = ()
        if facts:
            hidden = tuple(name for name in facts if isinstance(facts[name], Hidden))
        return _contracts_on(today)(self.contract, tuple(facts), hidden)

    def judge(
        self,
        arguments: Arguments,
        facts: Arguments | None,
        today: date,
        trusted: Collection[str] | None = None,
    ) -> list[Breach]:
        """The claims of the contract that fail. The arguments are JSON data.

        If `facts` is None, they are not known, and only claims on the arguments are looked at. If
        `trusted` is given, any other argument may be posing as a fact, and passes no claim.
        """
        if self.contract is None:
            return []
        only_arguments = facts is None
        facts = facts or {}
        try:
            passes = self._passes(facts, today)
            rules = passes.rules
            values, extras = _values_of(rules, arguments, facts)
        except (ContractError, OptionError) as error:
            return [unjudged("contract", str(error))]
        failed = passes.failures(values, extras)
        if trusted is None and not failed:
            return []
        sent = {rules.input_for(key) for key in arguments}
        found = []
        for index, claim in enumerate(rules.claims):
            if only_arguments and not sent.issuperset(claim.inputs):
                continue
            verdict = failed.get(index)
            if verdict:
                judged = verdict.status not in UNJUDGED_STATUSES
                found.append(Breach(rule=claim.name, message=verdict.message, judged=judged))
            elif trusted is not None:
                for name in claim.inputs:
                    if name in sent and normalize_key(name) not in trusted:
                        found.append(unjudged(claim.name, _POSING.format(name)))
                        break
        return found

    def posing(self, arguments: Arguments, facts: Arguments, known: Collection[str]) -> set[str]:
        """The arguments, normalized, that may be standing in for a fact that was left out.

        `known` has the names that the facts function has given for other calls.
        """
        if self.fact_names:  # None of them can be left out.
            return set()
        gave_nothing = (self.contract or self.approval) and not self.reads_any(facts)
        found = set()
        for name, value in arguments.items():
            if value is True or (value and (gave_nothing or normalize_key(name) in known)):
                found.add(normalize_key(name))
        return found - self.arguments

    def weigh(self, call: Call, arguments: Arguments, facts: Arguments, session: str) -> Decision:
        """What the call asks of the limits, and the earlier calls that it needs."""
        decision = Decision([], [], {})
        for limit in self.limits:
            try:
                decision.caps.append(cap_of(self.tool, limit, call, arguments, facts, session))
            except BadArgument as error:
                decision.breaches.append(Breach(rule=str(limit), message=f"{error}."))
        for tool, name in self.after:
            rule = after_text(tool, name)
            try:
                meter = _success(tool, name, arguments, session)
            except BadArgument as error:
                decision.breaches.append(Breach(rule=rule, message=f"{error}."))
                continue
            which = ""
            if name:
                which = f" for {name} {brief(snapshot(look_up(arguments, name)))}"
            message = f"A call of {tool}{which} must succeed first."
            decision.needs[meter] = Breach(rule=rule, message=message)
        return decision

    def outcome(
        self, result: Any, arguments: Arguments, *, is_awaited: bool
    ) -> tuple[Outcome, str]:
        """The outcome of a call that returned, and the reason if that outcome is unknown.

        `is_awaited` says whether some `after` names this tool. An error from `failed_if` is not
        caught.
        """
        if self.failed_if is not None:
            failed = self.failed_if(result)
            if inspect.iscoroutine(failed):  # It is always true, which would give every room back.
                failed.close()
                raise TypeError("it must give its answer, and not a coroutine")
            # A result may repeat an argument, so the agent could choose words that mislead
            # `failed_if`. A false failure would hide the call and free its part of a limit. A false
            # success would satisfy an `after`.
            if failed or is_awaited:
                own = without_echoes(result, arguments, keep_whole=not failed)
                if own is not result and bool(self.failed_if(own)) != bool(failed):
                    return "unknown", "failed_if rests on words that the call was given."
            if failed:
                return "failed", ""
        if result is None or result is True:
            return "succeeded", ""
        if is_marked_as_error(result):
            return "unknown", "Its result is marked as an error."
        if self.failed_if is None and reports_an_error(result, self.tool):
            return "unknown", "Its result reports an error, and the tool has no failed_if."
        if self.failed_if is None and is_awaited and text_of(result) is not None:
            return "unknown", NEEDS_FAILED_IF.format(self.tool)
        return "succeeded", ""


NEEDS_FAILED_IF = (
    "{} returns text and another tool must come after it, so it needs failed_if: "
    "its text could be a welcome or a refusal."
)
_POSING = (
    "{} was given as an argument, but may be meant as a fact, and the facts lack it. "
    "If it is the model's to choose, make it a named parameter of the facts function."
)
UNJUDGED_STATUSES = ("MISSING_VALUE", "INVALID_VALUE", "ENGINE_ERROR")


@lru_cache(2)
def _contracts_on(today: date) -> Callable[..., PassCache]:
    """A cache of bound contracts for one day. Only the caches of two days are kept."""

    @lru_cache(1024)
    def bound(contract: Contract, facts: tuple[str, ...], hidden: tuple[str, ...]) -> PassCache:
        return PassCache(bind(contract, (), today, probes_read(contract, facts), hidden))

    return bound


def _values_of(
    rules: Rules, arguments: Arguments, facts: Arguments
) -> tuple[dict[str, Any], Extras]:
    # A fact's name is not read from the arguments, so the agent cannot stand in for one.
    # The tool knows the arguments that its contract does not read.
    values, extras = rules.read_answer(arguments, typed=KEYS_ARE_KNOWN)
    for name, spelled in rules.given.items():
        fact = facts[spelled]
        if isinstance(fact, Hidden):
            fact = revealed(fact)
        values[name] = rules.read(name, snapshot(fact))
    return values, extras


def _argument_key(field: str) -> str:
    """The normalized name of the argument that a field lies in."""
    return normalize_key(argument_of(field))


def unjudged(rule: str, message: str) -> Breach:
    return Breach(rule=rule, message=message, judged=False)


def earnings(
    tool: str, awaited: Iterable[str | None], arguments: Arguments, session: str
) -> Totals:
    """The meters that a successful call adds to, so that it satisfies other tools' `after`.

    `awaited` has the arguments by which an `after` refers to this tool.
    """
    earned = {}
    for name in awaited:
        with contextlib.suppress(BadArgument):
            earned[_success(tool, name, arguments, session)] = ONE
    return earned


def after_text(tool: str, name: str | None) -> str:
    if name:
        return f"after {tool} for the same {name}"
    return f"after {tool}"


def _success(tool: str, name: str | None, arguments: Arguments, session: str) -> Meter:
    if name is None:
        return Meter((tool, "succeeded"), session, lapses=True)
    # Here values that might be different must stay apart, so nothing is folded but 7.0 into 7.
    given = look_up(arguments, name)
    value = identity(given, name)
    if isinstance(value, str):
        same = json.dumps(value)
    else:
        same = str(exact(given))
    return Meter((tool, "succeeded", normalize_key(name), same), session, lapses=True)

"""The public `CoverageTracker`."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, SkipValidation

from liminate_coverage import (
    CoverageError,
    CoverageReport,
    CoverageRequest,
    Evidence,
    Graph,
    Invariant,
    Suggestion,
    resolve,
    suggest_tests,
    validate,
)

from .._contract import ContractSource, Rules, as_contract, bind
from .._guards.attempts import Tool
from .._guards.declared import check_declared
from .._guards.declaring import SyncFunction
from .._guards.guard import AGuard, Guard
from .._guards.sessions import DELEGATED, RETRYING, setting
from .._guards.tools import state_of
from .._models.errors import OptionError, did_you_mean
from .._models.evidence import Drift, Findings
from .._models.exchange import Failure
from .._models.result import SkippedRule
from .._models.validation import Flag, ReadAs, Wanted, checked, one_or_more, validated
from .._support.clock import utc_today
from .._support.files import write_atomically
from .claims import claim_bindings
from .derive import DerivedGuard, derive_contract, derive_graph
from .effects import EffectGuard
from .evidence import MAX_RECORDS, EvidenceStore, Obligations, contract_judge, contract_of
from .fields import is_from_guard, is_from_rules
from .guards import HIDDEN, GuardEvidence
from .left_out import rules_left_out, skipped, with_left_out, without_left_out
from .merging import todays_texts
from .tracker_file import dump_tracker, load_tracker

_Refusals = Annotated[
    type[BaseException] | Iterable[type[BaseException]],
    ReadAs(tuple[type[BaseException], ...]),
    BeforeValidator(one_or_more),
    Wanted("a list of exception classes", collection=True),
]


@dataclass(slots=True)
class ScopeResult:
    """What `tracker.scope()` gives."""

    unmet: list[Failure] = field(default_factory=list)
    """Once the block has ended, the cumulative lower bounds that were not reached."""


class CoverageTracker:
    """Gathers evidence over many runs, which may share it across tasks and threads.

    It keeps the latest three passing and three failing records of each obligation.

    Args:
        graph: The agents, the effects, and the ways from one to the other.
        invariants: The rules on those effects.
        evidence: Records to start with.

    Raises:
        CoverageError: The graph, an invariant or a record is bad.
    """

    def __init__(
        self,
        graph: Graph | Mapping[str, Any],
        invariants: Iterable[Invariant | Mapping[str, Any]],
        evidence: Iterable[Evidence | Mapping[str, Any]] = (),
    ) -> None:
        request = validate({"graph": graph, "invariants": list(invariants), "evidence": []})
        self._skipped = {rule.name: rule for rule in rules_left_out(request.invariants)}
        request = without_left_out(request)
        self._obligations = Obligations(request.graph, list(request.invariants))
        self._store = EvidenceStore(self._obligations)
        self._guarded: set[str] = set()
        self._judges: dict[str, str] = {}
        self._effects = EffectGuard(self._obligations, self._keep)
        self._watchers: weakref.WeakKeyDictionary[Guard, GuardEvidence] = (
            weakref.WeakKeyDictionary()
        )
        self.add(evidence)

    @classmethod
    def from_contract(
        cls,
        contract: ContractSource,
        effect: str = "answer",
        *,
        probes: Iterable[str] = (),
        delegated: bool = False,
    ) -> Self:
        """Make a tracker with invariants for each of a contract's claims.

        Args:
            contract: The rules, as text, the `Path` of a file, or a `Contract`.
            effect: The name of the graph's one effect, which one agent reaches at once and by
                retry.
            probes: The names of the probes. They matter only where the contract leaves one
                unquoted.
            delegated: Whether the agent's first try goes through a team's member.

        Returns:
            The tracker. Its `skipped` lists the claims that it leaves out.

        Raises:
            ContractError: The contract cannot be read.
            OptionError: `effect` is no usable name.
        """
        rules = bind(as_contract(contract), tuple(probes), utc_today())
        derived = derive_contract(rules, effect)
        tracker = cls(derive_graph(effect, delegated=delegated), derived.invariants.values())
        tracker._use_judges({effect: contract_judge(rules.contract.digest)}, derived.skipped)
        return tracker

    @classmethod
    def from_guard(cls, guard: Guard, *, modes: Iterable[str] = ("DIRECT", "RETRY")) -> Self:
        """Make a tracker for a guard's rules. The guard's calls and audits then give it evidence.

        Args:
            guard: The guard, with all its rules declared. Each of its tools is an effect.
            modes: How the graph's one agent reaches them. Add `"DELEGATED"` for a team. An audit
                gives only `"DIRECT"` evidence.

        Returns:
            The tracker. Its `skipped` lists the rules that it leaves out.

        Raises:
            OptionError: No rule gives an invariant.
            CoverageError: A mode is not known.
        """
        checked(AGuard, guard, "guard")
        check_declared(state_of(guard))
        derived = DerivedGuard(guard)
        if not derived.invariants:
            why = "".join(f" {rule.name}: {rule.reason}." for rule in derived.skipped[:10])
            raise OptionError(f"The guard has no contract, limit, order or approval.{why}")
        graph = derived.graph([modes] if isinstance(modes, str) else list(modes))
        tracker = cls(graph, derived.invariants.values())
        tracker._watch(guard, derived)
        return tracker

    def watch(self, guard: Guard) -> None:
        """Take evidence from a guard's calls and audits, as a tracker from `from_guard` does.

        Args:
            guard: The guard, with all its rules declared. An effect is its tool of that name.

        Raises:
            OptionError: No invariant is about any of its tools.
        """
        checked(AGuard, guard, "guard")
        check_declared(state_of(guard))
        if set(guard.tools).isdisjoint(self._obligations.surfaces.values()):
            raise OptionError("No invariant of the tracker has a tool of this guard as its effect.")
        if guard not in self._watchers:
            self._watch(guard, DerivedGuard(guard))

    def _watch(self, guard: Guard, derived: DerivedGuard) -> None:
        watcher = GuardEvidence(self._obligations, guard, derived, self._keep, self._leave_out)
        self._watchers[guard] = watcher
        self._guarded.update(guard.tools)
        lacking = None
        if any(map(is_from_guard, self._obligations.invariants)):
            lacking = derived.lacking_in(self._obligations.by_id)
        self._use_judges(watcher.judges, lacking)
        state_of(guard).watch(watcher)

    def _meet(self, rules: Rules, checks: Iterable[str] = (), guard: Guard | None = None) -> None:
        """Take a run's rules as today's: other texts give no evidence, and gaps are named."""
        invariants = self._obligations.invariants
        if guard is not None and guard not in self._watchers:
            unwatched = set(guard.tools) - self._guarded
            if any(one.effect in unwatched and is_from_guard(one) for one in invariants):
                self._watch(guard, DerivedGuard(guard))
        bound = claim_bindings(rules, self._obligations, self._guarded)
        effects = {binding.invariant.effect for binding in bound}
        if not effects:  # The contract may have lost the only rule that it had on them.
            effects = {one.effect for one in invariants if not is_from_guard(one)} - self._guarded
        lacking = None
        held = self._obligations.by_id
        for effect in sorted(effects):
            derived = derive_contract(rules, effect)
            if any(name in held and held[name].effect == effect for name in derived.invariants):
                lacking = derived.lacking_in(held)
                lacking += [skipped(name, "it is a Python check") for name in checks]
                for claim in rules.claims:
                    if not rules.hidden.isdisjoint(claim.inputs):
                        lacking.append(skipped(claim.name, HIDDEN, claim.line))
        self._use_judges(dict.fromkeys(effects, contract_judge(rules.contract.digest)), lacking)

    def _use_judges(self, judges: Mapping[str, str], lacking: list[SkippedRule] | None) -> None:
        """`lacking` is None for declared invariants, which were never meant to repeat the rules."""
        is_new_text = not judges.items() <= self._judges.items()
        self._judges = {**self._judges, **judges}
        self._store.use_judges(self._judges)
        if lacking is not None:
            if is_new_text:
                self._skipped = {}
            self._leave_out(lacking)

    def _leave_out(self, rules: Iterable[SkippedRule]) -> None:
        self._skipped.update({rule.name: rule for rule in rules})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a tracker back.

        Args:
            path: A file that `save` wrote, or any resolver request.

        Returns:
            A tracker with the file's graph, invariants and evidence.

        Raises:
            CoverageError: The file is no request, or has a key or version that is not known.
            OSError: It cannot be read.
        """
        request = load_tracker(Path(path).read_bytes())
        return cls(request.graph, request.invariants, request.evidence)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `request()` to a file, whole or not at all. `drift` is not saved.

        Args:
            path: The file, which is replaced if it exists.

        Raises:
            OSError: It cannot be written.
        """
        write_atomically(Path(path), dump_tracker(self.request()))

    def add(self, evidence: Iterable[Evidence | Mapping[str, Any]]) -> None:
        """Take in records from elsewhere, such as another process's cycle reports.

        Args:
            evidence: The records, as models or mappings.

        Raises:
            CoverageError: A record is bad, or belongs to no obligation. None is then kept.
        """
        records = [evidence] if isinstance(evidence, Evidence | Mapping) else list(evidence)
        spec = self._obligations
        accepted: list[Evidence] = []
        # The records of many runs may be more than one request can hold.
        for start in range(0, len(records), MAX_RECORDS):
            part = records[start : start + MAX_RECORDS]
            given = {"graph": spec.graph, "invariants": spec.invariants, "evidence": part}
            try:
                resolve(given)  # Refuses a record without an obligation before any is kept.
            except CoverageError as error:
                if start:
                    error.add_note(f"The place is counted from record {start:,}.")
                raise
            accepted += validate(given).evidence
        self._store.add(accepted)

    @validated
    def effect(
        self,
        surface: SkipValidation[str],
        *,
        enforce: Flag = True,
        refuses: _Refusals = (),
        allow_negative: Flag = False,
        failed_if: Annotated[Callable[[Any], object], ReadAs(SyncFunction)] | None = None,
        repeatable: Flag = False,
    ) -> Callable[[Tool], Tool]:
        """Guard a tool: check an effect's invariants before each of its calls.

        Args:
            surface: The id of an effect in the graph.
            enforce: If true, a violating call raises `EffectBlocked` and does not run. If false,
                every call runs, and the guard only notes whether the tool refused it.
            refuses: With `enforce=False`, the exceptions by which the tool refuses a call.
            allow_negative: Whether a negative amount makes room under a cumulative cap.
            failed_if: Tells from the tool's result that it did nothing, as for `Guard.tool`.
            repeatable: Whether a later cycle of a run may make the same call again. Otherwise it
                gets the first call's result, and the tool does not run.

        Returns:
            A decorator for a plain function, sync or async.

        Raises:
            OptionError: The graph has no such effect, or the arguments do not fit together.
        """
        effects = [node.id for node in self._obligations.graph.nodes if node.type == "effect"]
        if surface not in effects:
            hint = did_you_mean(str(surface), effects) or ' Write @tracker.effect("NAME").'
            raise OptionError(f"The graph has no effect {surface!r}.{hint}")
        kinds = tuple(refuses) if isinstance(refuses, Iterable) else (refuses,)
        if enforce and kinds:
            raise OptionError("refuses is for a guard that only watches: pass enforce=False.")
        self._guarded.add(surface)
        for one in self._obligations.invariants:
            if one.effect == surface and is_from_rules(one):
                self._leave_out([skipped(one.id, "tracker.effect cannot read it from a call")])

        def decorate(tool: Tool) -> Tool:
            return self._effects.wrap(
                surface,
                tool,
                shadow=not enforce,
                refuses=kinds,
                allow_negative=allow_negative,
                failed_if=failed_if,
                repeatable=repeatable,
            )

        return decorate

    @contextmanager
    def scope(self) -> Iterator[ScopeResult]:
        """Open a session for guarded calls outside a run. Totals and counts start at zero.

        Yields:
            An object whose `unmet` lists, once the block has ended, the lower bounds on totals that
                were not reached.

        Raises:
            InvariantError: The block is inside a run or another scope of this tracker.
        """
        scope = ScopeResult()
        with self._effects.scope(scope.unmet):
            yield scope

    def delegated(self) -> AbstractContextManager[None]:
        """Count the guarded calls in a `with` block as made by a delegate."""
        return setting(DELEGATED, True)

    def retrying(self) -> AbstractContextManager[None]:
        """Count the guarded calls in a `with` block as a retry."""
        return setting(RETRYING, True)

    def _keep(self, findings: Findings) -> None:
        self._store.add(findings.evidence, findings.drift)

    def _merge(self, evidence: list[Evidence], drift: Iterable[Drift] = ()) -> list[str]:
        """Take in checked records, of which those from one text of the rules count.

        Returns a sentence for each effect on which no text counts, since several could be today's.
        """
        judges, doubts = todays_texts(self._obligations, self._store.evidence(), evidence)
        self._store.use_judges(judges | self._judges)
        self._store.add(evidence, drift)
        return [doubt for effect, doubt in doubts.items() if effect not in self._judges]

    def drop_other_contracts(self, contract: ContractSource) -> int:
        """Delete the evidence of runs under any other contract. That of guards stays.

        Args:
            contract: The contract whose evidence is kept.

        Returns:
            How many records were dropped.

        Raises:
            ContractError: The contract cannot be read.
        """
        kept = (None, as_contract(contract).digest)
        return self._store.remove(lambda witness: contract_of(witness) not in kept)

    def request(self) -> CoverageRequest:
        """The graph, the invariants and the evidence so far, as the resolver takes them."""
        request = self._obligations.request(self._store.evidence())
        return with_left_out(request, self.skipped, self._obligations.entrypoint)

    def report(self) -> CoverageReport:
        """Which obligations the evidence so far covers, and which it does not."""
        return resolve(self.request())

    def suggestions(self) -> list[Suggestion]:
        """For each gap, a test that would close it."""
        return suggest_tests(self._obligations.request(self._store.evidence()))

    @property
    def skipped(self) -> list[SkippedRule]:
        """The rules that coverage leaves out, and why. Reports count each as uncovered."""
        return list(self._skipped.values())

    @property
    def drift(self) -> list[Drift]:
        """The latest sighting of each thing that the graph declares unreachable."""
        return self._store.drift()
